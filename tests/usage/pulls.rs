//! Pull requests that people merge, close and reopen, on each forge.

use hopgate_forge_mirror::{ForgeKind, ItemRef};
use serde_json::json;

use super::usage;
use crate::support::*;

const PULLS: &str = "name tasks pullsOpened pullsMerged pullsClosed costPerMergedUsd";

/// An agent that appends a line to the file which its request names.
fn editor(name: &str, usd: f64) -> String {
    reporting(name, &format!("echo {name} >> $(tail -n 1); {}", costs(usd, "edited")))
}

/// Has `first` change a file, and waits until the gateway knows the pull request.
async fn pull_for(host: &Host, file: &str) -> ItemRef {
    let issue = host.open_issue("alice", "A change", &format!("/hopgate first {file}")).await;
    host.hears(&issue, "gateway", "The change is in").await;
    host.pull_from(&format!("hopgate/issue-{}", issue.number)).await
}

async fn set_open(host: &Host, pull: &ItemRef, is_open: bool) {
    let (method, kind, change) = match host.kind {
        ForgeKind::GitLab => {
            ("PUT", "merge_requests", json!({"state_event": if is_open { "reopen" } else { "close" }}))
        }
        _ => ("PATCH", "pulls", json!({"state": if is_open { "open" } else { "closed" }})),
    };
    host.in_repo(method, &format!("/{kind}/{}", pull.number), change).await;
}

async fn merge(host: &Host, pull: &ItemRef) {
    let (method, kind, how) = match host.kind {
        ForgeKind::GitLab => ("PUT", "merge_requests", json!({})),
        ForgeKind::GitHub => ("PUT", "pulls", json!({})),
        _ => ("POST", "pulls", json!({"Do": "merge"})),
    };
    let path = format!("{}/{kind}/{}/merge", host.path_of(&host.repo), pull.number);
    until("the merge", async || host.try_api("alice", method, &path, how.clone()).await.0 == 200).await;
}

/// Waits until so many are merged and closed in all, and none is unknown.
async fn counts(gateway: &Gateway, merged: u64, closed: u64) {
    let (wanted, fields) = (json!([merged, closed, 0]), "pullsMerged pullsClosed pullsUnknown");
    let holds = async || usage(gateway, "", fields).await.as_array().unwrap().last() == Some(&wanted);
    until(&format!("{merged} merged and {closed} closed"), holds).await;
}

async fn pull_requests_are_followed(on: On) {
    let host = Host::start(on).await;
    let config = |poll: &str| {
        editor("first", 1.0)
            + &editor("second", 0.5)
            + &host.config()
            + &format!("poll_interval = {poll:?}\n")
    };
    // Webhooks alone bring the news.
    let mut gateway = Gateway::start(&config("0")).await;
    host.connect(&gateway).await;
    let (shared, late) = (pull_for(&host, "one").await, pull_for(&host, "two").await);
    host.comment(&shared, "alice", "/hopgate second one").await;
    host.hears(&shared, "gateway", "**second** says").await;

    set_open(&host, &shared, false).await;
    counts(&gateway, 0, 1).await;
    set_open(&host, &shared, true).await;
    counts(&gateway, 0, 0).await;
    merge(&host, &shared).await;
    set_open(&host, &late, false).await;
    counts(&gateway, 1, 1).await;
    assert_eq!(
        usage(&gateway, "", PULLS).await,
        json!([["first", 2, 2, 1, 1, 2.0], ["second", 1, 0, 0, 0, null], [null, 3, 2, 1, 1, 2.5]])
    );

    // The poller finds a reopening and a merge that it missed. An upgrade leaves pull requests unknown.
    gateway.stop().await;
    set_open(&host, &late, true).await;
    merge(&host, &late).await;
    gateway.configure(&config("1s")).serve().await;
    counts(&gateway, 2, 0).await;
    gateway.stop().await;
    gateway
        .run_sql(
            "UPDATE opened_pulls SET state = 'unknown' WHERE thread = (SELECT MIN(thread) FROM opened_pulls)",
        )
        .await;
    gateway.configure(&config("0")).serve().await;
    counts(&gateway, 2, 0).await;
    assert_eq!(
        usage(&gateway, "--by repo", PULLS).await[0],
        json!([host.repo.to_string(), 3, 2, 2, 0, 1.25])
    );
    host.finish().await;
}

#[tokio::test]
async fn pull_requests_are_followed_on_gitea() {
    Box::pin(pull_requests_are_followed(On::Gitea)).await;
}

#[tokio::test]
async fn pull_requests_are_followed_on_github() {
    Box::pin(pull_requests_are_followed(On::GitHub)).await;
}

#[tokio::test]
async fn pull_requests_are_followed_on_gitlab() {
    Box::pin(pull_requests_are_followed(On::GitLab)).await;
}

#[tokio::test]
async fn one_name_and_number_on_two_forges_are_two_pull_requests_and_a_contests_counts_for_its_winner() {
    let (gitea, mut hub) = tokio::join!(Host::start(On::Gitea), Host::start(On::GitHub));
    hub.repo = hub.create_repo(gitea.repo.name(), false).await;
    let agents = editor("edits", 1.0) + &reporting("idle", &costs(0.5, "nothing"));
    let contest = "[workflows.first]\nkind = \"contest\"\nagents = [\"edits\", \"idle\"]\n";
    let gateway = Gateway::start(&(agents + contest + &gitea.config() + &hub.config())).await;
    tokio::join!(gitea.connect(&gateway), hub.connect(&gateway));
    let (here, there) = tokio::join!(pull_for(&gitea, "file"), pull_for(&hub, "file"));
    assert_eq!((here.repo.path(), here.number), (there.repo.path(), there.number));

    merge(&hub, &there).await;
    counts(&gateway, 1, 0).await;
    let total = json!([null, 4, 2, 1, 0, 3.0]);
    assert_eq!(
        usage(&gateway, "--by repo", PULLS).await,
        json!([[gitea.repo.to_string(), 2, 1, 0, 0, null], [hub.repo.to_string(), 2, 1, 1, 0, 1.5], total])
    );
    assert_eq!(
        usage(&gateway, "", PULLS).await,
        json!([["edits", 2, 2, 1, 0, 2.0], ["idle", 2, 0, 0, 0, null], total])
    );
}
