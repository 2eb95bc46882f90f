//! Decides whether a message may steer a task, and keeps count of what its agent has been given.
//!
//! Invariant: a message is in the task's log before any agent sees it, and is marked as sent before a turn starts
//! with it. Only one that is not marked makes a task go on after a crash.

use hopgate_ledger::{Caller, Door, Event, Stage, Task, Tx};
use serde_json::json;

use crate::{
    error::{Error, Result},
    policy::{Decision, Proposal, author_id},
    request::Request,
    rights,
    rows::load_thread,
    rules::Rules,
};

const MOST_MESSAGES: usize = 100;
const LONGEST_MESSAGE: usize = 64 << 10;

/// Refuses a caller that could not have asked for this task itself.
pub(crate) fn require_rights(tx: &Tx, caller: &Caller, task: &Task) -> Result<()> {
    rights::require_thread(caller, &load_thread(tx, &task.thread)?)?;
    let has_skill = caller.skills.is_none()
        || task.terms.skill.as_ref().is_some_and(|skill| rights::may_use_skill(caller, skill));
    if has_skill && rights::may_use_agent(caller, &task.worker) {
        return Ok(());
    }
    Err(Error::Forbidden(format!(
        "the client `{}` may not use this task's agent or skill; see the client's `agents` and `skills`",
        caller.client
    )))
}

/// The task that a message for this one goes to: itself, or a workflow's only running step.
pub(crate) fn addressee(rules: &Rules, tx: &Tx, task: Task) -> Result<Task> {
    if task.state.is_settled() || task.canceling {
        let state = if task.canceling { "being canceled".into() } else { task.state.to_string() };
        return Err(Error::WrongState(format!(
            "the task is {state} and asks nothing; send a new message with its `contextId` alone"
        )));
    }
    let is_workflow = rules.is_workflow(&task.worker);
    if !is_workflow && task.door != Door::Step {
        return Ok(task);
    }
    let mut steps = if is_workflow { tx.open_children(&task.id)? } else { vec![task] };
    steps.retain(|step| step.next.stage == Stage::Turn && !step.canceling);
    match <[Task; 1]>::try_from(steps) {
        Ok([step]) => Ok(step),
        Err(steps) if steps.is_empty() => Err(Error::WrongState(
            "no agent is at work on that part of the workflow just now; try again, or send the workflow a new message".into(),
        )),
        Err(steps) => Err(Error::WrongState(format!(
            "several steps of the workflow are open, so name one: {}",
            Vec::from_iter(steps.into_iter().take(10).map(|step| step.id)).join(", ")
        ))),
    }
}

/// Refuses a message that is over a limit, or that the policy would not let run as a task.
pub(crate) fn check(
    rules: &Rules,
    tx: &Tx,
    task: &Task,
    request: &Request,
    caller: &Caller,
    author: &str,
) -> Result<()> {
    if request.text.len() > LONGEST_MESSAGE {
        return Err(Error::Invalid("a steering message has at most 64 KiB; send the rest as a file".into()));
    }
    if task.next.steering.len() >= MOST_MESSAGES {
        return Err(Error::WrongState(format!(
            "a task takes at most {MOST_MESSAGES} steering messages; send this one as a new task"
        )));
    }
    if rules.policy.is_built_in() {
        return Ok(());
    }
    let mut proposal = Proposal::task(tx, task)?;
    if let Some(detail) = proposal.detail.as_object_mut() {
        detail.remove("trigger");
        let author = author_id(author, caller);
        let own = [("text", &*request.text), ("author", author), ("door", request.door.into())];
        detail.extend(own.map(|(key, value)| (key.to_owned(), json!(value))));
    }
    let mut input = proposal.input(task, &load_thread(tx, &task.thread)?);
    input.client = &caller.client;
    match rules.policy.decide_in(tx, &input) {
        (Decision::Allow, _) => Ok(()),
        (Decision::Deny, reason) => {
            Err(Error::Forbidden(format!("policy denies this message: {}", reason.trim_end_matches('.'))))
        }
        (Decision::Ask, _) => Err(Error::Forbidden(
            "policy wants this message approved, so it cannot steer; send it as a new task".into(),
        )),
    }
}

/// Records that the agent is given the messages whose numbers `is_sent` accepts, and stores the task.
pub fn mark_sent(tx: &mut Tx, task: &mut Task, is_sent: impl Fn(u64) -> bool) -> Result<()> {
    let now = tx.last_event(&task.id)?;
    let mut is_news = false;
    for steer in task.next.steering.iter_mut().filter(|steer| steer.sent.is_none() && is_sent(steer.seq)) {
        (steer.sent, is_news) = (Some(now), true);
    }
    if is_news {
        tx.update_task(task)?;
        tx.append(&task.id, Event::Note(format!("`{}` is given the steering message.", task.worker)))?;
    }
    Ok(())
}

/// Ends the paragraph in which a turn was cut off, since the next turn adds to the same reply.
pub fn end_paragraph(tx: &mut Tx, task: &Task) -> Result<()> {
    if tx.last_text(&task.id, task.next.replied)?.is_some_and(|text| !text.ends_with('\n')) {
        tx.append(&task.id, Event::Text("\n\n".into()))?;
    }
    Ok(())
}
