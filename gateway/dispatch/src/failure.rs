//! Ends a task with a launcher's failure, as an outcome and a note with the remedy.

use hopgate_launchers::{Failure, FailureKind};
use hopgate_ledger::{Outcome, Task, Tx};
use hopgate_tasks::{Result, Rules, lifecycle};

pub(crate) fn outcome(kind: FailureKind) -> Outcome {
    match kind {
        FailureKind::Login => Outcome::Login,
        FailureKind::Quota => Outcome::Quota,
        FailureKind::Timeout => Outcome::Timeout,
        FailureKind::Limit => Outcome::Limit,
        FailureKind::Sandbox => Outcome::Sandbox,
        FailureKind::Environment => Outcome::Environment,
        FailureKind::Error | _ => Outcome::Error,
    }
}

pub(crate) fn settle(rules: &Rules, tx: &mut Tx, task: &mut Task, failure: &Failure) -> Result<()> {
    let note = format!("{}. {}", failure.reason.trim_end_matches(['.', ' ']), failure.remedy);
    lifecycle::settle(rules, tx, task, outcome(failure.kind), note)
}
