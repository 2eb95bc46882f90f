//! Writes of different threads run side by side on PostgreSQL, and come out as if they had taken turns.

use futures::future::join_all;
use serde_json::json;

use super::on_database;
use crate::support::*;

const THRIFTY: &str = "thrifty-token-0123456789abcdef";
/// No renewal comes by itself during a test, and no write gives up on a lock.
const LONG_LEASE: &str = "[node]\nlease = \"20m\"\n";

/// A task and its two child issues end at once on three nodes, and each summons three agents. Gives the chain's id.
async fn race_hops(database: &Postgres, first: &Agent) -> String {
    let gate = Gate::closed();
    let ending = format!("echo ready; {}; for agent in x y z; do echo @$agent go; done", gate.wait());
    let split = |agent| call_tool("open_issue", json!({"title": "A part", "agent": agent, "text": ending}));
    let task = first.start(format!("{} >&2; {} >&2; {ending}", split("b"), split("c"))).await;
    let chain = task.id().to_owned();
    let ready = format!(
        "SELECT COUNT(DISTINCT thread), COUNT(DISTINCT node) FROM tasks JOIN events ON task = id \
         WHERE chain = '{chain}' AND kind = 'text'"
    );
    until("three turns on three nodes", async || database.sql(&ready) == "3|3").await;
    gate.open();
    let busy = format!("SELECT id FROM tasks WHERE chain = '{chain}' AND outcome IS NULL");
    until("the chain's end", async || database.sql(&busy).is_empty()).await;
    chain
}

