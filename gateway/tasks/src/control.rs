//! Cancel, retry and release, as the command line, A2A and `/hopgate` commands all do them.

use hopgate_ledger::{AuditEntry, AuditKind, Notice, Tx};
use serde_json::json;

use crate::{
    Door, Error, Outcome, Request, State, Task,
    admission::{Origin, admit, count_hop},
    core::{Core, load_task},
    error::Result,
    hops::Asker,
    lifecycle,
};

/// Cancels a task. One that is running settles only once nothing of its turn is left.
pub(crate) fn cancel(core: &Core, tx: &mut Tx, id: &str, by: &str) -> Result<Task> {
    let mut task = load_task(tx, id)?;
    if task.state == State::Canceled || task.canceling {
        return Ok(task);
    }
    if task.state.is_settled() {
        return Err(Error::NotCancelable(task.state));
    }
    lifecycle::audit(tx, &task, AuditKind::Control, by, &json!({ "did": "cancel" }))?;
    if task.live {
        task.canceling = true;
        tx.update_task(&task)?;
    } else {
        lifecycle::settle(core, tx, &mut task, Outcome::Canceled, String::new())?;
    }
    tx.notify(Notice::Cancel(task.id.clone()));
    Ok(task)
}

/// Asks for a settled task's request again, as a new task with the asker's own rights.
pub(crate) fn retry(core: &Core, tx: &mut Tx, task: &Task, door: Door, mut origin: Origin) -> Result<Task> {
    if !task.state.is_settled() {
        return Err(Error::WrongState(format!(
            "the task is still {}; cancel it first to run it again",
            task.state
        )));
    }
    let asked = tx.requests(&task.id)?.into_iter().next().unwrap_or_default();
    let mut request = Request::new(&task.agent, asked.text);
    (request.door, request.files) = (door, asked.files);
    (request.model, request.effort) = (task.terms.model.clone(), task.terms.effort.clone());
    (request.skill, request.options) = (task.terms.skill.clone(), task.terms.options.clone());
    (origin.step.keep_local, origin.step.update) = (task.terms.keep_local, task.terms.update);
    (origin.step.read_only, origin.step.untrusted) = (task.terms.read_only, task.terms.untrusted);
    admit(core, tx, request.checked(&core.masker)?, origin)
}

/// Resets a thread's count and those of its held tasks' chains, and launches these tasks as the first new hops.
pub(crate) fn release(core: &Core, tx: &mut Tx, thread: &str, by: &str) -> Result<Vec<Task>> {
    let mut held = tx.open_thread_tasks(thread)?;
    held.retain(|task| task.outcome == Some(Outcome::HopCap));
    tx.audit(AuditEntry::new(
        thread,
        AuditKind::Control,
        by,
        &json!({ "did": "reset hops", "released": held.len() }),
    ))?;
    tx.set_thread_hops(thread, 0)?;
    held.iter().try_for_each(|task| tx.set_chain_hops(&task.chain, 0))?;
    for task in &mut held {
        // A person has let it go, so it runs even where more were held than the cap allows.
        task.hop = count_hop(core, tx, task, Asker::Agent, 0)?.hop;
        lifecycle::offer(core, tx, task)?;
    }
    Ok(held)
}
