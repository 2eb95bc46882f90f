//! Each event fires once among several nodes, and `doctor` says which events a webhook leaves out.

use serde_json::json;

use super::{Scene, Via, add_webhook, examples};
use crate::{
    operations::on_database,
    support::{Forge, Postgres, until},
};

const PARROTS: &str = "[agents.claude]\nlauncher = \"echo\"\n[agents.codex]\nlauncher = \"echo\"\n";

#[tokio::test]
async fn with_three_nodes_and_a_kill_9_each_event_fires_once() {
    let (database, forge) = (Postgres::start(), Forge::start().await);
    let triggers = examples(&["label", "pull-opened"]);
    let config =
        format!("[node]\nlease = \"20s\"\n{PARROTS}{triggers}{}poll_interval = \"1s\"\n", forge.config());
    // Each node polls, and gets every webhook.
    let start = async || {
        let node = on_database(&database, &config).await;
        add_webhook(&forge, &node).await;
        node
    };
    let (mut victim, gateway, _third) = tokio::join!(start(), start(), start());
    let scene = Scene { gateway, forge };
    let label = scene.api("alice", "POST", "/labels", json!({"name": "agent", "color": "#000000"})).await;
    let labeled = json!({"title": "Work", "labels": [label["id"]]});
    let count =
        |what: &str| database.sql(&format!("SELECT count({what}) FROM tasks")).parse::<usize>().unwrap();

    for round in 0..4 {
        scene.open_pull("alice", &format!("branch-{round}"), "Notes", "").await;
        scene.api("alice", "POST", "/issues", labeled.clone()).await;
        if round == 2 {
            victim.kill().await;
        }
    }
    until("a task for each event", async || count("DISTINCT thread") == 8).await;
    victim.serve().await;
    scene.open_pull("alice", "last", "Notes", "").await;
    until("the last task", async || count("DISTINCT thread") == 9).await;
    assert_eq!(count("*"), 9);
}

#[tokio::test]
async fn doctor_names_the_events_that_a_trigger_needs() {
    let scene =
        Scene::start(Via::Poller, &format!("{PARROTS}{}", examples(&["check-failed", "label"]))).await;
    scene.forge.connect(&scene.gateway).await;
    scene.api("alice", "PUT", "/collaborators/gateway", json!({"permission": "admin"})).await;

    let found = scene.gateway.cli(&["doctor"]).await;
    assert!(found.code != 0 && found.stdout.contains("leaves out status, workflow_job"), "{found:?}");
    add_webhook(&scene.forge, &scene.gateway).await;
    assert!(scene.gateway.cli(&["doctor"]).await.ok().contains("leaves none out"));
}
