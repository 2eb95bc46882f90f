//! Takes up the tasks of a gateway or node that has stopped.
//!
//! Invariant: no turn runs twice. It may have had effects that nobody recorded.

use hopgate_ledger::{Notice, Tx};

use crate::{
    budget, error::Result, rows::load_task, rules::Rules, settling::abandon, states::announce_queued,
};

/// Takes up what the last run left.
pub fn recover(rules: &Rules, tx: &mut Tx) -> Result<()> {
    reap(rules, tx)?;
    for lane in tx.busy_lanes()? {
        tx.notify(Notice::Outbox(lane));
    }
    announce_queued(tx)
}

/// Ends the leases that have run out, and deals with every task whose node is gone.
pub fn reap(rules: &Rules, tx: &mut Tx) -> Result<()> {
    tx.lock_all()?;
    let (alive, gone): (Vec<_>, Vec<_>) =
        tx.nodes()?.into_iter().partition(|node| node.expires_at >= tx.now());
    for node in gone {
        tracing::warn!(node = node.name, "a node's lease has run out");
        tx.remove_node(&node.id)?;
    }
    for open in tx.open_tasks()? {
        if open.live && !alive.iter().any(|node| Some(&node.id) == open.node.as_ref()) {
            // Settling one task can cancel its children.
            let mut task = load_task(tx, &open.id)?;
            budget::close_turn(rules, tx, &task)?;
            abandon(rules, tx, &mut task)?;
        }
    }
    Ok(())
}
