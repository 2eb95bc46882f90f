//! ListTasks and `historyLength`.

use serde_json::{Value, json};

use super::ECHO;
use crate::support::*;

fn ids(page: &Value) -> Vec<&str> {
    page["tasks"].as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn pages_hold_each_task_once_newest_first_while_more_arrive() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");
    let mut sent = Vec::new();
    for number in 0..5 {
        sent.insert(0, echo.send(number.to_string()).await.id().to_owned());
    }

    let (mut listed, mut token) = (Vec::new(), json!(""));
    for pages in 0..3 {
        let page = echo.call("ListTasks", json!({ "pageSize": 2, "pageToken": token })).await.unwrap();
        assert_eq!(page["totalSize"], 5 + pages);
        listed.extend(ids(&page).into_iter().map(str::to_owned));
        token = page["nextPageToken"].clone();
        echo.send("a later one").await;
    }
    assert_eq!((listed, token), (sent, json!("")));
}

#[tokio::test]
async fn filters_narrow_the_list_and_artifacts_come_only_when_asked_for() {
    let gateway = Gateway::start(&(shell("sh") + ECHO)).await;
    let agent = gateway.agent("sh");
    let (good, failed) = (agent.send("echo good").await, agent.send("exit 1").await);
    gateway.agent("echo").send("another agent's").await;
    let list = async |params| agent.call("ListTasks", params).await.unwrap();

    assert_eq!(ids(&list(json!({ "status": "TASK_STATE_UNSPECIFIED" })).await), [failed.id(), good.id()]);
    assert_eq!(ids(&list(json!({ "status": "TASK_STATE_FAILED" })).await), [failed.id()]);
    assert_eq!(
        ids(&list(json!({ "statusTimestampAfter": failed.0["status"]["timestamp"] })).await),
        [failed.id()]
    );
    let bare = list(json!({ "contextId": good.context() })).await;
    assert!(ids(&bare) == [good.id()] && bare["tasks"][0].get("artifacts").is_none(), "{bare}");
    let whole = list(json!({ "contextId": good.context(), "includeArtifacts": true })).await;
    assert_eq!(Task(whole["tasks"][0].clone()).answer(), "good");
    let none = list(json!({ "context_id": "absent" })).await;
    assert_eq!(
        (&none["tasks"], &none["nextPageToken"], &none["totalSize"]),
        (&json!([]), &json!(""), &json!(0))
    );

    for wrong in [
        json!({ "pageSize": 0 }),
        json!({ "pageSize": 101 }),
        json!({ "pageToken": "x" }),
        json!({ "historyLength": -1 }),
    ] {
        assert_eq!(agent.call("ListTasks", wrong.clone()).await.unwrap_err().code, -32602, "{wrong}");
    }
}

#[tokio::test]
async fn history_length_zero_leaves_the_history_out() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");
    let task = echo.send(Message::new("hello").with("messageId", "mine")).await;
    let history = async |length| {
        let task = echo.call("GetTask", json!({ "id": task.id(), "historyLength": length })).await.unwrap();
        task.get("history").cloned()
    };

    assert_eq!(history(0).await, None);
    let first = &history(10).await.unwrap()[0];
    assert_eq!((&first["messageId"], &first["taskId"]), (&json!("mine"), &json!(task.id())));
}
