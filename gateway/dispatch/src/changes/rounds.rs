//! A task's change over several turns: after a failed check, each fix lands under a key of its own.

use hopgate_launchers::workspace::{Branch, GitError, Landed};
use hopgate_ledger::Task;

/// The key for the change of the task's latest turn.
pub(super) fn key(task: &Task) -> String {
    key_of(task, task.next.sent_back.len())
}

fn key_of(task: &Task, round: usize) -> String {
    if round == 0 { task.id.clone() } else { format!("{}.{round}", task.id) }
}

/// The task's id and the round.
pub(super) fn parse(key: &str) -> (String, usize) {
    let (task, round) = key.split_once('.').unwrap_or((key, ""));
    (task.to_owned(), round.parse().unwrap_or(0))
}

/// All that a task has landed, as one change.
pub(crate) async fn landed(branch: &Branch, task: &Task) -> Result<Option<Landed>, GitError> {
    let mut whole: Option<Landed> = None;
    for round in 0..=task.next.sent_back.len() {
        if let Some(mut later) = branch.landed(&key_of(task, round)).await? {
            if let Some(earlier) = whole {
                later.before = earlier.before;
            }
            whole = Some(later);
        }
    }
    Ok(whole)
}
