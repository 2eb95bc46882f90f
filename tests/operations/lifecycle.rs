//! The drain at shutdown, clean-up, and a disk or database that goes away and comes back.

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use super::{KEEPER, is_ready, on_database, on_sqlite, unreadiness};
use crate::support::*;

#[tokio::test]
async fn sigterm_lets_a_running_turn_finish_and_starts_no_other() {
    let gate = Gate::closed();
    let config =
        format!("[limits]\ndrain_timeout = \"10m\"\n{}", scripted("slow", &format!("cat; {}", gate.wait())));
    let mut gateway = Gateway::start(&config).await;
    let slow = gateway.agent("slow");
    let running = slow.start("first").await;
    slow.has_said(running.id(), "first").await;
    let queued = slow.start(Message::new("second").after(&running)).await;
    let stream = slow.subscribe(running.id()).await.unwrap();

    gateway.signal(Signal::TERM);
    until("the drain", async || !is_ready(&gateway).await).await;
    assert!(unreadiness(&gateway).await.contains("the gateway is stopping\""));
    assert_eq!(slow.try_send("third").await.unwrap_err().status, 503);
    gate.open();
    let stream = stream.finish().await;
    assert_eq!(stream.states().last().map(String::as_str), Some("completed"));
    assert!(gateway.stop().await.success());

    gateway.cli(&["pause"]).await.ok();
    gateway.serve().await;
    assert_eq!(slow.get(queued.id()).await.state(), "submitted");
}

#[tokio::test]
async fn a_turn_that_outlasts_the_drain_is_interrupted() {
    let mut gateway = Gateway::start(&format!("[limits]\ndrain_timeout = \"1s\"\n{}", shell("shell"))).await;
    let task = gateway.agent("shell").start("echo begun; sleep 600").await;
    gateway.agent("shell").has_said(task.id(), "begun").await;
    gateway.restart().await;
    assert_eq!(gateway.agent("shell").get(task.id()).await.outcome(), "interrupted");
}

