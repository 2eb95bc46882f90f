//! The changes of a task's state, each with its event, audit entry, mirror and push notification.
//!
//! Invariant: a task's state changes nowhere else, and never after it has settled.

use hopgate_launchers::{Failure, FailureKind};
use hopgate_ledger::{AuditEntry, AuditKind, Notice, Stage, Tx};
use serde_json::json;

use crate::{
    Door, Event, Outcome, Request, State, Task,
    admission::{Origin, admit},
    approvals::{self, Gate},
    budget, changes, control,
    core::{Core, load_thread},
    error::Result,
    forge::{self, Change},
    node,
    policy::Proposal,
    push, text,
};

/// How much of a request or reply the thread's own record keeps for briefings.
pub(crate) const LONGEST_SAID: usize = 32 << 10;
/// The audit's name for the gateway itself.
pub(crate) const GATEWAY: &str = "hopgate";

pub(crate) fn is_queued(task: &Task) -> bool {
    !task.live && !task.state.is_settled() && !task.state.is_waiting()
}

pub(crate) fn mirror(core: &Core, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
    core.forge.as_ref().map_or(Ok(()), |forge| forge.changed(tx, task, change))
}

/// Stores a new state and returns its event's number.
fn change(
    core: &Core,
    tx: &mut Tx,
    task: &mut Task,
    state: State,
    outcome: Option<Outcome>,
    note: &str,
) -> Result<u64> {
    let was_held = task.outcome == Some(Outcome::HopCap);
    (task.state, task.outcome, task.updated_at) = (state, outcome, tx.now());
    task.note = text::cut(&core.masker.mask(note), LONGEST_SAID);
    task.approval.take_if(|_| outcome != Some(Outcome::Approval));
    tx.update_task(task)?;
    let seq = tx.append(&task.id, Event::Status((&*task).into()))?;
    push::changed(tx, task, seq)?;
    log(task);
    if was_held {
        mirror(core, tx, task, Change::Released)?;
    }
    Ok(seq)
}

/// One line for a task that has ended, or waits for someone. A question is the caller's, and stays out of it.
fn log(task: &Task) {
    let Some(outcome) = task.outcome else { return };
    let (traceparent, has_failed) =
        (task.terms.traceparent.as_deref(), matches!(task.state, State::Failed | State::Rejected));
    let reason = has_failed.then(|| text::line(&task.note, 300));
    let what = if task.state.is_settled() { "task settled" } else { "task waits" };
    tracing::info!(task = task.id, agent = task.worker, %outcome, reason, traceparent, "{what}");
}

/// Queues a task that has not run yet, if policy and budgets let it.
pub(crate) fn offer(core: &Core, tx: &mut Tx, task: &mut Task) -> Result<()> {
    if let Some(exceeded) = budget::exceeded(core, tx, task, budget::Check::BeforeTurn)? {
        return settle(core, tx, task, Outcome::Budget, exceeded);
    }
    // The built-in policy has no rule about tasks.
    let gate = if core.policy.is_built_in() {
        Gate::Open
    } else {
        let proposal = Proposal::task(tx, task)?;
        approvals::gate(core, tx, task, &proposal)?
    };
    match gate {
        Gate::Waiting => Ok(()),
        Gate::Closed(reason) => settle(core, tx, task, Outcome::Denied, reason),
        Gate::Open if is_queued(task) => {
            tx.notify(Notice::Queued(Box::new(task.clone())));
            Ok(())
        }
        Gate::Open => requeue(core, tx, task, ""),
    }
}

/// Puts a task back in the queue.
pub(crate) fn requeue(core: &Core, tx: &mut Tx, task: &mut Task, note: &str) -> Result<()> {
    task.live = false;
    let state = if task.spent.turns == 0 { State::Submitted } else { State::Working };
    change(core, tx, task, state, None, note)?;
    tx.notify(Notice::Queued(Box::new(task.clone())));
    mirror(core, tx, task, Change::Resumed)
}

