//! Schedules: missed runs, overlap, reloads and several nodes.

use std::collections::BTreeSet;

use super::{SECRET, accepted, call, events, listed};
use crate::{
    operations::on_database,
    support::{Gate, Gateway, Postgres, Task, eventually, scripted, shell, until},
};

fn schedule(name: &str, cron: &str, agent: &str, prompt: &str) -> String {
    format!(
        "\n[triggers.{name}]\non = \"schedule\"\ncron = {cron:?}\nagent = {agent:?}\nprompt = {prompt:?}\n"
    )
}

#[tokio::test]
async fn runs_that_were_missed_are_one_run_and_a_new_schedule_has_missed_none() {
    // Due half a year from now, so that no real run comes between.
    let month = chrono::Datelike::month0(&chrono::Utc::now());
    let yearly = schedule("yearly", &format!("0 0 1 {} *", (month + 6) % 12 + 1), "echo", "Sum up the year.");
    let config = format!("[agents.echo]\n{yearly}");
    let tick = schedule("tick", "* * * * * *", "clock", "Tick.") + "[agents.clock]\nlauncher = \"echo\"\n";
    let mut gateway = Gateway::start(&(config + &tick)).await;
    let ticks_again = async |gateway: &Gateway| {
        let before = listed(gateway, "tick").await["lastFiredAt"].clone();
        until("a tick", async || listed(gateway, "tick").await["lastFiredAt"] != before).await;
    };
    ticks_again(&gateway).await;
    assert!(events(&gateway, "yearly").await.is_empty());

    gateway.kill().await;
    gateway.run_sql("UPDATE settings SET value = '1000000000000' WHERE name LIKE 'schedule yearly %'").await;
    gateway.serve().await;
    let run = eventually("the missed run", async || events(&gateway, "yearly").await.pop()).await;
    assert!(run["what"].as_str().unwrap().contains("missed"), "{run}");
    assert_eq!(
        gateway.agent("echo").settled(run["task"].as_str().unwrap()).await.answer(),
        "Sum up the year."
    );

    // The clock was far ahead, and has been put right.
    gateway.kill().await;
    gateway.run_sql("UPDATE settings SET value = '9000000000000' WHERE name LIKE 'schedule tick %'").await;
    gateway.serve().await;
    ticks_again(&gateway).await;
    assert_eq!((events(&gateway, "yearly").await.len(), gateway.agent("echo").tasks().await.len()), (1, 1));
    assert!(
        listed(&gateway, "yearly").await["nextAt"].as_i64().unwrap() > chrono::Utc::now().timestamp_millis()
    );
}

#[tokio::test]
async fn runs_never_overlap_the_list_says_why_and_a_reload_ends_them() {
    let gate = Gate::closed();
    // The run is open for as long as its hop is.
    let agents = scripted("first", &format!("echo '@sh {}'", gate.wait())) + &shell("sh");
    let mut gateway = Gateway::start(&agents).await;
    gateway.cli(&["triggers", "list"]).await.ends(0, &["There is no trigger"]);
    gateway.reload(&(agents.clone() + &schedule("busy", "* * * * * *", "first", "Go."))).await;
    let hop = eventually("the hop", async || gateway.agent("sh").tasks().await.pop()).await;
    let waits_for_hop =
        |event: &serde_json::Value| event["reason"].as_str().is_some_and(|it| it.contains(hop.id()));
    until("a skipped run", async || events(&gateway, "busy").await.iter().any(waits_for_hop)).await;

    gateway
        .cli(&["triggers", "list"])
        .await
        .ends(0, &["schedule * * * * * * UTC", "not fired: the last run has not ended"]);
    gateway.cli(&["triggers", "run", "Busy"]).await.ends(1, &["the last run has not ended"]);
    gateway.cli(&["triggers", "run", "bsuy"]).await.ends(2, &["the trigger `bsuy` was not found"]);
    assert_eq!(gateway.agent("first").tasks().await.len(), 1);
    gate.open();
    until("the next run", async || gateway.agent("first").tasks().await.len() > 1).await;

    gateway.reload(&(agents + &schedule("rare", "0 0 29 2 *", "sh", "echo by hand"))).await;
    gateway.cli(&["triggers", "list", "busy"]).await.ends(2, &["unknown trigger"]);
    // With no gateway running, the command runs the task itself.
    gateway.stop().await;
    gateway.cli(&["triggers", "run", "rare"]).await.ends(0, &["run by admin: task "]);
    let listed = gateway.cli(&["triggers", "list", "--json"]).await.json();
    assert_eq!(listed["triggers"][0]["events"][0]["state"], "completed", "{listed}");
}

#[tokio::test]
async fn on_three_nodes_with_a_kill_each_run_and_each_call_fires_exactly_once() {
    let database = Postgres::start();
    let config = format!(
        "[node]\nlease = \"20s\"\n[agents.echo]\n[agents.clock]\nlauncher = \"echo\"\n{}\
         [triggers.alerts]\non = \"webhook\"\nsecret = {SECRET:?}\nagent = \"echo\"\nprompt = \"Look.\"\n\
         requests_per_minute = 0\n",
        schedule("tick", "* * * * * *", "clock", "Tick.")
    );
    let start = || on_database(&database, &config);
    let (mut one, two, three) = tokio::join!(start(), start(), start());
    let urls = [&one, &two, &three].map(|node| node.url.clone());
    let fired = || database.sql("SELECT count(*) FROM tasks WHERE agent = 'clock'").parse::<usize>().unwrap();
    until("some runs", async || fired() >= 2).await;

    // Each call goes to all three nodes at once, and one of them dies among them.
    let keys = Vec::from_iter((0..12).map(|number| format!("alert-{number}")));
    let calls =
        keys.iter().flat_map(|key| urls.iter().map(move |url| call(url, "alerts", Some(key), key).send()));
    let mut answers = futures::stream::FuturesUnordered::from_iter(calls);
    let first = futures::StreamExt::next(&mut answers).await;
    one.kill().await;
    let mut shown = BTreeSet::new();
    for answer in first.into_iter().chain(futures::StreamExt::collect::<Vec<_>>(answers).await).flatten() {
        let body = answer.json::<serde_json::Value>().await.unwrap_or_default();
        shown.extend(body["task"].as_str().map(str::to_owned));
    }
    let before = fired();
    one.serve().await;
    let mut tasks = BTreeSet::new();
    for key in &keys {
        tasks.insert(accepted(call(&one.url, "alerts", Some(key), key)).await);
    }
    assert!(tasks.len() == keys.len() && shown.is_subset(&tasks), "{shown:?} {tasks:?}");
    assert_eq!(
        BTreeSet::from_iter(two.agent("echo").tasks().await.iter().map(Task::id).map(str::to_owned)),
        tasks
    );

    until("runs after the kill", async || fired() >= before + 2).await;
    // One statement sees one moment. No two runs share a second or overlap, and each is listed with a time of its own.
    let faults = database.sql(
        "WITH runs AS (SELECT * FROM tasks WHERE agent = 'clock') SELECT \
         (SELECT count(*) - count(DISTINCT created_at / 1000) FROM runs), \
         (SELECT count(*) FROM runs a JOIN runs b ON a.id < b.id AND (a.settled_at IS NULL OR a.settled_at > b.created_at)), \
         (SELECT least(count(*), 50) FROM runs) - \
         (SELECT count(DISTINCT what) FROM trigger_events WHERE name = 'tick' AND task IS NOT NULL)",
    );
    assert_eq!(faults, "0|0|0");
}
