//! Who decided what about a task, as the approvals and the audit have it.

use hopgate_ledger::{AuditKind, Task, Tx};
use hopgate_tasks::{Result, text};

use super::{
    lines::LONGEST_NOTE,
    views::{Decided, Decisions},
};

/// As many as a page's log has steps.
const MOST_APPROVALS: usize = 2000;

pub(super) fn about(tx: &Tx, task: &Task) -> Result<Decisions> {
    let mut decisions = Decisions::default();
    for approval in tx.task_approvals(&task.id)?.into_iter().rev().take(MOST_APPROVALS) {
        if let Some((answer, by)) = approval.answer.zip(approval.answered_by) {
            let [reason, summary] =
                [approval.reason, approval.summary].map(|it| text::cut(&it, LONGEST_NOTE));
            decisions.approvals.insert(approval.id, Decided { answer, by, reason, summary });
        }
    }
    let mut is_held = false;
    for entry in tx.controls_and_refusals(&task.thread, &task.id, task.created_at)? {
        if entry.is(AuditKind::Refusal) {
            is_held |= entry.detail.contains(r#""outcome":"hop-cap""#);
        } else if entry.task.is_some() && entry.detail.contains(r#""did":"cancel""#) {
            decisions.canceled_by = Some(entry.actor);
            break;
        } else if is_held && entry.detail.contains(r#""did":"reset hops""#) {
            // A reset is about the whole thread, and releases all that it holds.
            decisions.continued_by.get_or_insert(entry.actor);
        }
    }
    Ok(decisions)
}