/// Marks a queued task as the gateway's to run.
pub(crate) fn launch(core: &Core, tx: &mut Tx, task: &mut Task) -> Result<()> {
    (task.live, task.node) = (true, tx.node().map(Into::into));
    change(core, tx, task, State::Working, None, "").map(drop)
}

pub(crate) fn hold(core: &Core, tx: &mut Tx, task: &mut Task) -> Result<()> {
    let first =
        !tx.open_thread_tasks(&task.thread)?.iter().any(|other| other.outcome == Some(Outcome::HopCap));
    let note = format!(
        "This is hop {} and the cap is {}, so it is held. A person can release it with `/hopgate continue` in the \
         thread or with `hopgate hops reset`.",
        task.hop, core.limits.hop_cap
    );
    change(core, tx, task, State::AuthRequired, Some(Outcome::HopCap), &note)?;
    audit(tx, task, AuditKind::Refusal, GATEWAY, &json!({ "outcome": Outcome::HopCap, "hop": task.hop }))?;
    mirror(core, tx, task, Change::Held { first })
}

/// Makes a task wait for its caller's answer or for an approval.
pub(crate) fn wait(core: &Core, tx: &mut Tx, task: &mut Task, outcome: Outcome, note: &str) -> Result<()> {
    let seq = change(core, tx, task, outcome.state(), Some(outcome), note)?;
    // Whoever approves a push or a merge wants to read the agent's answer first.
    if outcome == Outcome::Question || (task.next.stage != Stage::Turn && task.spent.turns > 0) {
        speak(core, tx, task, seq)?;
    }
    mirror(core, tx, task, Change::Waiting)
}

/// Continues a task that waited. A turn that is still there picks the news up; otherwise the next one does.
pub(crate) fn resume(core: &Core, tx: &mut Tx, task: &mut Task, news: String) -> Result<()> {
    task.next.news = (task.next.stage == Stage::Turn).then_some(news);
    if !task.live {
        return requeue(core, tx, task, "");
    }
    change(core, tx, task, State::Working, None, "")?;
    mirror(core, tx, task, Change::Resumed)
}

/// Ends a task for good. The summonses in a completed task's reply become hops in the same transaction.
pub(crate) fn settle(
    core: &Core,
    tx: &mut Tx,
    task: &mut Task,
    outcome: Outcome,
    note: String,
) -> Result<()> {
    approvals::withdraw(tx, task)?;
    (task.live, task.canceling) = (false, false);
    let note =
        if outcome == Outcome::Canceled && note.is_empty() { changes::canceled_note(task) } else { note };
    let note = budget::with_estimate(task, &note);
    let seq = change(core, tx, task, outcome.state(), Some(outcome), &note)?;
    if task.spent.turns > 0 {
        speak(core, tx, task, seq)?;
    } else if outcome != Outcome::Ok {
        audit(tx, task, AuditKind::Refusal, GATEWAY, &json!({ "outcome": outcome, "reason": task.note }))?;
    }
    mirror(core, tx, task, Change::Settled)?;
    core.streams.offer_ending(tx, task)?;
    crate::metrics::settled(task, outcome);
    node::placement::vacated(core, tx, task)?;
    match outcome {
        Outcome::Ok => summon(core, tx, task, seq),
        _ if outcome == Outcome::Canceled
            || core.agent(&task.worker).is_ok_and(|agent| agent.is_workflow) =>
        {
            tx.open_children(&task.id)?
                .iter()
                .try_for_each(|child| control::cancel(core, tx, &child.id, GATEWAY).map(drop))
        }
        _ => Ok(()),
    }
}

pub(crate) fn fail(core: &Core, tx: &mut Tx, task: &mut Task, failure: &Failure) -> Result<()> {
    let outcome = match failure.kind {
        FailureKind::Login => Outcome::Login,
        FailureKind::Quota => Outcome::Quota,
        FailureKind::Timeout => Outcome::Timeout,
        FailureKind::Limit => Outcome::Limit,
        FailureKind::Sandbox => Outcome::Sandbox,
        FailureKind::Environment => Outcome::Environment,
        _ => Outcome::Error,
    };
    settle(
        core,
        tx,
        task,
        outcome,
        format!("{}. {}", failure.reason.trim_end_matches(['.', ' ']), failure.remedy),
    )
}

