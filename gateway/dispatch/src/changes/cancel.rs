//! What a cancel means once the turn is over: nothing is pushed, and if it is too late the task says so.

use std::sync::Arc;

use hopgate_launchers::workspace::{Branch, GitError};
use hopgate_ledger::Stage;

use super::author;
use crate::{State, Task, Thread, core::Core, lifecycle::GATEWAY};

pub(super) fn is_canceled(task: &Task) -> bool {
    task.canceling || task.state == State::Canceled
}

/// The last status of a task that is canceled now.
pub(crate) fn canceled_note(task: &Task) -> String {
    let ending = match (&task.next.pushing, task.next.stage) {
        (Some(what), _) => {
            format!("The cancel came while {what} was being pushed, and that may still arrive.")
        }
        (None, Stage::Turn) => return String::new(),
        (None, Stage::Merge | Stage::Merging) if task.next.push.is_none() => String::new(),
        (None, Stage::Commit) => "The task was canceled after its turn, so nothing of it is pushed. As with any \
                                  canceled turn, files that stay in the agent's checkout go with its next task."
            .into(),
        (None, _) => "The task was canceled before its push, so nothing of it is pushed.".into(),
    };
    format!("{} {ending}", task.next.report).trim().to_owned()
}

/// Takes the commits of canceled tasks off the branch, or they would leave with the next push.
/// Returns whether the later commits could stay.
pub(super) async fn withdraw(core: &Arc<Core>, thread: &Thread, branch: &Branch) -> Result<bool, GitError> {
    let mut is_whole = true;
    for key in branch.unpublished_keys().await? {
        let id = key.clone();
        let task = core.read_retrying(move |tx| Ok(tx.task(&id)?)).await;
        let task = task.map_err(|error| GitError::Failed(error.to_string()))?;
        // Whether a push that had begun has arrived is for its delivery to find out.
        if task.is_some_and(|task| is_canceled(&task) && task.next.pushing.is_none()) {
            is_whole &= branch.withdraw(&key, &author(core, thread, GATEWAY).await).await?;
        }
    }
    Ok(is_whole)
}
