//! What the stages after a turn share: their transactions, the policy's gate and the task's report.

use hopgate_forge_mirror::render::code;
use hopgate_ledger::{Event, Outcome, Task, Tx};
use hopgate_tasks::{
    Result, Rules,
    approvals::{self, Gate},
    lifecycle,
    policy::Proposal,
    rows::load_task,
};

use super::service::Changes;
use crate::runtime::Run;

/// One step's transaction. A cancel that came meanwhile wins over it.
pub(crate) async fn advance(
    changes: &Changes,
    run: &Run,
    step: impl Fn(&Rules, &mut Tx, &mut Task) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let id = run.task.clone();
    let stepped = changes.store.write_retrying(move |rules, tx| {
        let mut task = load_task(tx, &id)?;
        if task.canceling {
            return lifecycle::abandon(rules, tx, &mut task);
        }
        step(rules, tx, &mut task)?;
        Ok(tx.update_task(&task)?)
    });
    stepped.await
}

/// Whether the task may act now. If not, it has been rejected, or left to wait for a person.
pub(super) fn permitted(rules: &Rules, tx: &mut Tx, task: &mut Task, proposal: &Proposal) -> Result<bool> {
    match approvals::gate(rules, tx, task, proposal)? {
        Gate::Open => return Ok(true),
        Gate::Waiting => task.live = false,
        Gate::Closed(reason) => lifecycle::settle(rules, tx, task, Outcome::Denied, reason)?,
    }
    Ok(false)
}

/// Tells the task's readers something now, and again in its last status.
pub(crate) fn report(rules: &Rules, tx: &mut Tx, task: &mut Task, note: &str) -> Result<()> {
    let note = rules.masker.mask(note);
    task.next.report = format!("{} {note}", task.next.report).trim().to_owned();
    Ok(tx.append(&task.id, Event::Note(note)).map(drop)?)
}

/// Completes the task, with its report as its last status.
pub(super) async fn complete(changes: &Changes, run: &Run) -> Result<()> {
    advance(changes, run, |rules, tx, task| {
        lifecycle::settle(rules, tx, task, Outcome::Ok, task.next.report.clone())
    })
    .await
}

/// Paths or names for a note, as code.
pub(super) fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 20;
    let shown = Vec::from_iter(names.iter().take(MOST).map(|name| code(name.as_ref()))).join(", ");
    match names.len().saturating_sub(MOST) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
