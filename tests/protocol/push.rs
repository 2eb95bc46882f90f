//! Push notifications: their settings, and their delivery.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::Redirect,
    routing::post,
};
use serde_json::{Value, json};

use super::{ECHO, call_0_3, message_0_3, serve};
use crate::support::*;

const ALLOWED: &str = "\n[push]\nallow_hosts = [\"127.0.0.1\"]\n";
const BEARER: &str = "bearer-for-the-receiver";

/// A webhook that answers 503 to its first few calls.
struct Receiver {
    url: String,
    calls: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Receiver {
    async fn failing(times: usize) -> Self {
        let calls: Arc<Mutex<Vec<_>>> = Arc::default();
        let seen = calls.clone();
        let hook = async move |headers: HeaderMap, Json(body): Json<Value>| {
            let mut seen = seen.lock().unwrap();
            seen.push((headers, body));
            if seen.len() > times { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
        };
        let routes =
            Router::new().route("/hook", post(hook)).route("/moved", post(Redirect::temporary("/hook")));
        Self { url: serve(|_| routes).await + "/hook", calls }
    }

    fn config(&self) -> Value {
        json!({ "url": self.url, "token": "a-notification-token", "authentication": { "scheme": "Bearer", "credentials": BEARER } })
    }

    async fn calls_up_to(&self, state: &str) -> Vec<(HeaderMap, Value)> {
        let has_it =
            |calls: &Vec<(_, Value)>| calls.last().is_some_and(|call| call.1.to_string().contains(state));
        eventually(state, async || Some(self.calls.lock().unwrap().clone()).filter(has_it)).await
    }
}

async fn send_with(agent: &Agent, text: &str, hook: Value) -> Result<Task, RpcError> {
    let params =
        json!({ "message": Message::new(text).0, "configuration": { "taskPushNotificationConfig": hook } });
    Ok(Task(agent.call("SendMessage", params).await?["task"].take()))
}

#[tokio::test]
async fn every_call_carries_the_credentials_and_they_show_nowhere_else() {
    let (receiver, world) = (Receiver::failing(0).await, World::start(&format!("{ECHO}{ALLOWED}")).await);
    let echo = world.gateway.agent("echo");

    let task = send_with(&echo, "plums", receiver.config()).await.unwrap();

    let calls = receiver.calls_up_to("TASK_STATE_COMPLETED").await;
    for (headers, body) in &calls {
        assert_eq!(headers["authorization"], format!("Bearer {BEARER}"));
        assert_eq!(headers["x-a2a-notification-token"], "a-notification-token");
        assert_eq!(headers["content-type"], "application/a2a+json");
        assert!(body.to_string().contains(task.id()), "{body}");
    }
    assert!(calls.iter().any(|(_, body)| body.to_string().contains("plums")));
    let issue = world.forge.issue_of(&echo, task.id()).await;
    issue.hears("gateway", "plums").await;
    let audit = world.gateway.cli(&["audit", "export"]).await.ok();
    for place in [format!("{:?}", issue.comments().await), world.gateway.log(), audit, task.0.to_string()] {
        assert!(!place.contains(BEARER), "{place}");
    }
}

#[tokio::test]
async fn a_failing_receiver_is_retried_in_order_and_holds_up_nothing() {
    let (receiver, dead) = (Receiver::failing(2).await, Receiver::failing(usize::MAX).await);
    let gateway = Gateway::start(&format!("{ECHO}{ALLOWED}")).await;

    for hook in [dead.config(), receiver.config()] {
        assert_eq!(send_with(&gateway.agent("echo"), "hello", hook).await.unwrap().answer(), "hello");
    }

    until("the third call", async || receiver.calls.lock().unwrap().len() >= 3).await;
    let calls = receiver.calls_up_to("TASK_STATE_COMPLETED").await;
    assert!(calls[0].1 == calls[1].1 && calls[1].1 == calls[2].1, "{calls:?}");
}

#[tokio::test]
async fn a_webhook_set_in_0_3_gets_the_whole_task() {
    let (receiver, gate) = (Receiver::failing(0).await, Gate::closed());
    let gateway = Gateway::start(&(shell("sh") + ALLOWED)).await;
    let agent = gateway.agent("sh");
    let message = message_0_3(&format!("{}; echo plums", gate.wait()));
    let sent = call_0_3(
        &agent,
        "message/send",
        json!({ "message": message, "configuration": { "blocking": false } }),
    )
    .await;
    let id = &sent.json["result"]["id"];
    let hook =
        json!({ "url": receiver.url, "authentication": { "schemes": ["Bearer"], "credentials": BEARER } });

    call_0_3(
        &agent,
        "tasks/pushNotificationConfig/set",
        json!({ "taskId": id, "pushNotificationConfig": hook }),
    )
    .await;
    let read =
        call_0_3(&agent, "tasks/pushNotificationConfig/get", json!({ "id": id })).await.json["result"].take();
    assert_eq!((&read["taskId"], &read["pushNotificationConfig"]["url"]), (id, &json!(receiver.url)));
    assert_eq!(
        call_0_3(&agent, "tasks/pushNotificationConfig/list", json!({ "id": id })).await.json["result"],
        json!([read])
    );
    gate.open();

    let (headers, task) = receiver.calls_up_to("\"completed\"").await.pop().unwrap();
    assert_eq!(headers["authorization"], format!("Bearer {BEARER}"));
    assert_eq!(
        (&task["kind"], &task["artifacts"][0]["parts"][0]["text"]),
        (&json!("task"), &json!("plums\n"))
    );
}

#[tokio::test]
async fn settings_are_kept_over_a_restart_and_a_deleted_one_is_not_called() {
    let (kept, deleted) = (Receiver::failing(0).await, Receiver::failing(0).await);
    let mut gateway = Gateway::start(&format!("{ECHO}{ALLOWED}")).await;
    let echo = gateway.agent("echo");
    gateway.cli(&["pause"]).await.ok();
    let task = echo.start("hello").await;
    let named = |id: &str| json!({ "taskId": task.id(), "id": id });
    for (id, receiver) in [("kept", &kept), ("deleted", &deleted)] {
        let hook = json!({ "taskId": task.id(), "id": id, "url": receiver.url });
        assert_eq!(echo.call("CreateTaskPushNotificationConfig", hook.clone()).await.unwrap(), hook);
    }

    for _ in 0..2 {
        echo.call("DeleteTaskPushNotificationConfig", named("deleted")).await.unwrap();
    }
    gateway.restart().await;

    assert_eq!(echo.call("GetTaskPushNotificationConfig", named("deleted")).await.unwrap_err().code, -32001);
    let hook = echo.call("GetTaskPushNotificationConfig", named("kept")).await.unwrap();
    assert_eq!(
        echo.call("ListTaskPushNotificationConfigs", named("")).await.unwrap()["configs"],
        json!([hook])
    );
    gateway.cli(&["resume"]).await.ok();
    kept.calls_up_to("TASK_STATE_COMPLETED").await;
    assert!(!format!("{:?}", deleted.calls.lock().unwrap()).contains("COMPLETED"));
}

#[tokio::test]
async fn a_private_address_or_a_bad_header_is_refused_before_there_is_a_task() {
    let receiver = Receiver::failing(0).await;
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");

    for (hook, cause) in [
        (json!({ "url": receiver.url }), "push.allow_hosts"),
        (json!({ "url": receiver.url.replace("127.0.0.1", "localhost") }), "push.allow_hosts"),
        (json!({ "url": receiver.url.replace("127.0.0.1", "2130706433") }), "push.allow_hosts"),
        (json!({ "url": receiver.url.replace("http:", "ftp:") }), "http or https"),
        (json!({ "url": receiver.url, "token": "a\r\nX-Other: b" }), "header"),
    ] {
        let refused = send_with(&echo, "hello", hook).await.unwrap_err();
        assert!(refused.code == -32602 && refused.message.contains(cause), "{refused:?}");
    }
    assert_eq!(echo.tasks().await, []);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let receiver = Receiver::failing(0).await;
    let gateway = Gateway::start(&format!("{ECHO}{ALLOWED}")).await;

    send_with(&gateway.agent("echo"), "hello", json!({ "url": receiver.url.replace("/hook", "/moved") }))
        .await
        .unwrap();

    until("the refusal in the log", async || gateway.log().contains("307 Temporary Redirect")).await;
    assert!(receiver.calls.lock().unwrap().is_empty());
}
