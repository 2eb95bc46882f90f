//! A2A 0.3 on the same URLs.

use serde_json::json;

use super::{Answer, ECHO, call_0_3, message_0_3};
use crate::support::*;

#[tokio::test]
async fn the_same_text_is_answered_in_each_versions_own_shape() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");

    let new = echo.send("hello").await;
    let params = json!({ "message": message_0_3("hello"), "configuration": { "blocking": true } });
    let old = call_0_3(&echo, "message/send", params).await.json;

    assert_eq!(new.artifact("reply").unwrap()["parts"], json!([{ "text": "hello" }]));
    assert!(!new.0.to_string().contains("\"kind\""), "{new:?}");
    let task = &old["result"];
    assert_eq!(
        (&old["id"], &task["kind"], &task["status"]["state"]),
        (&json!(7), &json!("task"), &json!("completed"))
    );
    assert_eq!(task["artifacts"][0]["parts"], json!([{ "kind": "text", "text": "hello" }]));
    assert_eq!(
        (&task["history"][0]["role"], &task["history"][0]["kind"]),
        (&json!("user"), &json!("message"))
    );
    assert_eq!(echo.get(task["id"].as_str().unwrap()).await.answer(), "hello");
}

#[tokio::test]
async fn only_the_last_event_of_a_stream_is_final() {
    let gateway = Gateway::start(&shell("sh")).await;
    let params = json!({ "message": message_0_3("echo hello") });

    // The second is a repeat, which finds the task finished.
    for _ in 0..2 {
        let events = call_0_3(&gateway.agent("sh"), "message/stream", params.clone()).await.events();
        let (last, earlier) = events.split_last().unwrap();
        assert_eq!(earlier[0]["result"]["kind"], "task");
        assert!(earlier.iter().all(|event| event["result"]["final"] != true), "{events:?}");
        assert_eq!(
            (&last["result"]["final"], &last["result"]["status"]["state"]),
            (&json!(true), &json!("completed"))
        );
    }
}

#[tokio::test]
async fn a_send_that_does_not_say_blocking_leaves_a_long_task_running() {
    let gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");

    let sent =
        call_0_3(&agent, "message/send", json!({ "message": message_0_3(&Gate::closed().wait()) })).await;

    let canceled = call_0_3(&agent, "tasks/cancel", json!({ "id": sent.json["result"]["id"] })).await;
    assert_eq!(canceled.json["result"]["status"]["state"], "canceled");
}

#[tokio::test]
async fn a_refused_stream_is_an_event_in_0_3_and_plain_json_in_1_0() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");

    let old = call_0_3(&echo, "tasks/resubscribe", json!({ "id": "absent" })).await;
    let new = call_0_3(&echo, "SubscribeToTask", json!({ "id": "absent" })).await;

    assert_eq!(old.events()[0]["error"]["code"], -32001);
    assert_eq!(new.json["error"]["data"][0]["reason"], "TASK_NOT_FOUND");
}

#[tokio::test]
async fn another_version_or_content_type_is_refused_with_its_own_code() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": Message::new("hi").0 } });
    let post = || http().post(&echo.url).bearer_auth(&echo.token);

    assert_eq!(
        Answer::to(post().header("A2A-Version", "2.0").json(&call)).await.json["error"]["code"],
        -32009
    );
    let as_text = post().header("Content-Type", "text/plain").body(call.to_string());
    assert_eq!(Answer::to(as_text).await.json["error"]["code"], -32005);
    assert_eq!(Answer::to(post().body("[".repeat(1 << 20))).await.json["error"]["code"], -32600);
    for (key, value, code) in
        [("method", "message/ssend", -32601), ("params", "", -32602), ("method", "SendMessage", -32600)]
    {
        let mut without_id = call.clone();
        without_id.as_object_mut().unwrap().remove("id");
        without_id[key] = value.into();
        assert_eq!(Answer::to(post().json(&without_id)).await.json["error"]["code"], code);
    }
    assert_eq!(echo.tasks().await, []);
}
