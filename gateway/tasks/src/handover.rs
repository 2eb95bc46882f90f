//! Gives a task to another agent.
//!
//! Invariant: a task's worker changes only in [`switch`], and never while a turn of it runs.

use hopgate_ledger::{AuditKind, Door, Event, Handoff, Outcome, Stage, Stint, Task, Topic, Tx};
use serde_json::json;

use crate::{
    admission::Origin,
    audit::{GATEWAY, audit},
    control,
    ending::{cancel, withdraw_approval},
    error::{Error, Result},
    hop_counts::count_hop,
    notes,
    observer::Change,
    offer::offer,
    rights,
    rows::load_task,
    rules::{AgentRules, Rules},
    states::{notify, requeue},
    steering, text,
};

const MOST_HANDOVERS: usize = 10;

/// Hands a task over as someone has asked. Returns it, or for one that has ended the new task that resumes it.
///
/// A running turn is only told to stop, and whoever concludes it makes the [`switch`].
pub fn request(rules: &Rules, tx: &mut Tx, id: &str, to: &str, door: Door, origin: Origin) -> Result<Task> {
    let (mut task, to) = (load_task(tx, id)?, rules.agent(to.trim().trim_start_matches('@'))?);
    check(rules, tx, &task, to, &origin)?;
    let by = origin.author.clone();
    // A repeat changes nothing.
    if !task.state.is_settled() && *task.next.handoff.as_ref().map_or(&task.worker, |it| &it.to) == to.name {
        return Ok(task);
    }
    if task.state.is_settled() || is_past_its_turn(&task) {
        if !task.state.is_settled() {
            task = cancel(rules, tx, id, &by)?;
        }
        task.terms.read_only |= is_read_only(rules, &task);
        task.terms.skill.take_if(|skill| to.skill(skill).is_none());
        if task.agent != to.name {
            (task.agent, task.terms.model, task.terms.effort) = (to.name.clone(), None, None);
        }
        return control::retry(rules, tx, &task, door, origin);
    }
    if count_hop(rules, tx, &task, origin.asker, 0, origin.said_at)?.held {
        return Err(Error::Forbidden(
            "the thread is at its hop cap, so only a person can hand this task over".into(),
        ));
    }
    let mut why = format!("{by} handed the task over.");
    if task.outcome == Some(Outcome::Question) {
        why += &format!(" This question was open: {}", text::line(&task.note, 300));
    }
    let handoff = Handoff::new(to.name.clone(), Some(by), why);
    if task.live {
        task.next.handoff = Some(handoff);
        tx.update_task(&task)?;
        tx.append(&task.id, Event::Note(format!("`{}` is stopped for a hand-over.", task.worker)))?;
    } else {
        switch(rules, tx, &mut task, handoff)?;
    }
    Ok(task)
}

fn is_past_its_turn(task: &Task) -> bool {
    !matches!(task.next.stage, Stage::Turn | Stage::Update)
}

fn is_read_only(rules: &Rules, task: &Task) -> bool {
    rules.agent(&task.worker).is_ok_and(|agent| agent.read_only)
}

fn check(rules: &Rules, tx: &Tx, task: &Task, to: &AgentRules, origin: &Origin) -> Result<()> {
    let wrong = |why: &str| Err(Error::WrongState(why.into()));
    steering::require_rights(tx, &origin.caller, task)?;
    // An open task goes on with its first caller's rights.
    for caller in [&origin.caller, &task.terms.caller] {
        if !rights::may_use_agent(caller, &to.name) {
            return Err(Error::Forbidden(format!(
                "the client `{}` may not use the agent `{}`; add it to the client's `agents`",
                caller.client, to.name
            )));
        }
    }
    if to.is_workflow {
        Err(Error::Invalid(format!("`{}` is a workflow, and only an agent can take a task over", to.name)))
    } else if rules.is_workflow(&task.worker) {
        wrong(
            "a workflow cannot be handed over; hand over its running step, which `hopgate tasks list` shows",
        )
    } else if task.outcome == Some(Outcome::Ok) {
        wrong("the task is completed, so nothing is left to hand over; ask the other agent in its thread")
    } else if task.canceling {
        wrong("the task is being canceled; hand it over when that is done")
    } else if (task.live && task.next.stage != Stage::Turn)
        || (task.door == Door::Step && is_past_its_turn(task))
    {
        wrong("the task is past its turn; wait for its end, or cancel it and then hand it over")
    } else if task.next.earlier.len() >= MOST_HANDOVERS && !task.state.is_settled() {
        wrong(&format!(
            "a task is handed over at most {MOST_HANDOVERS} times; cancel it and hand it over then"
        ))
    } else {
        Ok(())
    }
}

/// Makes another agent the worker of a task of which no turn runs, and offers the task anew.
pub fn switch(rules: &Rules, tx: &mut Tx, task: &mut Task, mut handoff: Handoff) -> Result<()> {
    handoff.why = text::cut(&rules.masker.mask(&handoff.why), 1000);
    steering::end_paragraph(tx, task)?;
    withdraw_approval(tx, task)?;
    if is_read_only(rules, task) {
        tx.make_read_only(task)?;
    }
    let stint = Stint::ending(task, tx.last_event(&task.id)?, handoff);
    let Stint { agent: from, spent, handoff: Handoff { to, by, why, .. }, .. } = stint.clone();
    let detail = json!({ "did": "hand over", "from": from, "to": to, "reason": why, "spent": spent });
    audit(tx, task, AuditKind::Control, by.as_deref().unwrap_or(GATEWAY), &detail)?;

    let note = format!("{why} `{to}` takes over from `{from}`.");
    task.next.earlier.push(stint);
    task.next.model = None;
    (task.worker, task.next.handoff, task.next.wants_merge) = (to, None, false);
    rules.notice(tx, task.shown_in(), &note)?;
    notes::keep(rules, tx, task, Topic::Thread, &note)?;
    if task.outcome == Some(Outcome::HopCap) {
        tx.update_task(task)?;
        return notify(rules, tx, task, Change::Progress);
    }
    requeue(rules, tx, task, "")?;
    // Policy and budgets have allowed the task only for the agent before.
    offer(rules, tx, task)
}
