//! `/hopgate steer` and `/hopgate handoff`: finds the task that is meant, and changes its course.

use hopgate_ledger::{Door, Outcome, Scope, State, Task, Tx};
use hopgate_tasks::{Error, Request, Result, admission::admit, handover, names::task_in, rights};

use super::requester::Requester;

/// A shorter first word is too easily a number that belongs to the message.
const SHORTEST_ID: usize = 8;

/// `words` are the message, perhaps after a task's id.
pub(super) fn steer(speaker: &Requester<'_>, tx: &mut Tx, words: &str) -> Result<()> {
    let (first, rest) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    let first = first.trim_matches(['`', ':', ',']);
    let named = match (first.len() >= SHORTEST_ID).then(|| task_in(tx, speaker.thread, first)) {
        None | Some(Err(Error::NotFound(_))) => None,
        Some(found) => Some(found?),
    };
    let text = if named.is_some() { rest.trim() } else { words };
    if text.is_empty() {
        return Err(Error::Invalid(
            "write the message after the command, as in `/hopgate steer use tabs`".into(),
        ));
    }
    let mut open = tx.open_thread_tasks(speaker.thread)?;
    open.retain(|task| task.door != Door::Step && task.outcome != Some(Outcome::HopCap));
    let Some(task) = named.map_or_else(|| at_work(open), |task| Ok(Some(task)))? else {
        return Err(Error::WrongState(
            "no task is open in this thread; mention an agent to give it a new one".into(),
        ));
    };
    let mut request = Request::new(&task.agent, text);
    (request.door, request.task, request.steers) = (Door::Forge, Some(task.id), true);
    let origin = speaker.origin(tx)?;
    admit(speaker.rules, tx, request.checked(&speaker.rules.masker)?, origin).map(drop)
}

pub(super) fn hand_over(person: &Requester<'_>, tx: &mut Tx, agent: &str, id: Option<&str>) -> Result<()> {
    rights::require(person.caller, Scope::Write)?;
    if agent.is_empty() {
        return Err(Error::Invalid(
            "name the agent that is to take over, as in `/hopgate handoff codex`".into(),
        ));
    }
    let mut open = tx.open_thread_tasks(person.thread)?;
    // A workflow's step stands for it.
    open.retain(|task| !person.rules.agent(&task.worker).is_ok_and(|worker| worker.is_workflow));
    let task = match id {
        Some(id) => Some(task_in(tx, person.thread, &person.config.forges.spell(id))?),
        None if open.is_empty() => {
            tx.current_task(person.thread)?.filter(|task| task.state != State::Completed)
        }
        None => at_work(open)?,
    };
    let task = task.ok_or_else(|| {
        Error::WrongState(
            "this thread's last task is not open or unfinished; mention the agent, or add a task's id".into(),
        )
    })?;
    let origin = person.origin(tx)?;
    handover::request(person.rules, tx, &task.id, agent, Door::Forge, origin).map(drop)
}

/// The only one that has begun, or else the only one.
fn at_work(mut open: Vec<Task>) -> Result<Option<Task>> {
    let has_begun = |task: &Task| task.live || task.spent.turns > 0;
    if open.iter().any(has_begun) {
        open.retain(has_begun);
    }
    if open.len() < 2 {
        return Ok(open.pop());
    }
    let ids = Vec::from_iter(open.iter().take(10).map(|task| format!("`{}` ({})", task.id, task.worker)));
    Err(Error::Invalid(format!("several tasks are open, so add one's id: {}", ids.join(", "))))
}
