//! Which node runs what, and what a thread keeps when it moves.

use super::{KEEPER, on_database};
use crate::support::*;

fn has_folder(node: &Gateway, task: &Task, agent: &str) -> bool {
    node.data_dir().join("threads").join(task.context()).join(agent).exists()
}

#[tokio::test]
async fn any_node_takes_a_call_and_only_one_that_has_the_agent_runs_it() {
    let (database, agents) =
        (Postgres::start(), scripted("left", "echo @right go") + &scripted("right", "echo arrived"));
    let left = on_database(&database, &format!("[node]\nagents = [\"left\"]\n{agents}")).await;
    let right = on_database(&database, &format!("[node]\nagents = [\"right\"]\n{agents}")).await;
    let first = right.agent("left").send("go").await;
    let hop = eventually("the hop", async || left.agent("right").tasks().await.pop()).await;
    assert_eq!(left.agent("right").reaches(hop.id(), "completed").await.answer(), "arrived");
    let folders = [(&left, "left"), (&left, "right"), (&right, "left"), (&right, "right")];
    assert_eq!(folders.map(|(node, agent)| has_folder(node, &first, agent)), [true, false, false, true]);
}

#[tokio::test]
async fn a_thread_stays_with_its_session_and_moves_with_its_unpushed_commits() {
    let (forge, database) = (Forge::start().await, Postgres::start());
    let config = format!("[node]\nlease = \"60s\"\n{KEEPER}{}", forge.config());
    let mut home = on_database(&database, &config).await;
    // This push waits for an approval, so only the ledger can carry the commit.
    let change = Message::new("echo unpushed > Jenkinsfile").meta("repo", &*forge.repo);
    let first = home.agent("keeper").send(change).await;
    assert_eq!(first.outcome(), "approval");

    let other = on_database(&database, &config).await;
    let look = || Message::new("cat Jenkinsfile").after(&first);
    assert_eq!(other.agent("keeper").send(look()).await.answer(), "resumed unpushed");
    assert!(!has_folder(&other, &first, "keeper"));

    home.stop().await;
    assert_eq!(other.agent("keeper").send(look()).await.answer(), "cold unpushed");
    let approved = other.agent("keeper").send(Message::new("approve").with("taskId", first.id())).await;
    assert!(approved.status_text().contains("Pushed"), "{approved:?}");
}

#[tokio::test]
async fn a_turn_is_steered_and_handed_over_from_another_node() {
    let left = scripted("left", "if grep -q tabs; then echo steered; else echo begun; fi; sleep 600");
    let (database, agents) = (Postgres::start(), left + &scripted("right", "cat"));
    let _left = on_database(&database, &format!("[node]\nagents = [\"left\"]\n{agents}")).await;
    let right = on_database(&database, &format!("[node]\nagents = [\"right\"]\n{agents}")).await;
    let agent = right.agent("left");
    let task = agent.start("go").await;
    agent.has_said(task.id(), "begun").await;
    right.cli(&["tasks", "steer", task.id(), "use tabs"]).await.ok();
    agent.has_said(task.id(), "steered").await;

    right.cli(&["tasks", "handoff", task.id(), "right"]).await.ok();
    let done = agent.settled(task.id()).await;
    assert_eq!(done.answer(), "begun\nsteered\ngo\n\nuse tabs");
    assert!(done.meta("notes").to_string().contains("on another node"), "{done:?}");
}

#[tokio::test]
async fn a_lane_and_a_clients_limit_hold_across_nodes() {
    let (database, gate, token) = (Postgres::start(), Gate::closed(), "ci-token-0123456789abcdef");
    let agents = scripted("slow", &format!("cat; {}", gate.wait())) + &shell("quick");
    let config = format!("{agents}\n[clients.ci]\ntoken = {token:?}\nmax_concurrent = 1\n");
    let (one, two) = (on_database(&database, &config).await, on_database(&database, &config).await);
    let first = one.agent("slow").with_token(token).start("first").await;
    one.agent("slow").has_said(first.id(), "first").await;

    let same_lane = two.agent("slow").start(Message::new("second").after(&first)).await;
    let same_client = two.agent("quick").with_token(token).start("echo third").await;
    two.agent("quick").send("true").await.answer();
    assert_eq!(two.agent("slow").get(same_lane.id()).await.state(), "submitted");
    assert_eq!(two.agent("quick").get(same_client.id()).await.state(), "submitted");
    gate.open();
    assert_eq!(two.agent("slow").reaches(same_lane.id(), "completed").await.answer(), "second");
    assert_eq!(two.agent("quick").reaches(same_client.id(), "completed").await.answer(), "third");
}

