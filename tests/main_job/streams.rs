//! What the readers of one task see.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn keep_alives_carry_a_client_with_a_five_second_read_timeout_through_silence() {
    let gateway = Gateway::start(&shell("sh")).await;
    let (agent, gate) = (gateway.agent("sh"), Gate::closed());
    let impatient =
        reqwest::Client::builder().no_proxy().read_timeout(Duration::from_secs(5)).build().unwrap();
    let task = agent.start(format!("{}; sleep 7; echo awake", gate.wait())).await;

    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": task.id()}});
    let response = impatient.execute(agent.post().json(&call).build().unwrap()).await.unwrap();
    gate.open();
    let stream = Stream::new(response).finish().await;

    assert_eq!(stream.reply(), "awake");
    assert!(stream.keep_alives > 0);
}

#[tokio::test]
async fn every_reader_sees_the_same_events_and_one_that_leaves_ends_nothing() {
    let gateway = Gateway::start(&shell("sh")).await;
    let (agent, gate) = (gateway.agent("sh"), Gate::closed());
    let script = format!("echo ready; {}; for n in $(seq 50); do echo $n; sleep 0.01; done", gate.wait());
    let mut sender = agent.stream(script).await;
    sender.read_until("the first words", |stream| stream.reply() == "ready").await;
    let task = sender.task().await;
    let (one, two) = (agent.subscribe(task.id()).await.unwrap(), agent.subscribe(task.id()).await.unwrap());

    drop(sender);
    gate.open();
    let (one, two) = (one.finish().await, two.finish().await);

    assert_eq!(one.items, two.items);
    assert_eq!(one.states(), ["working", "completed"]);
    assert_eq!(one.reply(), agent.get(task.id()).await.answer());
    assert_eq!(one.reply().lines().count(), 51);
}

#[tokio::test]
async fn a_reader_that_stalls_holds_up_no_turn_and_misses_nothing() {
    let gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");
    // About 7 MB, which is more than the sockets between the two can hold.
    let mut stalled = agent.stream("seq 1000000").await;
    let task = stalled.task().await;

    let whole = async || Task(agent.call("ListTasks", json!({})).await.unwrap()["tasks"][0].take());
    until("the turn to end", async || whole().await.is_settled()).await;

    let reply = stalled.finish().await.reply();
    assert_eq!(reply.lines().count(), 1_000_000);
    assert!(reply == agent.get(task.id()).await.answer(), "the stream and the stored reply differ");
}

#[tokio::test]
async fn a_late_subscriber_gets_a_long_reply_in_pieces_and_then_what_the_task_waits_for() {
    let gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");
    let ask = call_tool("ask_caller", json!({ "text": "More?" }));
    let gate = Gate::closed();
    let task =
        agent.start(format!("seq 200000; echo; {}; ({ask}) >/dev/null; echo the end", gate.wait())).await;
    agent.has_said(task.id(), "200000").await;
    gate.open();
    let asking = agent.reaches(task.id(), "input-required").await;

    let mut late = agent.subscribe(task.id()).await.unwrap();
    // A subscriber that stalled here would hold all that the snapshot has.
    assert!(late.task().await.artifact("reply").is_none());
    late.read_until("the question", |stream| stream.progress() == ["More?"]).await;
    assert_eq!(late.states(), ["working", "input-required"]);
    assert!(late.reply() == asking.reply(), "the stream and the stored reply differ");

    let answered = agent.send(Message::new("No.").with("taskId", task.id())).await;
    assert!(late.finish().await.reply() == answered.answer(), "the stream and the stored reply differ");
}
