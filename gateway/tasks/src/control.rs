//! Cancel, retry and release, as the command line, A2A and `/hopgate` commands all do them.

use hopgate_ledger::{AuditKind, Door, Outcome, Task, Tx};

pub use crate::ending::cancel;
use crate::{
    admission::{Origin, admit},
    audit::{self, ControlDetail},
    error::{Error, Result},
    hop_counts::count_hop,
    hops::Asker,
    offer::offer,
    request::Request,
    rules::Rules,
};

/// Asks for a settled task's request again, as a new task with the asker's own rights.
pub fn retry(rules: &Rules, tx: &mut Tx, task: &Task, door: Door, mut origin: Origin) -> Result<Task> {
    if !task.state.is_settled() {
        return Err(Error::WrongState(format!(
            "the task is still {}; cancel it first to run it again",
            task.state
        )));
    }
    let asked = tx.requests(&task.id)?.into_iter().next().unwrap_or_default();
    let request = Request {
        door,
        files: asked.files,
        model: task.terms.model.clone(),
        effort: task.terms.effort.clone(),
        skill: task.terms.skill.clone(),
        options: task.terms.options.clone(),
        ..Request::new(&task.agent, asked.text)
    };
    (origin.step.keep_local, origin.step.update) = (task.terms.keep_local, task.terms.update);
    (origin.step.read_only, origin.step.untrusted) = (task.terms.read_only, task.terms.untrusted);
    admit(rules, tx, request.checked(&rules.masker)?, origin)
}

/// Resets a thread's count and those of its held tasks' chains, and launches these tasks as the first new hops.
pub fn release(rules: &Rules, tx: &mut Tx, thread: &str, by: &str) -> Result<Vec<Task>> {
    let mut held = tx.open_thread_tasks(thread)?;
    held.retain(|task| task.outcome == Some(Outcome::HopCap));
    let detail = ControlDetail::ResetHops { released: held.len().try_into().unwrap_or(u32::MAX) };
    tx.audit(audit::entry(thread, AuditKind::Control, by, &detail)?)?;
    tx.set_thread_hops(thread, 0)?;
    held.iter().try_for_each(|task| tx.set_chain_hops(&task.chain, 0))?;
    for task in &mut held {
        // A person has let it go, so it runs even where more were held than the cap allows.
        task.hop = count_hop(rules, tx, task, Asker::Agent, 0, None)?.hop;
        offer(rules, tx, task)?;
    }
    Ok(held)
}
