//! `/hopgate update`: picks the agent that is asked to merge the base into the thread's branch.

use hopgate_ledger::{Door, Tx};
use hopgate_tasks::{
    Error, Request, Result,
    admission::{Origin, admit},
    rights,
    rows::load_thread,
};

use super::requester::Requester;
use crate::mirror::outgoing::PUSHED;

const REQUEST: &str = "Merge the base into this thread's branch, and resolve any conflicts.";

/// Asks the agent that last worked on the branch. `words` are the person's own.
pub(super) fn request_update(person: &Requester<'_>, tx: &mut Tx, words: &str) -> Result<()> {
    let mut origin = person.origin(tx)?;
    origin.step.update = true;
    ask_last_editor(person, tx, format!("{REQUEST}\n\n{words}").trim(), origin)
}

pub(super) fn ask_last_editor(person: &Requester<'_>, tx: &mut Tx, text: &str, origin: Origin) -> Result<()> {
    let Requester { rules, config, caller, .. } = *person;
    let thread = load_thread(tx, person.thread)?;
    if thread.repository().is_none() {
        return Err(Error::WrongState("this thread has no repository, and so no branch to update".into()));
    }
    let opened_by =
        thread.item().filter(|item| item.is_pull()).map(|pull| tx.thread_of_pull(&pull)).transpose()?;
    let mut tasks =
        opened_by.flatten().map(|origin| tx.thread_tasks(&origin.id)).transpose()?.unwrap_or_default();
    tasks.extend(tx.thread_tasks(&thread.id)?);
    // Whoever has pushed comes before whoever has only reviewed or answered.
    tasks.sort_by_key(|task| task.next.report.contains(PUSHED));
    // A contest's change is its kept entry's.
    if let Some(kept) = tasks.last().and_then(|last| last.next.kept.clone()) {
        tasks.extend(tx.task(&kept)?);
    }
    let workers = tasks.iter().rev().filter_map(|task| config.agent(&task.worker).ok());
    let mut agents = Vec::from_iter(workers.chain(config.agents.iter().cloned()));
    agents.retain(|agent| agent.listed && !agent.is_workflow && rights::may_use_agent(caller, &agent.name));
    let agent = agents.iter().find(|agent| agent.can_edit(&thread)).or(agents.first());
    let agent =
        agent.ok_or_else(|| Error::Forbidden("there is no agent that may be asked for an update".into()))?;
    let mut request = Request::new(&agent.name, text);
    request.door = Door::Forge;
    admit(rules, tx, request.checked(&rules.masker)?, origin).map(drop)
}
