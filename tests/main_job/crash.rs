//! What is left after the gateway is killed or stopped.

use crate::support::*;

#[tokio::test]
async fn after_kill_9_nothing_is_lost_and_nothing_runs_twice() {
    let config = "[limits]\nmax_running = 1\n".to_owned() + &shell("claude") + &forge_token("claude");
    let World { mut gateway, forge } = World::start(&config).await;
    let agent = gateway.agent("claude");
    let marker = format!("sleep 86{}.{}", unique(), std::process::id());

    let finished = agent.send("seq 1000").await;
    let long_job = Message::new(&format!("echo ran >>runs; echo halfway; {marker}"));
    let running = agent.start(long_job.clone()).await;
    agent.has_said(running.id(), "halfway").await;
    until("the sleep", async || tools::is_running(&marker)).await;
    let queued = agent.start("echo my turn").await;
    assert_eq!(queued.state(), "submitted");

    gateway.kill().await;
    until("the sandbox to die with the gateway", async || !tools::is_running(&marker)).await;
    gateway.serve().await;

    let whole = agent.get(finished.id()).await;
    assert_eq!((whole.answer().lines().count(), &whole.0["status"]), (1000, &finished.0["status"]));
    assert_eq!(agent.settled(queued.id()).await.answer(), "my turn");
    let interrupted = agent.get(running.id()).await;
    assert_eq!((interrupted.state().as_str(), interrupted.outcome()), ("failed", "interrupted"));
    assert_eq!(interrupted.reply(), "halfway");

    assert_eq!(agent.send(long_job).await.id(), running.id());
    assert_eq!(agent.send(Message::new("cat runs").after(&running)).await.answer(), "ran");

    for (task, said) in [(&finished, "1000"), (&running, "halfway"), (&queued, "my turn")] {
        let issue = forge.issue_of(&agent, task.id()).await;
        assert_eq!(issue.hears_times("claude", said, 1).await.len(), 1);
    }
    let issues = forge.get(&format!("/repos/{}/issues?state=all", forge.audit_repo)).await;
    assert_eq!(issues.as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn every_task_whose_id_was_shown_survives_a_kill_in_a_burst() {
    let mut gateway = Gateway::start(super::ECHO).await;
    let echo = gateway.agent("echo");

    let shown = futures::future::join_all((0..40).map(|n| echo.start(format!("number {n}")))).await;
    gateway.kill().await;
    gateway.serve().await;

    for (n, task) in shown.iter().enumerate() {
        let task = echo.settled(task.id()).await;
        if task.outcome() != "interrupted" {
            assert_eq!(task.answer(), format!("number {n}"));
        }
    }
    assert_eq!(echo.tasks().await.len(), 40);
}

#[tokio::test]
async fn sigterm_ends_a_running_turn_as_interrupted_although_a_client_is_streaming_it() {
    let mut gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");
    let mut stream = agent.stream(format!("echo halfway; {}", Gate::closed().wait())).await;
    stream.read_until("the first words", |stream| stream.reply() == "halfway").await;

    gateway.restart().await;

    let task = agent.get(stream.task().await.id()).await;
    assert_eq!((task.outcome(), task.reply().as_str()), ("interrupted", "halfway"));
}

#[tokio::test]
async fn a_second_gateway_on_one_data_folder_is_refused_and_harms_nothing() {
    let mut gateway = Gateway::start(&shell("sh")).await;
    let (agent, gate) = (gateway.agent("sh"), Gate::closed());
    let task = agent.start(format!("echo started; {}", gate.wait())).await;
    agent.has_said(task.id(), "started").await;

    let second =
        gateway.configure(&format!("listen = \"127.0.0.1:0\"\n{}", shell("sh"))).cli(&["serve"]).await;
    assert_ne!(second.code, 0);
    assert!(second.stderr.contains(gateway.data_dir().to_str().unwrap()), "{second:?}");

    gate.open();
    assert_eq!(agent.settled(task.id()).await.answer(), "started");
    assert!(gateway.cli(&["tasks", "list"]).await.ok().contains(task.id()));
}
