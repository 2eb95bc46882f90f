//! What runs at once, and in which order.

use super::{client, token};
use crate::support::*;

#[tokio::test]
async fn threads_run_side_by_side_up_to_max_running() {
    let gateway = Gateway::start(&("[limits]\nmax_running = 2\n".to_owned() + &shell("sh"))).await;
    let agent = gateway.agent("sh");
    let gates = [Gate::closed(), Gate::closed()];
    let mut running = Vec::new();
    for gate in &gates {
        let task = agent.start(format!("echo started; {}", gate.wait())).await;
        running.push(agent.has_said(task.id(), "started").await);
    }

    let mut third = agent.stream("echo third").await;
    third.read_until("a keep-alive", |stream| stream.keep_alives > 0).await;
    assert_eq!(third.states(), ["submitted"]);

    gates[1].open();
    assert_eq!(third.finish().await.reply(), "third");
    assert_eq!(agent.get(running[0].id()).await.state(), "working");
}

#[tokio::test]
async fn one_agents_turns_in_one_thread_run_in_order() {
    let gateway = Gateway::start(&shell("sh")).await;
    let (agent, gate) = (gateway.agent("sh"), Gate::closed());
    let first = agent.start(format!("{}; echo 1 >>order", gate.wait())).await;
    for n in 2..=4 {
        agent.start(Message::new(&format!("echo {n} >>order")).after(&first)).await;
    }
    assert_eq!(agent.send("echo elsewhere").await.answer(), "elsewhere");

    gate.open();
    assert_eq!(agent.send(Message::new("cat order").after(&first)).await.answer(), "1\n2\n3\n4");
}

#[tokio::test]
async fn a_client_with_a_long_queue_does_not_starve_another() {
    let config =
        "[limits]\nmax_running = 1\n".to_owned() + &shell("sh") + &client("busy") + &client("modest");
    let gateway = Gateway::start(&config).await;
    let [busy, modest] = ["busy", "modest"].map(|name| gateway.agent("sh").with_token(&token(name)));
    let (now, never) = (Gate::closed(), Gate::closed());
    let running = busy.start(now.wait()).await;
    busy.reaches(running.id(), "working").await;
    // If any of these came first, it would keep the only place for good.
    for _ in 0..5 {
        busy.start(never.wait()).await;
    }
    let waiting = modest.start("echo my turn").await;

    now.open();
    assert_eq!(modest.settled(waiting.id()).await.answer(), "my turn");
}

#[tokio::test]
async fn a_long_backlog_runs_and_each_log_line_names_one_task() {
    let config = "[limits]\nmax_running = 1\n".to_owned() + super::ECHO + &shell("sh") + &client("bulk");
    let gateway = Gateway::start(&config).await;
    let [echo, sh] = ["echo", "sh"].map(|name| gateway.agent(name).with_token(&token("bulk")));
    gateway.cli(&["pause"]).await.ok();
    let mut one_of_each_batch = Vec::new();
    for batch in 0..28 {
        let tasks = futures::future::join_all((0..50).map(|n| echo.start(format!("task {batch}.{n}")))).await;
        one_of_each_batch.extend(tasks.into_iter().next());
    }
    let last = sh.start("echo last").await;

    gateway.cli(&["resume"]).await.ok();
    // The deadline is for a queue that stands still, not for the sum of 2,800 commits.
    for task in &one_of_each_batch {
        echo.settled(task.id()).await;
    }
    assert_eq!(sh.settled(last.id()).await.answer(), "last");
    let log = gateway.log();
    assert_eq!(log.matches("task settled").count(), 1401);
    assert_eq!(log.lines().map(|line| line.matches("task{").count()).max(), Some(1));
}

#[tokio::test]
async fn a_retry_needs_room_in_the_queue() {
    let gateway = Gateway::start(&format!("[limits]\nmax_queued = 1\n{}", shell("sh"))).await;
    let sh = gateway.agent("sh");
    let failed = sh.send("exit 1").await;
    gateway.cli(&["pause"]).await.ok();
    let queued = sh.start("true").await;

    let refused = gateway.cli(&["tasks", "retry", failed.id()]).await;
    assert!(refused.code != 0 && refused.stderr.contains("max_queued"), "{refused:?}");
    assert_eq!(sh.tasks().await.len(), 2);

    gateway.cli(&["resume"]).await.ok();
    sh.reaches(queued.id(), "completed").await;
    gateway.cli(&["tasks", "retry", failed.id()]).await.ok();
    assert_eq!(sh.tasks().await.len(), 3);
}
