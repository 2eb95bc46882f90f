//! Tells a turn what earlier reviews of its pull request said, and what has changed since its agent's last.

use std::sync::Arc;

use hopgate_forge_mirror::render::fenced;
use hopgate_launchers::workspace::GitError;
use hopgate_ledger::{CommitId, Task, Thread};
use hopgate_tasks::{Result, text};

use super::{
    remote,
    service::{Changes, branch},
};
use crate::{
    findings::{ReviewLog, reviewed_thread},
    runtime::Run,
};

/// Empty if the thread has no open pull request that was reviewed.
pub(crate) async fn recall_reviews(
    changes: &Arc<Changes>,
    run: &Run,
    task: &Task,
    thread: &Thread,
) -> Result<String> {
    if thread.forge_repo().is_none() {
        return Ok(String::new());
    }
    let own = thread.clone();
    let log = changes.store.read_retrying(move |tx| {
        reviewed_thread(tx, &own)?.map(|pull| ReviewLog::load(tx, &pull)).transpose()
    });
    let Some(log) = log.await?.filter(|log| !log.reviews.is_empty()) else { return Ok(String::new()) };
    if matches!(run.on_forge(remote::pull_of(changes, thread)).await, Ok(Some(pull)) if !pull.is_open()) {
        return Ok(String::new());
    }
    let budget = changes.store.config().rules.limits.briefing_size / 4;
    let mut parts = Vec::new();
    if let Some(last) = log.reviews.iter().rfind(|review| review.agent == task.worker) {
        let (commit, said) = (last.commit.short(), text::quote(&last.said));
        parts.push(format!("You last reviewed this pull request at the commit {commit}:\n{said}"));
        parts.push(since(changes, thread, &last.commit, budget).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "a briefing lacks what has changed since a review");
            "That commit cannot be compared with the branch, so read the whole change again.\n".into()
        }));
    }
    parts.push(log.list_open(budget));
    Ok(parts.join("\n"))
}

async fn since(
    changes: &Changes,
    thread: &Thread,
    commit: &CommitId,
    budget: usize,
) -> Result<String, GitError> {
    let branch = branch(changes, &thread.id);
    Ok(match branch.diff_start(commit.as_str(), &branch.head().await?, budget).await? {
        (diff, true) if diff.is_empty() => "No file has changed since that review.\n".into(),
        (diff, true) => format!("What has changed since that review:\n{}", fenced("diff", &diff)),
        (diff, false) => {
            format!("The start of what has changed since that review:\n{}", fenced("diff", &diff))
        }
    })
}
