//! The private branches of a contest's entries, and how the kept one's commits reach the thread's.
//!
//! Invariant: an entry's commits are only in a repository that no other task's sandbox sees, until it is kept.

use std::sync::Arc;

use hopgate_launchers::{
    Failure,
    workspace::{DiffSize, GitError, Landed},
};
use hopgate_ledger::{Task, Thread};
use hopgate_tasks::lifecycle::GATEWAY;

use super::{
    author::author,
    refresh::{Follow, Refreshed, refresh},
    service::{Changes, branch, branch_of, failed},
    share::with_branch_of,
};

/// Like [`refresh`], and gives the branch that the task works on. An entry's starts at the thread's tip.
pub(super) async fn refresh_for(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
) -> Result<Refreshed, Failure> {
    let refreshed = refresh(changes, thread, Follow::of(task)).await?;
    if !task.terms.is_entry {
        return Ok(refreshed);
    }
    let own = branch_of(changes, task);
    with_branch_of(changes, task, thread, own.fork(&refreshed.branch)).await?;
    Ok(Refreshed { branch: own, ..refreshed })
}

/// What an entry has changed, with up to `limit` bytes of its diff.
pub(crate) async fn measure(
    changes: &Arc<Changes>,
    entry: &Task,
    thread: &Thread,
    limit: usize,
) -> Result<DiffSize, GitError> {
    let own = branch_of(changes, entry);
    let measured =
        async { if own.exists().await? { own.diff_size(limit).await } else { Ok(DiffSize::default()) } };
    with_branch_of(changes, entry, thread, measured).await
}

/// Lands an entry's commits on the thread's branch, as the change of its contest's task.
pub(super) async fn adopt(
    changes: &Arc<Changes>,
    contest: &Task,
    entry: &str,
    thread: &Thread,
) -> Result<Option<Landed>, GitError> {
    let (entry, _) = changes.load(entry).await.map_err(failed)?;
    let (shared, own) = (branch(changes, &thread.id), branch_of(changes, &entry));
    let committer = author(changes, thread, GATEWAY).await;
    with_branch_of(changes, &entry, thread, shared.adopt(&contest.id, &own, &committer)).await
}
