//! The last checks before a task is queued: its budgets, then the policy.

use hopgate_ledger::{Notice, Outcome, Task, Tx};

use crate::{
    budget,
    ending::end,
    error::Result,
    gate::{self, Gate},
    policy::Proposal,
    rules::Rules,
    states::{is_queued, requeue},
};

/// Queues a task that has not run yet, if policy and budgets let it.
pub fn offer(rules: &Rules, tx: &mut Tx, task: &mut Task) -> Result<()> {
    if let Some(exceeded) = budget::exceeded(rules, tx, task, budget::Check::BeforeTurn)? {
        return end(rules, tx, task, Outcome::Budget, exceeded).map(drop);
    }
    // The built-in policy has no rule about tasks.
    let gate = if rules.policy.is_built_in() {
        Gate::Open
    } else {
        let proposal = Proposal::task(tx, task)?;
        gate::gate(rules, tx, task, &proposal)?
    };
    match gate {
        Gate::Waiting => Ok(()),
        Gate::Closed(reason) => end(rules, tx, task, Outcome::Denied, reason).map(drop),
        Gate::Open if is_queued(task) => {
            tx.notify(Notice::Queued(Box::new(task.clone())));
            Ok(())
        }
        Gate::Open => requeue(rules, tx, task, ""),
    }
}
