//! The mirror, both ways, against real Gitea and the fakes of the other forges.

mod audience;
mod audit;
mod briefing;
mod catch_up;
mod contract;
mod conversation;
mod doctor;
mod everywhere;
mod files;
mod frozen;
mod git_tokens;
mod github;
mod github_emulator;
mod gitlab;
mod init;
mod late_webhooks;
mod mention_limit;
mod mirror;
mod outage;
mod paging;
mod proxy;
mod pulls;
mod recreated;
mod renames;
mod restore;
mod setup;
mod several;
mod summons;
mod trigger_calls;

use serde_json::{Value, json};

use crate::support::*;

/// `echo` in-process under two names with accounts of their own, and under one without.
fn parrots() -> String {
    let parrot = |name| format!("\n[agents.{name}]\nlauncher = \"echo\"\n");
    parrot("claude") + &forge_token("claude") + &parrot("codex") + &forge_token("codex") + &parrot("echo")
}

/// An agent that answers with all it was told, the briefing included, behind `| ` so that it summons nobody.
fn reader() -> String {
    scripted("reader", "sed 's/^/| /'").replace("briefing = false", "briefing = true")
}

/// A world with more keys in its `[forge]` table.
async fn world_with(config: &str, forge_keys: &str) -> World {
    let forge = Forge::start().await;
    let gateway =
        Gateway::start(&(config.replace("{repo}", &forge.repo) + &forge.config() + forge_keys)).await;
    forge.connect(&gateway).await;
    World { gateway, forge }
}

/// Waits until the gateway has dealt with all that was said on the issue, by asking it one more thing.
async fn drain(issue: &Issue) {
    let word = format!("drained-{}.", unique());
    issue.comment("alice", &format!("@echo {word}")).await;
    issue.hears_times("gateway", &word, 2).await;
}

/// What an agent's tasks answered, oldest first, once all have settled.
async fn answers(gateway: &Gateway, agent: &str) -> Vec<String> {
    let agent = gateway.agent(agent);
    let settled = async || Some(agent.tasks().await).filter(|tasks| tasks.iter().all(Task::is_settled));
    eventually("the tasks to settle", settled).await.iter().rev().map(Task::reply).collect()
}

async fn edit(forge: &Forge, editor: &str, comment: &Comment, body: &str) {
    let path = format!("/repos/{}/issues/comments/{}", forge.repo, comment.id);
    forge.api(editor, "PATCH", &path, json!({"body": body})).await;
}

/// A pull request that adds `notes.txt` with the lines `one` and `two`.
async fn open_pull(forge: &Forge, author: &str, body: &str) -> Issue {
    let branch = format!("notes/{}", unique());
    let file = json!({"content": "b25lCnR3bwo=", "new_branch": branch});
    forge.api("alice", "POST", &format!("/repos/{}/contents/notes.txt", forge.repo), file).await;
    let pull = json!({"head": branch, "base": "main", "title": "Add notes", "body": body});
    let pull = forge.api(author, "POST", &format!("/repos/{}/pulls", forge.repo), pull).await;
    forge.issue(&forge.repo, pull["number"].as_u64().unwrap())
}

/// A review with one comment on each of the given lines of `notes.txt`.
async fn review(forge: &Forge, pull: &Issue, author: &str, body: &str, lines: &[(u32, &str)]) {
    let comments: Vec<Value> = lines
        .iter()
        .map(|(line, body)| json!({"path": "notes.txt", "new_position": line, "body": body}))
        .collect();
    let path = format!("/repos/{}/pulls/{}/reviews", pull.repo, pull.number);
    forge.api(author, "POST", &path, json!({"event": "COMMENT", "body": body, "comments": comments})).await;
}

/// Waits until Gitea's clock, which shows whole seconds, has moved on.
async fn next_second(forge: &Forge) {
    let now =
        async || forge.request("alice", "GET", "/version").send().await.unwrap().headers()["date"].clone();
    let before = now().await;
    until("the next second", async || now().await != before).await;
}
