//! A task's course changes while it is open: a message steers it, or another agent takes it over.

mod fixes;
mod handover;
mod messages;

use std::path::PathBuf;

use crate::support::*;

const FOREVER: &str = "while :; do sleep 1; done";

/// Waits until an agent has made a file in its workspace, and gives that folder.
async fn has_written(gateway: &Gateway, agent: &str, file: &str) -> PathBuf {
    eventually(&format!("{agent} to write {file}"), async || {
        let threads = std::fs::read_dir(gateway.data_dir().join("threads")).ok()?;
        threads
            .flatten()
            .map(|thread| thread.path().join(agent).join("workspace"))
            .find(|it| it.join(file).exists())
    })
    .await
}

fn steer(task: &Task, text: &str) -> Message {
    Message::new(text).with("taskId", task.id())
}

/// A file as the branch of an issue has it.
async fn pushed(forge: &Forge, issue: &Issue, path: &str) -> String {
    let path = format!("/repos/{}/raw/{path}?ref=hopgate/issue-{}", forge.repo, issue.number);
    eventually(&path, async || {
        let response = forge.request("alice", "GET", &path).send().await.ok()?;
        response.error_for_status().ok()?.text().await.ok()
    })
    .await
}
