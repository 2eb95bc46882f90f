//! Each limit holds when all its callers come at the same moment.

use futures::future::join_all;
use serde_json::{Value, json};

use super::{ECHO, client, token};
use crate::support::*;

const CALLERS: usize = 40;

/// What the calls that were not refused returned. Each refusal must name `limit`.
async fn admitted<T, F: Future<Output = Result<T, RpcError>>>(
    limit: &str,
    call: impl Fn(usize) -> F,
) -> Vec<T> {
    let answers = join_all((0..CALLERS).map(call)).await.into_iter();
    answers
        .filter_map(|answer| {
            answer.inspect_err(|error| assert!(error.message.contains(limit), "{error:?}")).ok()
        })
        .collect()
}

fn without_waiting(text: &str) -> Value {
    json!({ "message": Message::new(text).0, "configuration": { "returnImmediately": true } })
}

#[tokio::test]
async fn the_queue_a_tasks_streams_and_its_webhooks() {
    let limits = "[limits]\nmax_queued = 5\nstreams_per_client = 3\n[push]\nallow_hosts = [\"127.0.0.1\"]\n";
    let (gateway, receiver) = (Gateway::start(&format!("{limits}{ECHO}")).await, Webhooks::listen().await);
    let echo = gateway.agent("echo");
    let fill = async || {
        gateway.cli(&["pause"]).await.ok();
        admitted("max_queued", |_| echo.call("SendMessage", without_waiting("hello"))).await
    };

    let queued = fill().await;
    assert_eq!(queued.len(), 5);
    let id = queued[0]["task"]["id"].as_str().unwrap();
    assert_eq!(admitted("streams_per_client", |_| echo.subscribe(id)).await.len(), 3);
    let hook =
        |_| echo.call("CreateTaskPushNotificationConfig", json!({ "taskId": id, "url": receiver.url }));
    assert_eq!(admitted("at most 10", hook).await.len(), 10);

    // Neither a refusal nor a task that has run keeps a place.
    gateway.cli(&["resume"]).await.ok();
    until("the queue to empty", async || echo.tasks().await.iter().all(Task::is_settled)).await;
    assert_eq!(fill().await.len(), 5);
}

#[tokio::test]
async fn a_budget_a_rate_a_repeat_and_max_concurrent() {
    let clients = client("thrifty")
        + "budget = { turns = 3 }\n"
        + &client("slow").replace("requests_per_minute = 0", "requests_per_minute = 1")
        + &client("narrow")
        + "max_concurrent = 2\n";
    let gateway = Gateway::start(&(shell("sh") + ECHO + &clients)).await;
    let echo = gateway.agent("echo");
    let [thrifty, slow] = ["thrifty", "slow"].map(|name| echo.with_token(&token(name)));

    let tasks = join_all((0..CALLERS).map(|_| thrifty.send("hello"))).await;
    assert_eq!(tasks.iter().filter(|task| task.outcome() != "budget").count(), 3);
    assert_eq!(admitted("requests_per_minute", |_| slow.call("ListTasks", json!({}))).await.len(), 1);
    let message = Message::new("once");
    let repeats = join_all((0..CALLERS).map(|_| echo.send(message.clone()))).await;
    assert!(repeats.iter().all(|task| task.id() == repeats[0].id()));

    let (narrow, gate) = (gateway.agent("sh").with_token(&token("narrow")), Gate::closed());
    join_all((0..CALLERS).map(|_| narrow.start(gate.wait()))).await;
    let working = async || narrow.tasks().await.iter().filter(|task| task.state() == "working").count();
    until("two turns", async || working().await >= 2).await;
    echo.send("after them").await;
    assert_eq!(working().await, 2);
}
