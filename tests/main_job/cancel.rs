//! Canceling a task, and the kill switch for all of them.

use crate::support::*;

/// The second cancel may be answered with the task or with "not cancelable"; it must change nothing.
async fn cancel_twice(agent: &Agent, id: &str) {
    let canceled = agent.cancel(id).await.unwrap();
    assert_eq!((canceled.state().as_str(), canceled.outcome()), ("canceled", "canceled"));
    match agent.cancel(id).await {
        Ok(task) => assert_eq!(task.state(), "canceled"),
        Err(error) => assert_eq!(error.code, -32002),
    }
    assert_eq!(agent.get(id).await, canceled);
}

#[tokio::test]
async fn a_running_and_a_paused_task_stay_canceled() {
    let mut gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");
    let running =
        agent.start("trap 'echo last words; exit 0' TERM; while :; do echo more; sleep 0.05; done").await;
    agent.has_said(running.id(), "more").await;
    gateway.cli(&["pause"]).await.ok();
    let paused = agent.start(Message::new("touch ran").after(&running)).await;

    cancel_twice(&agent, paused.id()).await;
    cancel_twice(&agent, running.id()).await;
    let said = agent.get(running.id()).await.reply();

    gateway.cli(&["resume"]).await.ok();
    gateway.restart().await;
    assert_eq!(agent.send(Message::new("ls").after(&running)).await.answer(), "");
    let stored = agent.get(running.id()).await;
    assert_eq!((stored.state(), stored.reply()), ("canceled".into(), said));
    assert_eq!(agent.get(paused.id()).await.state(), "canceled");
}

#[tokio::test]
async fn a_pause_queues_tasks_and_survives_a_restart() {
    let mut gateway = Gateway::start(&shell("sh")).await;
    let (agent, gate) = (gateway.agent("sh"), Gate::closed());
    let running = agent.start(format!("echo started; {}", gate.wait())).await;
    agent.has_said(running.id(), "started").await;

    gateway.cli(&["pause"]).await.ok();
    let queued = agent.start("echo at last").await;
    gate.open();
    assert_eq!(agent.settled(running.id()).await.answer(), "started");

    gateway.kill().await;
    gateway.serve().await;
    let mut stream = agent.subscribe(queued.id()).await.unwrap();
    stream.read_until("a keep-alive", |stream| stream.keep_alives > 0).await;
    assert_eq!(stream.states(), ["submitted"]);

    gateway.cli(&["resume"]).await.ok();
    assert_eq!(stream.finish().await.reply(), "at last");
}

#[tokio::test]
async fn a_pause_can_cancel_what_is_running_and_keep_what_is_queued() {
    let gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");
    let running = agent.start(format!("echo started; {}", Gate::closed().wait())).await;
    agent.has_said(running.id(), "started").await;
    let queued = agent.start(Message::new("echo next").after(&running)).await;

    gateway.cli(&["pause", "--cancel-running"]).await.ok();
    agent.reaches(running.id(), "canceled").await;
    assert_eq!(agent.get(queued.id()).await.state(), "submitted");

    gateway.cli(&["resume"]).await.ok();
    assert_eq!(agent.settled(queued.id()).await.answer(), "next");
}
