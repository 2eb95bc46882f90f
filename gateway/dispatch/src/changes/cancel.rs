//! What a cancel means once the turn is over: nothing is pushed, and if it is too late the task says so.

use super::rounds;
use std::sync::Arc;

use hopgate_launchers::workspace::{Branch, GitError};
use hopgate_ledger::{State, Task, Thread};
use hopgate_tasks::lifecycle::GATEWAY;

use super::{author::author, service::Changes};

pub(super) fn is_canceled(task: &Task) -> bool {
    task.canceling || task.state == State::Canceled
}

/// Takes the commits of canceled tasks off the branch, or they would leave with the next push.
/// Returns whether the later commits could stay.
pub(super) async fn withdraw(
    changes: &Arc<Changes>,
    thread: &Thread,
    branch: &Branch,
) -> Result<bool, GitError> {
    let mut is_whole = true;
    let mut keys = branch.unpublished_keys().await?;
    // A fix goes before the commit that it builds on.
    keys.sort_by_key(|key| {
        let (task, round) = rounds::parse(key);
        (task, std::cmp::Reverse(round))
    });
    for key in keys {
        let (id, _) = rounds::parse(&key);
        let task = changes.store.read_retrying(move |tx| Ok(tx.task(&id)?)).await;
        let task = task.map_err(|error| GitError::Failed(error.to_string()))?;
        // Whether a push that had begun has arrived is for its delivery to find out.
        if task.is_some_and(|task| is_canceled(&task) && task.next.pushing.is_none()) {
            is_whole &= branch.withdraw(&key, &author(changes, thread, GATEWAY).await).await?;
        }
    }
    Ok(is_whole)
}
