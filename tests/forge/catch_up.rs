//! The poller: what no webhook delivered runs once, and old or edited text never.

use super::*;

/// A gateway that polls often and gets no webhooks, once it has seen both repositories.
async fn deaf_world() -> World {
    let forge = Forge::start().await;
    let gateway = Gateway::start(&(parrots() + &forge.config() + "poll_interval = \"1s\"\n")).await;
    World { gateway, forge }
}

#[tokio::test]
async fn everything_said_while_the_gateway_was_down_runs_once() {
    let World { mut gateway, forge } = deaf_world().await;
    let old = forge.open_issue("alice", "Known", "Already here.").await;
    drain(&old).await;
    gateway.kill().await;

    old.comment("alice", "@claude a comment").await;
    old.comment("bob", "@claude a stranger").await;
    old.assign("alice", &["codex"]).await;
    let new = forge.open_issue("alice", "New", "@claude a new issue").await;
    let pull = open_pull(&forge, "alice", "@claude a pull request").await;
    review(&forge, &pull, "alice", "", &[(1, "@claude a review")]).await;
    gateway.serve().await;

    old.hears("codex", "Already here.").await;
    new.hears("claude", "a new issue").await;
    pull.hears("claude", "a review").await;
    gateway.restart().await;
    forge.connect(&gateway).await;
    for issue in [&old, &new, &pull] {
        drain(issue).await;
    }
    let mut asked = answers(&gateway, "claude").await;
    asked.sort();
    assert_eq!(asked, ["On notes.txt:1: a review", "a comment", "a new issue", "a pull request"]);
    assert_eq!(answers(&gateway, "codex").await.len(), 1);
}

#[tokio::test]
async fn text_edited_while_the_gateway_was_down_summons_nobody_and_the_thread_says_so() {
    let World { mut gateway, forge } = deaf_world().await;
    let issue = forge.open_issue("alice", "Edits", "").await;
    let seen = issue.comment("alice", "fix this").await;
    drain(&issue).await;
    gateway.kill().await;

    let unseen = issue.comment("alice", "fix that").await;
    let opened = forge.open_issue("alice", "Edited", "Harmless.").await;
    edit(&forge, "carol", &unseen, "@claude fix that").await;
    forge.api("carol", "PATCH", &opened.path(), json!({"body": "@claude forged"})).await;
    let assigned = forge.open_issue("alice", "Assigned", "Harmless.").await;
    assigned.assign("alice", &["claude"]).await;
    forge.api("carol", "PATCH", &assigned.path(), json!({"body": "Forged."})).await;
    next_second(&forge).await;
    edit(&forge, "alice", &seen, "@claude fix this").await;
    gateway.serve().await;

    opened.hears("gateway", "edit does not summon").await;
    assigned.hears("gateway", "changed since it was assigned").await;
    issue.hears_times("gateway", "edit does not summon", 2).await;
    drain(&issue).await;
    assert_eq!(issue.comments_with("gateway", "edit does not summon").await.len(), 2);
    assert_eq!(answers(&gateway, "claude").await, [""; 0]);
}

#[tokio::test]
async fn in_a_private_repository_an_edit_is_told_by_its_time() {
    let World { mut gateway, forge } = deaf_world().await;
    let audit = Forge { repo: forge.audit_repo.clone(), ..forge.clone() };
    drain(&audit.open_issue("alice", "Seen", "").await).await;
    gateway.kill().await;

    let edited = audit.open_issue("alice", "Edited", "Harmless.").await;
    let comment = edited.comment("alice", "Harmless too.").await;
    let plain = audit.open_issue("alice", "Plain", "@claude untouched").await;
    next_second(&forge).await;
    next_second(&forge).await;
    audit.api("carol", "PATCH", &edited.path(), json!({"body": "@claude forged"})).await;
    edit(&audit, "carol", &comment, "@claude forged").await;
    gateway.serve().await;

    plain.hears("claude", "untouched").await;
    edited.hears_times("gateway", "edit does not summon", 2).await;
    assert_eq!(answers(&gateway, "claude").await, ["untouched"]);
}

#[tokio::test]
async fn a_missed_command_is_obeyed_once() {
    let World { mut gateway, forge } = deaf_world().await;
    let issue = forge.open_issue("alice", "Commands", "").await;
    issue.comment("alice", "/hopgate status").await;

    issue.hears("gateway", "no task").await;
    gateway.restart().await;
    drain(&issue).await;
    assert_eq!(issue.comments().await.len(), 2 + 3, "the command and its answer, then the draining");
}

#[tokio::test]
async fn a_pattern_in_repos_covers_a_repository_made_later() {
    let forge = Forge::start().await;
    let owner = format!("org-{}", unique());
    forge.api("alice", "POST", "/orgs", json!({"username": owner})).await;
    let config = forge.config().replace(&format!("[{:?}]", forge.repo), &format!("[\"{owner}/*\"]"));
    let _running = Gateway::start(&(parrots() + &config + "poll_interval = \"1s\"\n")).await;

    forge
        .api("alice", "POST", &format!("/orgs/{owner}/repos"), json!({"name": "late", "auto_init": true}))
        .await;
    let late = Forge { repo: format!("{owner}/late"), ..forge.clone() };
    late.open_issue("alice", "Late", "@claude found").await.hears("claude", "found").await;
}
