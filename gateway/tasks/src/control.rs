//! Cancel, retry, release and restart, as the command line, A2A and `/hopgate` commands all do them.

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
    rows::load_thread,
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
    if task.terms.is_entry {
        return Err(Error::WrongState(
            "an entry does not run without its contest; ask the contest again".into(),
        ));
    }
    let mut requests = tx.requests(&task.id)?.into_iter();
    let mut asked = requests.next().unwrap_or_default();
    for steer in requests.filter(|it| it.steers) {
        asked.text.extend(["\n\n", &steer.text]);
        asked.files.extend(steer.files);
    }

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
    if task.terms.base.is_some() {
        (origin.step.base, origin.step.seat) = (task.terms.base.clone(), task.terms.seat.clone());
    }
    if origin.step.shown_in == task.terms.shown_in {
        origin.step.lines.clone_from(&task.terms.lines);
    }
    (origin.step.apply, origin.step.reviewed) = (task.terms.apply.clone(), task.terms.reviewed.clone());
    // An update begins its merge anew.
    origin.step.resumes = (!task.terms.update).then(|| task.id.clone());
    admit(rules, tx, request.checked(&rules.masker)?, origin)
}

/// Cancels a thread's open tasks, and has its next turns start with no session, from a clean checkout of `base`.
///
/// Only the ledger changes here. Each seat and the branch are cleared when they are next used, after a turn that is
/// still ending has let go of them. Returns how many tasks were open.
pub fn restart(rules: &Rules, tx: &mut Tx, thread: &str, base: Option<String>, by: &str) -> Result<usize> {
    let open = tx.open_thread_tasks(thread)?;
    for task in &open {
        cancel(rules, tx, &task.id, by)?;
    }
    let said = "The thread starts over here, from a clean checkout. The changes above that were not merged are not in it.";
    let entry = audit::entry(thread, AuditKind::Control, by, &ControlDetail::Restart)?;
    let restarted = tx.audit(entry.saying(Some(said.into())))?;
    let mut thread = load_thread(tx, thread)?;
    (thread.restarted, thread.git_ref) = (restarted, base);
    tx.save_thread(&thread)?;
    tx.forget_pull(&thread.id)?;
    Ok(open.len())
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
