//! Environments of a repository on a real Gitea.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{snapshots, with_setup};
use crate::support::*;

async fn push(forge: &Forge, path: &str, text: &str, new_branch: Option<&str>) {
    let url = format!("/repos/{}/contents/{path}", forge.repo);
    let mut file = json!({ "content": STANDARD.encode(text), "new_branch": new_branch });
    let old =
        forge.request("alice", "GET", &url).send().await.unwrap().json::<serde_json::Value>().await.unwrap();
    file["sha"] = old["sha"].clone();
    forge.api("alice", if old["sha"].is_string() { "PUT" } else { "POST" }, &url, file).await;
}

async fn has_ready(gateway: &Gateway, count: usize) {
    let is_ready = |record: &&serde_json::Value| record["state"] == "ready";
    until("a snapshot", async || snapshots(gateway).await.iter().filter(is_ready).count() == count).await;
}

#[tokio::test]
async fn a_pull_request_cannot_choose_its_environment_or_reach_another_threads() {
    let World { gateway: _gateway, forge } = World::start(&shell("coder")).await;
    push(&forge, ".hopgate.toml", &with_setup("echo from-main-$(cat package.json) > /env/origin"), None)
        .await;
    push(&forge, "package.json", "one", None).await;
    push(&forge, ".hopgate.toml", &with_setup("echo from-branch > /env/origin"), Some("feature")).await;
    let pull =
        json!({ "head": "feature", "base": "main", "title": "Mine", "body": "@coder cat /env/origin" });
    let pull = forge.api("alice", "POST", &format!("/repos/{}/pulls", forge.repo), pull).await;
    let pull = forge.issue(&forge.repo, pull["number"].as_u64().unwrap());
    pull.hears("gateway", "from-main-one").await;

    pull.comment("alice", "@coder echo two > package.json").await;
    pull.comment("alice", "@coder cat /env/origin").await;
    pull.hears("gateway", "from-main-two").await;
    forge
        .open_issue("alice", "Other", "@coder cat /env/origin")
        .await
        .hears("gateway", "from-main-one")
        .await;

    push(&forge, ".hopgate.toml", &with_setup("echo cannot-$((1 + 1)); false"), None).await;
    let reply =
        forge.open_issue("alice", "Broken", "@coder true").await.hears("gateway", "did not complete").await;
    assert!(reply.body.contains("cannot-2") && reply.body.contains("Correct `setup`"), "{}", reply.body);
}

#[tokio::test]
async fn a_push_to_the_default_branch_prepares_the_next_snapshot_by_webhook_or_by_poll() {
    let forge = Forge::start().await;
    let config =
        |interval: &str| shell("coder") + &forge.config() + &format!("poll_interval = {interval:?}\n");
    let mut gateway = Gateway::start(&config("0")).await;
    let target = json!({
        "url": format!("{}/forge/webhook", gateway.url), "content_type": "json", "secret": Forge::WEBHOOK_SECRET,
    });
    let hook = json!({ "type": "gitea", "active": true, "events": ["push"], "config": target });
    let hooks = format!("/repos/{}/hooks", forge.repo);
    let hook = forge.api("alice", "POST", &hooks, hook).await;
    push(&forge, ".hopgate.toml", &with_setup("cat uv.lock > /env/version || true"), None).await;
    has_ready(&gateway, 1).await;

    forge.api("alice", "DELETE", &format!("{hooks}/{}", hook["id"]), json!(null)).await;
    gateway.configure(&config("200ms")).restart().await;
    push(&forge, "uv.lock", "next", None).await;
    has_ready(&gateway, 2).await;
    let task = gateway.agent("coder").send(Message::new("cat /env/version").meta("repo", &*forge.repo)).await;
    assert_eq!(task.answer(), "next");
    assert_eq!(gateway.log().matches("set-up began").count(), 2);
}