/// Puts what the agent has said since its last reply into the thread.
fn speak(core: &Core, tx: &mut Tx, task: &mut Task, through: u64) -> Result<()> {
    let after = task.next.replied;
    let reply = tx.reply(&task.id, after, through)?;
    let is_output = |event: &Event| matches!(event, Event::Artifact(file) if file.name != "patch");
    let is_news = after == 0
        || !reply.is_empty()
        || !matches!(task.outcome, Some(Outcome::Ok | Outcome::Approval))
        || tx.files_and_notes(&task.id, after, through)?.iter().any(is_output);
    let said = is_news.then(|| {
        let ending =
            if matches!(task.outcome, Some(Outcome::Ok | Outcome::Approval)) { "" } else { &task.note };
        format!("{}\n\n{ending}", text::cut(&reply, LONGEST_SAID)).trim().to_owned()
    });
    let detail = json!({
        "outcome": task.outcome, "after": after, "through": through, "reply": text::digest([&reply]), "usage": task.spent,
    });
    tx.audit(
        AuditEntry::new(&task.thread, AuditKind::Reply, &task.worker, &detail).about(&task.id).saying(said),
    )?;
    if !task.state.is_settled() {
        task.next.replied = through;
        tx.update_task(task)?;
    }
    if is_news { mirror(core, tx, task, Change::Reply { after, through }) } else { Ok(()) }
}

fn summon(core: &Core, tx: &mut Tx, task: &Task, through: u64) -> Result<()> {
    if task.door == Door::Step || !core.agent(&task.worker).is_ok_and(|agent| agent.may_summon) {
        return Ok(());
    }
    for (agent, text) in forge::summonses(core, &tx.reply(&task.id, 0, through)?, &task.worker) {
        let mut request = Request::new(agent, text);
        request.door = Door::Reply;
        // The reply is stored whatever becomes of a summons in it.
        let Ok(request) = request.checked(&core.masker) else { continue };
        admit(core, tx, request, Origin::hop(task, load_thread(tx, &task.thread)?))?;
    }
    Ok(())
}

/// Deals with a task whose run was cut short by its node's end.
pub(crate) fn abandon(core: &Core, tx: &mut Tx, task: &mut Task) -> Result<()> {
    // Files that are not committed yet are on one node's disk, where no other node could take them up.
    let is_stranded = task.next.stage == Stage::Commit && core.node.is_shared();
    if task.canceling {
        settle(core, tx, task, Outcome::Canceled, String::new())
    } else if task.state.is_waiting() {
        task.live = false;
        Ok(tx.update_task(task)?)
    } else if (task.next.stage != Stage::Turn && !is_stranded)
        || core.agent(&task.worker).is_ok_and(|agent| agent.is_workflow)
    {
        requeue(core, tx, task, "")
    } else {
        let note = "The gateway stopped during this turn. Its session and files are kept: ask the agent to go on, or \
                    run it again with `/hopgate retry` or `hopgate tasks retry`.";
        settle(core, tx, task, Outcome::Interrupted, note.into())
    }
}

/// Takes up what the last run left. No turn runs again.
pub(crate) fn recover(core: &Core, tx: &mut Tx) -> Result<()> {
    node::reap(core, tx)?;
    for lane in tx.busy_lanes()? {
        tx.notify(Notice::Outbox(lane));
    }
    announce_queued(tx)
}

/// Puts every queued task before the scheduler, which ignores those that it has.
pub(crate) fn announce_queued(tx: &mut Tx) -> Result<()> {
    for task in tx.open_tasks()?.into_iter().filter(is_queued) {
        tx.notify(Notice::Queued(Box::new(task)));
    }
    Ok(())
}

/// Adds an entry about a task to its thread's audit.
pub(crate) fn audit(
    tx: &mut Tx,
    task: &Task,
    kind: AuditKind,
    actor: &str,
    detail: &serde_json::Value,
) -> Result<()> {
    tx.audit(AuditEntry::new(&task.thread, kind, actor, detail).about(&task.id))?;
    Ok(())
}