#[tokio::test]
async fn a_queued_task_whose_row_is_locked_is_skipped_and_holds_up_no_other() {
    let database = Postgres::start();
    let node = on_database(&database, &format!("[limits]\nmax_running = 1\n{}", shell("sh"))).await;
    let sh = node.agent("sh");
    node.cli(&["pause"]).await.ok();
    let (locked, free) = (sh.start("echo first").await, sh.start("echo second").await);
    let rival = database
        .open_transaction(&format!("SELECT id FROM tasks WHERE id = '{}' FOR UPDATE", locked.id()))
        .await;

    node.cli(&["resume"]).await.ok();
    assert_eq!(sh.settled(free.id()).await.answer(), "second");
    assert_eq!(sh.get(locked.id()).await.state(), "submitted");
    drop(rival);
    assert_eq!(sh.settled(locked.id()).await.answer(), "first");
}

#[tokio::test]
async fn tls_to_the_database_needs_a_certificate_that_the_host_trusts() {
    let (database, mut node) = (Postgres::start(), Gateway::stopped());
    node.configure(&format!("database_url = \"{}?sslmode=require\"\n[agents.echo]\n", database.url()));
    assert!(node.try_serve(&[]).await.is_err() && node.log().contains("certificate"), "{}", node.log());

    node.env("SSL_CERT_FILE", Postgres::certificate().to_str().unwrap()).serve().await;
    assert_eq!(node.agent("echo").send("hello").await.answer(), "hello");
    let encrypted = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
                     WHERE datname = current_database() AND application_name = 'hopgate'";
    assert_eq!(database.sql(encrypted), "t");
}

#[tokio::test]
async fn a_turn_that_cannot_read_its_thread_waits_for_the_database() {
    let database = Postgres::start();
    let node = on_database(&database, KEEPER).await;
    node.cli(&["pause"]).await.ok();
    let task = node.agent("keeper").start("echo briefed").await;
    // Of all that a launch does, only the briefing names this column.
    database.sql("ALTER TABLE audit RENAME said TO hidden");

    node.cli(&["resume"]).await.ok();
    until("the read to fail", async || node.log().contains("a task waits for the ledger")).await;
    assert_eq!(node.agent("keeper").get(task.id()).await.state(), "working");
    database.sql("ALTER TABLE audit RENAME hidden TO said");
    assert_eq!(node.agent("keeper").settled(task.id()).await.answer(), "cold briefed");
}

#[tokio::test]
async fn a_statement_that_fails_undoes_its_own_request_and_no_other() {
    let database = Postgres::start();
    let node = on_database(&database, "[agents.echo]\n").await;
    database.sql("ALTER TABLE events ADD CHECK (body NOT LIKE '%poison%')");
    let echo = node.agent("echo");

    let texts = (0..40).map(|number| if number % 2 == 0 { "poison" } else { "fine" });
    let answers = futures::future::join_all(texts.map(|text| echo.try_send(text))).await;

    for (number, answer) in answers.iter().enumerate() {
        assert_eq!(answer.as_ref().ok().map(Task::answer), (number % 2 == 1).then(|| "fine".into()));
    }
    assert_eq!(database.sql("SELECT count(*) FROM threads"), "20");
    node.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn an_agent_without_sessions_stays_with_its_files() {
    let (database, config) = (Postgres::start(), format!("[node]\nlease = \"60s\"\n{}", shell("sh")));
    let (mut home, other) = (on_database(&database, &config).await, on_database(&database, &config).await);
    let first = home.agent("sh").send("echo kept > file").await;
    let look = || Message::new("ls").after(&first);
    assert_eq!(other.agent("sh").send(look()).await.answer(), "file");

    home.stop().await;
    let moved = other.cli(&["send", "sh", "ls", "--context", first.context()]).await;
    assert!(moved.stdout.is_empty() && moved.stderr.contains("on another node"), "{moved:?}");
}

#[tokio::test]
async fn the_queue_is_bounded_on_a_node_that_launches_none_of_it() {
    let config = format!("[limits]\nmax_queued = 2\n[node]\nagents = []\n{}", shell("sh"));
    let door = on_database(&Postgres::start(), &config).await;
    door.agent("sh").start("true").await;
    door.agent("sh").start("true").await;
    let params =
        serde_json::json!({"message": Message::new("true").0, "configuration": {"returnImmediately": true}});
    assert_eq!(door.agent("sh").call("SendMessage", params).await.unwrap_err().status, 429);
}