#[tokio::test]
async fn idle_folders_go_by_age_while_busy_ones_and_the_audit_stay() {
    let gateway = Gateway::start(&format!("[cleanup]\nafter = \"1s\"\n{}{KEEPER}", shell("shell"))).await;
    let busy = gateway.agent("shell").start("echo begun; sleep 600").await;
    gateway.agent("shell").has_said(busy.id(), "begun").await;
    let idle = gateway.agent("keeper").send("mkdir locked; touch locked/file; chmod 0 locked").await;
    let seat = |task: &Task, agent: &str| gateway.data_dir().join("threads").join(task.context()).join(agent);
    until("the clean-up", async || {
        !seat(&idle, "keeper").exists() && !gateway.data_dir().join("trash").exists()
    })
    .await;
    assert!(seat(&busy, "shell").exists());
    assert_eq!(gateway.agent("keeper").send(Message::new("ls").after(&idle)).await.answer(), "cold");
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn over_the_size_limit_the_longest_unused_folders_go_first() {
    let mut gateway = Gateway::start(&format!("[cleanup]\nsize = \"1500KiB\"\n{}", shell("shell"))).await;
    let fill = "head -c 1000000 /dev/urandom > big";
    let (older, newer) = (gateway.agent("shell").send(fill).await, gateway.agent("shell").send(fill).await);
    gateway.restart().await;
    let is_there =
        |task: &Task| gateway.data_dir().join("threads").join(task.context()).join("shell").exists();
    until("the clean-up", async || !is_there(&older) && !gateway.data_dir().join("trash").exists()).await;
    assert!(is_there(&newer));
}

#[tokio::test]
async fn a_disk_that_takes_no_writes_refuses_new_work_and_loses_none() {
    let gate = Gate::closed();
    let gateway = on_sqlite(&scripted("slow", &format!("cat; {}; echo ' done'", gate.wait()))).await;
    let slow = gateway.agent("slow");
    let running = slow.start("begun").await;
    slow.has_said(running.id(), "begun").await;

    // With this limit every write to a file fails, the log's too.
    let limit_files = |current| {
        prlimit(
            Pid::from_raw(gateway.pid().cast_signed()),
            Resource::Fsize,
            Rlimit { current, maximum: None },
        )
        .unwrap()
    };
    limit_files(Some(0));
    gate.open();
    let refused = slow.try_send("new").await.unwrap_err();
    assert!(refused.status == 503 && refused.message.contains("disk"), "{refused:?}");
    assert!(!is_ready(&gateway).await);
    assert!(unreadiness(&gateway).await.contains("disk"));
    assert_eq!(slow.get(running.id()).await.state(), "working");

    limit_files(None);
    assert_eq!(slow.reaches(running.id(), "completed").await.answer(), "begun done");
    // A disk that is merely slow counts as not ready too.
    until("the gateway to be ready", async || is_ready(&gateway).await).await;
    assert_eq!(slow.tasks().await.len(), 1);
}

#[tokio::test]
async fn a_node_that_loses_its_database_ends_its_turns_and_comes_back_by_itself() {
    let mut database = Postgres::start();
    let (cable, direct) = (Cable::to(database.port).await, database.clone());
    database.port = cable.port;
    // A busy machine can cost a short lease, so it is short only while it is meant to run out.
    let with_lease = |lease: &str| format!("[node]\nlease = {lease:?}\n{}", shell("shell"));
    let mut gateway = on_database(&database, &with_lease("10m")).await;
    let (agent, marker) = (gateway.agent("shell"), format!("600.{}{}", std::process::id(), unique()));
    let running = agent.start(format!("echo begun; sleep {marker}")).await;
    until("the turn", async || tools::is_running(&marker)).await;
    gateway.reload(&with_lease("5s")).await;
    let is_short = "SELECT MAX(expires_at) < (EXTRACT(EPOCH FROM now()) + 60) * 1000 FROM nodes";
    until("the short lease", async || direct.sql(is_short) == "t").await;

    cable.cut();
    assert_eq!(agent.try_send("echo new").await.unwrap_err().status, 503);
    assert!(!is_ready(&gateway).await);
    until("the end of the turn", async || !tools::is_running(&marker)).await;

    cable.mend();
    until("a new lease", async || is_ready(&gateway).await).await;
    assert_eq!(agent.get(running.id()).await.outcome(), "interrupted");
    gateway.reload(&with_lease("10m")).await;
    until("a write under the long lease", async || is_ready(&gateway).await).await;
    assert_eq!(agent.send("echo back").await.answer(), "back");
}

#[tokio::test]
async fn a_drain_outlasts_a_short_loss_of_the_database() {
    let (mut database, gate) = (Postgres::start(), Gate::closed());
    let cable = Cable::to(database.port).await;
    database.port = cable.port;
    let config = format!("[limits]\ndrain_timeout = \"10m\"\n[node]\nlease = \"10m\"\n{}", shell("shell"));
    let mut gateway = on_database(&database, &config).await;
    let running = gateway.agent("shell").start(format!("echo begun; {}", gate.wait())).await;
    gateway.agent("shell").has_said(running.id(), "begun").await;
    // A cut in the middle of a commit would end the lease. This write comes after the last one's answer.
    until("a write", async || is_ready(&gateway).await).await;

    cable.cut();
    gateway.signal(Signal::TERM);
    until("the drain to miss the database", async || gateway.log().contains("a commit failed")).await;
    cable.mend();
    gate.open();
    gateway.restart().await;
    assert_eq!(gateway.agent("shell").get(running.id()).await.outcome(), "ok");
}

#[tokio::test]
async fn the_admin_token_on_disk_is_the_served_one_even_if_another_came_during_the_start() {
    let (database, mut gateway) = (Postgres::start(), Gateway::stopped());
    let writers_lock =
        database.open_transaction("SELECT 1 FROM pg_advisory_xact_lock(hashtext('hopgate.public'))").await;
    let data = gateway.data_dir();
    gateway.database = Some(database);
    let passing_command = async {
        until("the start", async || data.join("lock").exists()).await;
        std::fs::write(data.join("admin.token"), "hop_left_by_a_passing_command").unwrap();
        drop(writers_lock);
    };

    tokio::join!(gateway.configure("[agents.echo]\n").serve(), passing_command);
    assert_eq!(gateway.agent("echo").send("hello").await.answer(), "hello");
}
