//! Ends tasks, and cancels them. A completed task's summonses need admission, so `settling` adds those.

use hopgate_ledger::{Answer, AuditKind, Notice, Outcome, Stage, State, Task, Tx};
use serde_json::json;

use crate::{
    audit::{ControlDetail, GATEWAY, audit},
    budget,
    error::{Error, Result},
    observer::Change,
    rows::load_task,
    rules::Rules,
    states::{change, is_queued, notify, speak},
    traces,
};

/// Ends a task for good, and returns the number of its last status event.
pub(crate) fn end(
    rules: &Rules,
    tx: &mut Tx,
    task: &mut Task,
    outcome: Outcome,
    note: String,
) -> Result<u64> {
    withdraw_approval(tx, task)?;
    (task.live, task.canceling) = (false, false);
    let note = if outcome == Outcome::Canceled && note.is_empty() { canceled_note(task) } else { note };
    let note = report_unknown_merge(tx, task, note)?;
    budget::sum_steps(rules, tx, task)?;
    let mut note = budget::with_estimate(task, &note);
    if task.has_unsent_steering() {
        note =
            format!("{note} A steering message did not reach the agent. A retry includes it.").trim().into();
    }
    task.spent.is_partial |= task.spent.cost_usd.is_some()
        && task.by_agent().iter().any(|(_, own)| own.cost_usd.is_none() && own.input_tokens > 0);
    let seq = change(rules, tx, task, outcome.state(), Some(outcome), &note)?;
    if task.spent.turns > 0 {
        speak(rules, tx, task, seq)?;
    } else if outcome != Outcome::Ok {
        audit(tx, task, AuditKind::Refusal, GATEWAY, &json!({ "outcome": outcome, "reason": task.note }))?;
    } else {
        // It needed no turn, so no reply says how it ended.
        let detail = json!({ "did": "complete", "outcome": outcome, "usage": task.spent });
        audit(tx, task, AuditKind::Control, GATEWAY, &detail)?;
    }
    notify(rules, tx, task, Change::Settled)?;
    if outcome == Outcome::Canceled || (outcome != Outcome::Ok && rules.is_workflow(&task.worker)) {
        for child in tx.open_children(&task.id)? {
            cancel(rules, tx, &child.id, GATEWAY)?;
        }
    }
    Ok(seq)
}

/// Cancels a task. One that is running settles only once nothing of its turn is left.
pub fn cancel(rules: &Rules, tx: &mut Tx, id: &str, by: &str) -> Result<Task> {
    let mut task = load_task(tx, id)?;
    if task.state == State::Canceled || task.canceling {
        return Ok(task);
    }
    if task.state.is_settled() {
        return Err(Error::NotCancelable(task.state));
    }
    audit(tx, &task, AuditKind::Control, by, &ControlDetail::Cancel)?;
    if task.live {
        task.canceling = true;
        tx.update_task(&task)?;
    } else {
        if is_queued(&task) {
            traces::dequeued(rules, tx, &task);
        }
        end(rules, tx, &mut task, Outcome::Canceled, String::new())?;
    }
    tx.notify(Notice::Cancel(task.id.clone()));
    Ok(task)
}

/// The last status of a task that is canceled now.
pub fn canceled_note(task: &Task) -> String {
    let ending = match (&task.next.pushing, task.next.stage) {
        (Some(what), _) => {
            format!("The cancel came while {what} was being pushed, and that may still arrive.")
        }
        (None, Stage::Turn) => return task.next.report.clone(),
        (None, Stage::Merge | Stage::Merging) if task.next.push.is_none() => String::new(),
        (None, Stage::Commit) if task.next.kept.is_none() => {
            "The task was canceled after its turn, so nothing of it is pushed. A retry brings its edits back."
                .into()
        }
        (
            None,
            Stage::Commit
            | Stage::Check
            | Stage::Push
            | Stage::Merge
            | Stage::Merging
            | Stage::Update
            | Stage::Apply
            | _,
        ) => "The task was canceled before its push, so nothing of it is pushed.".into(),
    };
    format!("{} {ending}", task.next.report).trim().to_owned()
}

/// Says in the audit and the note that a task ends while the result of its merge is not known.
///
/// `next.merge` is cleared once the result is known. At [`Stage::Merge`] it is only proposed, and has not been sent.
fn report_unknown_merge(tx: &mut Tx, task: &mut Task, note: String) -> Result<String> {
    let is_sent = task.next.stage != Stage::Merge;
    let Some(mut merge) = task.next.merge.take_if(|_| is_sent) else { return Ok(note) };
    if let Some(fields) = merge.as_object_mut() {
        fields.insert("outcome".into(), "unknown".into());
    }
    audit(tx, task, AuditKind::Merge, GATEWAY, &merge)?;
    let remark = "A merge was under way, and whether it was made is not known. Look at the pull request.";
    Ok(format!("{note} {remark}").trim_start().to_owned())
}

/// Closes the approval of a task that is ending, or is handed over.
pub(crate) fn withdraw_approval(tx: &mut Tx, task: &Task) -> Result<()> {
    match task.approval.as_deref().map(|id| tx.approval(id)).transpose()?.flatten() {
        Some(open) if open.answer.is_none() => {
            Ok(tx.answer_approval(&open.id, Answer::Withdrawn, GATEWAY)?)
        }
        Some(_) | None => Ok(()),
    }
}
