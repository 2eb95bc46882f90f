//! Closes an issue that was opened only to mirror a question once that is answered, and reopens it for the next.
//!
//! Invariant: only an issue that the gateway has closed is reopened.

use hopgate_forge_mirror::model::IssueState;
use hopgate_ledger::{State, Task, Tx};
use hopgate_tasks::Result;

use super::outgoing::{Outgoing, PUSHED, lane};

/// The source that marks an issue as closed by the gateway.
fn closed(thread: &str) -> String {
    format!("closed:{thread}")
}

pub(super) fn admitted(tx: &mut Tx, task: &Task) -> Result<()> {
    if task.audit_seq > 1 && tx.processed(&closed(&task.thread))?.is_some() {
        tx.enqueue_once(&lane(&task.thread), &Outgoing::State)?;
    }
    Ok(())
}

pub(super) fn settled(tx: &mut Tx, task: &Task) -> Result<()> {
    if task.state == State::Completed && is_only_a_mirror(tx, &task.thread)? && tx.is_alone_in_thread(task)? {
        tx.enqueue(&lane(&task.thread), &Outgoing::State)?;
    }
    Ok(())
}

/// A child issue has a text of its own, and an issue with a pull request is closed by that.
fn is_only_a_mirror(tx: &Tx, thread: &str) -> Result<bool> {
    Ok(tx.opening(thread)?.is_none_or(|opening| opening.ours && opening.body.is_empty())
        && tx.pull_of(thread)?.is_none())
}

/// The state that the issue is to be given now, if any. A closing is recorded here, so that a task that comes while it
/// is on its way undoes it.
pub(super) fn due(tx: &mut Tx, thread: &str) -> Result<Option<IssueState>> {
    let is_answered = |task: Task| {
        let has_changed =
            task.next.push.is_some() || task.next.pull.is_some() || task.next.report.contains(PUSHED);
        task.state == State::Completed && !has_changed
    };
    if tx.current_task(thread)?.is_some_and(is_answered) && is_only_a_mirror(tx, thread)? {
        tx.mark_processed(&closed(thread), "")?;
        return Ok(Some(IssueState::Closed));
    }
    Ok(tx.processed(&closed(thread))?.map(|_| IssueState::Open))
}

pub(super) fn reopened(tx: &mut Tx, thread: &str) -> Result<()> {
    Ok(tx.forget_processed(&closed(thread))?)
}