#[tokio::test]
async fn three_nodes_race_hops_over_a_parent_and_two_child_issues_and_keep_to_the_cap_and_the_budget() {
    let (database, forge) = (Postgres::start(), Forge::start().await);
    let echoes = ["x", "y", "z"].map(|name| format!("[agents.{name}]\nlauncher = \"echo\"\n")).concat();
    let config = format!(
        "[limits]\nhop_cap = 6\n[clients.thrifty]\ntoken = {THRIFTY:?}\nbudget = {{ turns = 4 }}\n{echoes}{}{}",
        ["a", "b", "c"].map(shell).concat(),
        forge.config()
    );
    let mut nodes = Vec::new();
    for agents in [["a", "x"], ["b", "y"], ["c", "z"]] {
        nodes.push(on_database(&database, &format!("{LONG_LEASE}agents = {agents:?}\n{config}")).await);
    }
    // Between reading a count and committing the next, every other node has time to read it too.
    database.sql(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.1); RETURN NEW; END $$;
         CREATE TRIGGER linger BEFORE INSERT ON chains FOR EACH ROW EXECUTE FUNCTION linger();
         CREATE TRIGGER linger BEFORE INSERT ON spend FOR EACH ROW WHEN (NEW.account = 'client thrifty')
         EXECUTE FUNCTION linger()",
    );
    let outcomes = |chain: String| {
        database.sql(&format!(
            "SELECT outcome, COUNT(*) FROM tasks WHERE chain = '{chain}' AND parent IS NOT NULL GROUP BY 1 ORDER BY 1"
        ))
    };

    assert_eq!(outcomes(race_hops(&database, &nodes[0].agent("a")).await), "hop-cap|5\nok|6");
    let thrifty = nodes[0].agent("a").with_token(THRIFTY);
    assert_eq!(outcomes(race_hops(&database, &thrifty).await), "budget|3\nhop-cap|5\nok|3");
    assert_eq!(database.sql("SELECT SUM(turns) FROM spend WHERE account = 'client thrifty'"), "4");
    assert_eq!(database.sql("SELECT COUNT(*) FROM audit WHERE kind = 'launch'"), "11");

    until("the mirror", async || database.sql("SELECT id FROM outbox").is_empty()).await;
    nodes[2].cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn calls_at_once_on_three_nodes_share_one_thread_one_repeat_one_budget_and_one_queue() {
    let database = Postgres::start();
    let config = format!(
        "[limits]\nmax_queued = 30\n{LONG_LEASE}agents = [\"echo\", \"metered\"]\n[agents.echo]\n\
         [agents.metered]\nlauncher = \"echo\"\nbudget = {{ turns = 5 }}\n[agents.absent]\nlauncher = \"echo\"\n\
         [clients.thrifty]\ntoken = {THRIFTY:?}\n"
    );
    let mut nodes = Vec::new();
    for _ in 0..3 {
        nodes.push(on_database(&database, &config).await);
    }
    let doors = |agent, count| {
        Vec::from_iter(nodes.iter().cycle().take(count).map(|node| node.agent(agent).with_token(THRIFTY)))
    };
    let (echo, metered, absent) = (doors("echo", 12), doors("metered", 18), doors("absent", 42));

    let same = Message::new("once");
    let repeats = join_all(echo.iter().map(|door| door.send(same.clone()))).await;
    assert!(repeats.iter().all(|task| task.id() == repeats[0].id()), "{repeats:?}");

    let joined =
        join_all(echo.iter().map(|door| door.send(Message::new("hi").with("contextId", "new")))).await;
    assert!(joined.iter().all(|task| task.answer() == "hi"));
    assert_eq!(database.sql("SELECT COUNT(*), COUNT(DISTINCT thread) FROM tasks"), "13|2");

    let spent = join_all(metered.iter().map(|door| door.send("hi"))).await;
    assert_eq!(spent.iter().filter(|task| task.outcome() == "ok").count(), 5);

    let call = || json!({"message": Message::new("hi").0, "configuration": {"returnImmediately": true}});
    let queued = join_all(absent.iter().map(|door| door.call("SendMessage", call()))).await;
    assert_eq!(queued.iter().flatten().count(), 30);
    nodes[0].cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn while_one_threads_lock_is_held_other_threads_finish() {
    let (database, forge, gate) = (Postgres::start(), Forge::start().await, Gate::closed());
    let config = format!("{LONG_LEASE}[agents.echo]\n{}{}", shell("sh"), forge.config());
    let mut node = on_database(&database, &config).await;
    forge.connect(&node).await;
    let (sh, echo) = (node.agent("sh"), node.agent("echo"));
    let held = sh.start(format!("echo before; {}; echo after; {}", gate.wait(), Gate::closed().wait())).await;
    sh.has_said(held.id(), "before").await;

    // What a write of that thread holds, as if its node had frozen in the middle of it.
    let names = [format!("thread {}", held.context()), format!("log {}", held.id())];
    let [thread, log] =
        names.map(|name| format!("pg_advisory_xact_lock(hashtextextended('public {name}', 0))"));
    let locks = format!(
        "SELECT 1 FROM pg_advisory_xact_lock_shared(hashtext('hopgate.public')), {thread} a, {log} b"
    );
    let frozen = database.open_transaction(&locks).await;
    gate.open();
    // More of them wait for it than the node has writers.
    let behind = Vec::from_iter((0..8).map(|_| {
        let (echo, message) = (echo.clone(), Message::new("behind").after(&held));
        tokio::spawn(async move { echo.send(message).await })
    }));
    let waits =
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    until("a write to wait", async || !database.sql(waits).is_empty()).await;

    let words = Gate::closed();
    let mut stream = sh.stream(format!("echo streamed; {}", words.wait())).await;
    stream.read_until("text", |stream| stream.reply() == "streamed").await;
    words.open();
    assert_eq!(stream.finish().await.states().last().unwrap(), "completed");
    forge
        .open_issue("alice", "Another thread", "@echo mirrored")
        .await
        .hears("gateway", "**echo** says")
        .await;
    let lease = || database.sql("SELECT expires_at FROM nodes");
    let before = lease();
    node.reload(&config).await;
    until("a renewal", async || lease() != before).await;

    // Not even a write that waits to have the whole ledger stops them.
    let meanwhile = async {
        let exclusive = format!("{waits} AND query LIKE '%pg_advisory_xact_lock(hashtext(%'");
        until("the resume to wait", async || !database.sql(&exclusive).is_empty()).await;
        assert_eq!(echo.send("still").await.answer(), "still");
        assert!(behind.iter().all(|sent| !sent.is_finished()));
        assert_eq!(sh.get(held.id()).await.reply(), "before");
        drop(frozen);
    };
    tokio::join!(node.cli(&["resume"]), meanwhile).0.ok();

    sh.has_said(held.id(), "after").await;
    for sent in behind {
        assert_eq!(sent.await.unwrap().answer(), "behind");
    }
}

#[tokio::test]
async fn a_cancel_lets_go_of_a_branch_only_after_the_save_that_was_under_way() {
    let (database, forge) = (Postgres::start(), Forge::start().await);
    let node = on_database(&database, &format!("{LONG_LEASE}{}{}", shell("sh"), forge.config())).await;
    // A save lasts until well after the cancel, and then notes whether the branch is still held.
    database.sql(
        "CREATE TABLE saves (holds BIGINT);
         CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           WHILE NOT EXISTS (SELECT 1 FROM tasks WHERE canceling = 1 OR state = 'canceled') LOOP
             PERFORM pg_sleep(0.05);
           END LOOP;
           PERFORM pg_sleep(1);
           INSERT INTO saves SELECT COUNT(*) FROM holds WHERE name = 'git:' || NEW.thread;
           RETURN NEW;
         END $$;
         CREATE TRIGGER linger BEFORE INSERT ON branches FOR EACH ROW EXECUTE FUNCTION linger()",
    );
    let sh = node.agent("sh");
    let task = sh.start(Message::new("true").meta("repo", &*forge.repo)).await;
    let saving =
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    until("the save", async || !database.sql(saving).is_empty()).await;

    sh.cancel(task.id()).await.unwrap();
    let holds = || database.sql("SELECT DISTINCT holds FROM saves");
    until("the save's end", async || !holds().is_empty()).await;
    assert_eq!(holds(), "1");
    let held = "SELECT name FROM holds WHERE name LIKE 'git:%'";
    until("the release", async || database.sql(held).is_empty()).await;
}

#[tokio::test]
async fn an_echo_task_takes_at_most_ten_round_trips_and_a_node_hears_only_of_what_it_follows() {
    let database = Postgres::start();
    let (cable, mut watched) = (Cable::to(database.port).await, database.clone());
    watched.port = cable.port;
    let agents = format!(
        "[agents.echo]\n{}[clients.thrifty]\ntoken = {THRIFTY:?}\nrequests_per_minute = 1000\n",
        shell("sh")
    );
    let worker = on_database(&watched, &format!("{LONG_LEASE}{agents}")).await;
    let door = on_database(&watched, &format!("{LONG_LEASE}agents = []\n{agents}")).await;

    // A connection prepares each statement once, so the first tasks take more.
    let (echo, mut trips) = (worker.agent("echo").with_token(THRIFTY), Vec::new());
    for _ in 0..40 {
        let before = cable.round_trips();
        assert_eq!(echo.send("hello").await.answer(), "hello");
        trips.push(cable.round_trips() - before);
    }
    println!("round trips: {trips:?}");
    trips.sort_unstable();
    assert!((2..=10).contains(&trips[trips.len() / 2]), "{trips:?}");

    let (sh, gate) = (worker.agent("sh"), Gate::closed());
    let first = sh.start(format!("echo one; {}; echo two", gate.wait())).await;
    let queued = sh.start(Message::new("echo three").after(&first)).await;
    let mut stream = door.agent("sh").subscribe(first.id()).await.unwrap();
    let followers = format!("SELECT COUNT(*) FROM followers WHERE task = '{}'", first.id());
    until("both nodes to follow", async || database.sql(&followers) == "2").await;
    gate.open();
    stream.read_until("the last words", |stream| stream.reply() == "one\ntwo").await;
    assert_eq!(sh.settled(queued.id()).await.answer(), "three");

    let told = cable.answers();
    let news = Vec::from_iter(told.split("{\"Events\":\"").skip(1));
    assert!(!news.is_empty() && news.iter().all(|rest| rest.starts_with(first.id())));
    assert!(!told.contains("{\"Queued\":"));
    assert_eq!(database.sql("SELECT task FROM followers"), "");
}
