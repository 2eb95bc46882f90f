//! Several nodes on one PostgreSQL act as one gateway.

use rustix::process::Signal;

use super::{END_BUSY_LEASES, node, through};
use crate::support::*;

#[tokio::test]
async fn a_task_is_sent_on_one_node_streamed_on_a_second_and_canceled_on_a_third() {
    let database = Postgres::start();
    let mut nodes = Vec::new();
    for _ in 0..3 {
        nodes.push(node(Some(&database), 60, &shell("sh")).await);
    }
    let [first, second, third] = [0, 1, 2].map(|number| through(&nodes[number], "sh"));
    let (gate, sleep) = (Gate::closed(), format!("87{}.{}", unique(), std::process::id()));
    let message = Message::new(&format!("{}; echo halfway; sleep {sleep}", gate.wait()));

    let task = first.start(message.clone()).await;
    assert_eq!(third.start(message).await.id(), task.id());
    let mut stream = second.subscribe(task.id()).await.unwrap();
    gate.open();
    stream.read_until("the first words", |stream| stream.reply() == "halfway").await;
    until("the sleep", async || tools::is_running(&sleep)).await;

    assert_eq!(third.cancel(task.id()).await.unwrap().state(), "canceled");
    assert!(!tools::is_running(&sleep));
    assert_eq!(stream.finish().await.states().last().unwrap(), "canceled");
    assert_eq!(first.get(task.id()).await.reply(), "halfway");
}

/// A worker in the middle of a turn that summons `echo` once its gate opens, and a node that does not run it.
async fn held_turn(database: &Postgres, workers_lease: u64) -> (Gateway, Gateway, Gate, Task) {
    let agents = shell("sh") + "[agents.echo]\nlauncher = \"echo\"\n";
    let worker = node(Some(database), workers_lease, &agents).await;
    let door = node(Some(database), 60, &format!("agents = [\"echo\"]\n{agents}")).await;
    let (sh, gate) = (through(&door, "sh"), Gate::closed());
    let task = sh.start(format!("echo started; {}; echo '@echo too late'", gate.wait())).await;
    sh.has_said(task.id(), "started").await;
    (worker, door, gate, task)
}

#[tokio::test]
async fn a_node_that_wakes_after_its_lease_has_run_out_cannot_finish_its_turn() {
    let database = Postgres::start();
    let (worker, door, gate, task) = held_turn(&database, 8).await;
    let sh = through(&door, "sh");

    // The sandbox is not frozen, so the finished turn is the first thing that the node finds on waking.
    worker.signal(Signal::STOP);
    gate.open();
    let lost = sh.settled(task.id()).await;
    assert_eq!((lost.outcome(), lost.reply().as_str()), ("interrupted", "started"));
    worker.signal(Signal::CONT);

    assert_eq!(sh.send(Message::new("echo back again").after(&task)).await.answer(), "back again");
    assert_eq!(sh.get(task.id()).await, lost);
    assert_eq!(through(&door, "echo").tasks().await, []);
}

#[tokio::test]
async fn the_ledger_refuses_a_node_that_does_not_know_that_its_lease_is_over() {
    let database = Postgres::start();
    let (worker, door, gate, task) = held_turn(&database, 3600).await;
    let sh = through(&door, "sh");

    database.sql(END_BUSY_LEASES);
    let lost = sh.settled(task.id()).await;
    gate.open();

    let has_noticed = async || worker.log().contains("has a lease again") || sh.get(task.id()).await != lost;
    until("the turn's end", has_noticed).await;
    assert_eq!(sh.get(task.id()).await, lost);
    assert_eq!(through(&door, "echo").tasks().await, []);
}
