//! What triggers cost in calls to the forge.

use serde_json::json;

use super::proxy::Proxy;
use crate::support::*;

#[tokio::test]
async fn with_no_trigger_a_poll_asks_for_no_pull_request_and_no_check() {
    let (agent, polling) = (shell("sh"), "poll_interval = \"1s\"\n");
    let (World { mut gateway, forge }, proxy) = Proxy::world(&agent, polling).await;
    let repo = format!("/repos/{}", forge.repo);
    let calls = |path: &str| proxy.calls(&format!("GET /api/v1{repo}/{path}"));
    let looks =
        || (calls("pulls").iter().filter(|call| call.ends_with("/pulls")).count(), calls("commits/").len());
    let issue = forge.open_issue("alice", "Change", "@sh echo new > file").await;
    issue.hears("gateway", "The change is in pull request").await;

    let (before, head) =
        (looks(), forge.get(&format!("{repo}/pulls/{}", issue.number + 1)).await["head"].clone());
    let status = format!("{repo}/statuses/{}", head["sha"].as_str().unwrap());
    forge.api("alice", "POST", &status, json!({"state": "failure", "context": "unit"})).await;
    let polls = calls("issues/comments").len();
    until("three polls", async || calls("issues/comments").len() >= polls + 3).await;
    assert_eq!(looks(), before);

    let table = forge.config().replace(&forge.url, &proxy.url);
    gateway.reload(&format!("{agent}[triggers.repair]\non = \"check-failed\"\n{table}{polling}")).await;
    until("both calls", async || looks().0 > before.0 && looks().1 > before.1).await;
}
