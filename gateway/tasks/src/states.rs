//! Stores a task's changes of state, each with its event and audit entry, and tells the observers.
//!
//! Invariant: a task's state changes only in [`change`], and never after it has settled.

use hopgate_ledger::{AuditKind, Event, Notice, Outcome, Stage, State, Task, Tx};
use serde_json::json;

use crate::{
    audit::{self, GATEWAY, LONGEST_SAID, ReplyDetail, audit},
    error::Result,
    notes,
    observer::Change,
    replies::Summary,
    rules::Rules,
    text, traces,
};

/// Whether a task waits to be launched.
pub fn is_queued(task: &Task) -> bool {
    !task.live && !task.state.is_settled() && !task.state.is_waiting()
}

/// Tells every observer of a change.
pub fn notify(rules: &Rules, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
    rules.observers.iter().try_for_each(|observer| observer.changed(tx, task, change))
}

/// Stores a new state and returns its event's number.
pub(crate) fn change(
    rules: &Rules,
    tx: &mut Tx,
    task: &mut Task,
    state: State,
    outcome: Option<Outcome>,
    note: &str,
) -> Result<u64> {
    let was_held = task.outcome == Some(Outcome::HopCap);
    if task.state.is_waiting() {
        traces::waited(rules, tx, task);
    }
    (task.state, task.outcome, task.updated_at) = (state, outcome, tx.now());
    task.note = text::cut(&rules.masker.mask(note), LONGEST_SAID);
    task.approval.take_if(|_| outcome != Some(Outcome::Approval));
    // First, as a settled task's row may take a copy of its whole log.
    let seq = tx.append(&task.id, Event::Status((&*task).into()))?;
    tx.update_task(task)?;
    notify(rules, tx, task, Change::State { seq })?;
    log(tx, task);
    if state.is_settled() {
        traces::settled(rules, tx, task);
    }
    if was_held {
        notify(rules, tx, task, Change::Released)?;
    }
    Ok(seq)
}

/// Logs a task that has ended or waits for someone. The text of a question is private, so it is left out.
fn log(tx: &mut Tx, task: &Task) {
    let Some(outcome) = task.outcome else { return };
    let (id, agent, traceparent) = (task.id.clone(), task.worker.clone(), traces::traceparent(task).cloned());
    let reason = matches!(task.state, State::Failed | State::Rejected).then(|| text::line(&task.note, 300));
    let what = if task.state.is_settled() { "task settled" } else { "task waits" };
    tx.after_commit(move |committed| {
        if committed {
            tracing::info!(task = id, agent, %outcome, reason, traceparent, "{what}");
        }
    });
}

/// Puts a task back in the queue.
pub fn requeue(rules: &Rules, tx: &mut Tx, task: &mut Task, note: &str) -> Result<()> {
    task.live = false;
    let state = if task.spent.turns == 0 { State::Submitted } else { State::Working };
    change(rules, tx, task, state, None, note)?;
    tx.notify(Notice::Queued(Box::new(task.clone())));
    notify(rules, tx, task, Change::Resumed)
}

/// Marks a queued task as the gateway's to run.
pub fn launch(rules: &Rules, tx: &mut Tx, task: &mut Task) -> Result<()> {
    traces::dequeued(rules, tx, task);
    (task.live, task.node) = (true, tx.node().map(Into::into));
    change(rules, tx, task, State::Working, None, "").map(drop)
}

/// Has a launched task say that it waits for its agent's quota, or with an empty `note` that it no longer does.
pub fn await_quota(rules: &Rules, tx: &mut Tx, task: &mut Task, note: &str) -> Result<()> {
    if task.state == State::Working {
        change(rules, tx, task, State::Working, None, note)?;
    }
    Ok(())
}

/// Holds a task at the hop cap until a person releases it.
pub(crate) fn hold(rules: &Rules, tx: &mut Tx, task: &mut Task) -> Result<()> {
    let first =
        !tx.open_thread_tasks(&task.thread)?.iter().any(|other| other.outcome == Some(Outcome::HopCap));
    let note = format!(
        "This is hop {} and the cap is {}, so it is held. A person can release it with `/hopgate continue` in the \
         thread or with `hopgate hops reset`.",
        task.hop, rules.limits.hop_cap
    );
    change(rules, tx, task, State::AuthRequired, Some(Outcome::HopCap), &note)?;
    audit(tx, task, AuditKind::Refusal, GATEWAY, &json!({ "outcome": Outcome::HopCap, "hop": task.hop }))?;
    notify(rules, tx, task, Change::Held { first })
}

/// Makes a task wait for its caller's answer or for an approval.
pub fn wait(rules: &Rules, tx: &mut Tx, task: &mut Task, outcome: Outcome, note: &str) -> Result<()> {
    let seq = change(rules, tx, task, outcome.state(), Some(outcome), note)?;
    // Whoever approves a push or a merge wants to read the agent's answer first.
    if outcome == Outcome::Question || (task.next.stage != Stage::Turn && task.spent.turns > 0) {
        speak(rules, tx, task, seq)?;
    }
    notify(rules, tx, task, Change::Waiting)
}

/// Continues a task that waited. `resume_prompt` goes to its running turn or check, or else to its next one.
pub fn resume(rules: &Rules, tx: &mut Tx, task: &mut Task, resume_prompt: String) -> Result<()> {
    task.next.news = (task.next.stage == Stage::Turn || task.live).then_some(resume_prompt);
    if !task.live {
        return requeue(rules, tx, task, "");
    }
    change(rules, tx, task, State::Working, None, "")?;
    notify(rules, tx, task, Change::Resumed)
}

/// Puts what the agent has said since its last reply into the thread.
pub(crate) fn speak(rules: &Rules, tx: &mut Tx, task: &mut Task, through: u64) -> Result<()> {
    let after = task.next.replied;
    let reply = Summary::take(tx, task, through)?;
    let is_output = |event: &Event| matches!(event, Event::Artifact(file) if !hopgate_ledger::is_gateway_artifact(&file.name));
    let is_worth_posting = after == 0
        || !reply.start.is_empty()
        || notes::on_output(task, after, through).next().is_some()
        || !matches!(task.outcome, Some(Outcome::Ok | Outcome::Approval))
        || tx.files_and_notes(&task.id, after, through)?.iter().any(is_output);
    // What is said in a thread briefs its agents, and no entry of a contest may learn of another.
    let said = (is_worth_posting && !task.terms.is_entry).then(|| {
        let ending =
            if matches!(task.outcome, Some(Outcome::Ok | Outcome::Approval)) { "" } else { &task.note };
        format!("{}\n\n{ending}", reply.start).trim().to_owned()
    });
    let detail =
        ReplyDetail { outcome: task.outcome, after, through, reply: reply.digest, usage: task.spent };
    tx.audit(
        audit::entry(&task.thread, AuditKind::Reply, &task.worker, &detail)?.about(&task.id).saying(said),
    )?;
    if !task.state.is_settled() {
        task.next.replied = through;
        tx.update_task(task)?;
    }
    if is_worth_posting { notify(rules, tx, task, Change::Reply { after, through }) } else { Ok(()) }
}

/// Puts every queued task before the scheduler, which ignores those that it has.
pub fn announce_queued(tx: &mut Tx) -> Result<()> {
    for task in tx.open_tasks()?.into_iter().filter(is_queued) {
        tx.notify(Notice::Queued(Box::new(task)));
    }
    Ok(())
}
