//! Finds the agents that no node of a shared ledger launches, so that a review loop does not wait for them for ever.

use std::convert::Infallible;

use hopgate_ledger::{Outcome, Tx};
use hopgate_tasks::{Result, lifecycle, rows::load_task};
use tokio::time::{Instant, sleep};

use super::record::Step;
use crate::store::Store;

/// Why no node would take a task for this agent, and the remedy.
pub(super) fn problem(tx: &Tx, agent: &str) -> Result<Option<String>> {
    let nodes = tx.nodes()?;
    let mut launched = nodes.iter().filter(|node| node.expires_at >= tx.now()).flat_map(|node| &node.agents);
    Ok((!launched.any(|name| name.eq_ignore_ascii_case(agent)))
        .then(|| format!("No node can run `{agent}`. Install its CLI on one whose `node.agents` allows it.")))
}

/// Fails a step that no node could take for longer than a node needs to drain and start again.
pub(super) async fn fail_in_time(store: &Store, step: &Step) -> Infallible {
    let mut since = None;
    loop {
        let config = store.config();
        let longest_wait = config.rules.limits.drain_timeout.saturating_add(config.node.lease * 2);
        sleep(config.node.lease / 2).await;
        let id = step.task.clone();
        let found = store.read(move |tx| {
            let task = load_task(tx, &id)?;
            if lifecycle::is_queued(&task) { problem(tx, &task.worker) } else { Ok(None) }
        });
        // A node that drains offers nothing, and its next start takes the loop up again.
        let Some(note) = found.await.ok().flatten().filter(|_| !store.shutdown().draining.is_cancelled())
        else {
            since = None;
            continue;
        };
        if since.get_or_insert_with(Instant::now).elapsed() >= longest_wait {
            let id = step.task.clone();
            let failed = store.write(move |rules, tx| match load_task(tx, &id)? {
                mut task if lifecycle::is_queued(&task) => {
                    lifecycle::settle(rules, tx, &mut task, Outcome::Error, note)
                }
                _ => Ok(()),
            });
            // The next look tries again.
            let _ = failed.await;
        }
    }
}
