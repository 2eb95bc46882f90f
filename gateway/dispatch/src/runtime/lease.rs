//! Takes and renews this node's lease, and takes up the work of nodes that have lost theirs.
//!
//! Invariant: a node that cannot renew ends its turns before the others may take over, and takes a new lease only
//! when nothing of the old one runs. Should it be frozen meanwhile, the ledger refuses its writes.

use std::{sync::Arc, time::Duration};

use hopgate_ledger::{NodeEvent, Tx, WriteKind};
use hopgate_tasks::{
    Result,
    recovery::reap,
    rows::{millis, new_id},
};
use tokio::time::{Instant, sleep, timeout_at};

use super::{notices::Router, scheduler::Scheduler};
use crate::{
    node::Node,
    settings::{Agent, NodeSettings},
    store::Store,
};

const RENEWALS_PER_LEASE: u32 = 5;
const REJOIN_PAUSE: Duration = Duration::from_millis(500);

/// What a node tells the others with each renewal.
#[derive(Clone)]
struct Offer {
    name: String,
    /// The agents that it launches.
    agents: Vec<String>,
    lease: Duration,
}

impl Offer {
    /// The offer of the current settings. The node keeps to it from now on.
    fn make(store: &Store, node: &Node) -> Self {
        let config = store.config();
        let NodeSettings { lease, agents: listed } = &config.node;
        let is_listed = |name: &str| {
            listed.as_ref().is_none_or(|names| names.iter().any(|it| it.eq_ignore_ascii_case(name)))
        };
        let can_launch = |agent: &&Arc<Agent>| {
            !store.shutdown().draining.is_cancelled()
                && (agent.is_workflow || (is_listed(&agent.name) && agent.runner.is_installed()))
        };
        let agents: Vec<_> =
            config.agents.iter().filter(can_launch).map(|agent| agent.name.clone()).collect();
        node.set_agents(agents.clone());
        Self { name: node.name.clone().unwrap_or_default(), agents, lease: *lease }
    }

    fn save(self, tx: &mut Tx) -> Result<()> {
        let (id, expires_at) =
            (tx.node().unwrap_or_default().to_owned(), tx.now().saturating_add(millis(self.lease)));
        Ok(tx.save_node(&hopgate_ledger::Node::new(id, self.name, self.agents, expires_at))?)
    }
}

/// Takes a lease. An earlier one of this data folder is over, as only one process can have the folder.
pub(crate) async fn join(store: &Store, node: &Node) -> Result<()> {
    let (asked, offer, id) = (Instant::now(), Offer::make(store, node), new_id());
    let lease = offer.lease;
    let joined = store.ledger().join(&id, move |tx| -> Result<()> {
        for earlier in tx.nodes()?.iter().filter(|earlier| earlier.name == offer.name) {
            tx.remove_node(&earlier.id)?;
        }
        offer.save(tx)
    });
    joined.await?;
    // A write of its own, as it may need the policy. If it never comes, the new lease runs out and another node reaps.
    store.write(reap).await?;
    node.begin_term();
    node.term().extend(asked, lease);
    Ok(())
}

pub(crate) async fn renew(store: &Store, node: &Node) -> Result<()> {
    let (asked, offer) = (Instant::now(), Offer::make(store, node));
    let lease = offer.lease;
    let renewed = store.write_as(WriteKind::Urgent, move |_, tx| {
        offer.save(tx)?;
        Ok(tx.nodes()?.iter().any(|node| node.expires_at < tx.now()))
    });
    let has_any_run_out = renewed.await?;
    node.term().extend(asked, lease);
    if has_any_run_out {
        // That takes the whole ledger, which no renewal may wait for. The next one tries again.
        let reaped = store.write(reap);
        store.shutdown().spawn(async { drop(reaped.await) });
    }
    Ok(())
}

/// Hands this node's work over at once, and not when its lease runs out.
pub(crate) async fn leave(store: &Store) -> Result<()> {
    let left = store.write(|rules, tx| {
        if let Some(id) = tx.node().map(str::to_owned) {
            tx.remove_node(&id)?;
        }
        reap(rules, tx)
    });
    left.await
}

/// Keeps a lease for as long as the gateway runs.
pub(crate) async fn keep(router: Router, node: Arc<Node>) {
    let ledger = router.store.ledger();
    loop {
        tokio::select! {
            () = ledger.lease_lost() => {}
            () = keep_renewing(&router, &node) => {}
        }
        tracing::error!("this node has lost its lease, and ends its turns");
        ledger.give_up_lease();
        node.term().ended.cancel();
        router.scheduler.until(Scheduler::is_empty).await;
        router.outbox.clear_workers();
        while let Err(error) = join(&router.store, &node).await {
            tracing::debug!(%error, "cannot take a new lease yet");
            sleep(REJOIN_PAUSE).await;
        }
        tracing::info!("this node has a lease again");
        router.handle(NodeEvent::Gap);
    }
}

/// Returns when the lease could not be renewed in time.
async fn keep_renewing(router: &Router, node: &Node) {
    let (store, term) = (&router.store, node.term());
    let mut reloads = store.reloads();
    loop {
        let end = term.safe_until();
        let renewal = async {
            // A reload renews at once, as it may change the lease's length and the agents.
            let _ =
                tokio::time::timeout(store.config().node.lease / RENEWALS_PER_LEASE, reloads.changed()).await;
            renew(store, node).await
        };
        match timeout_at(end, renewal).await {
            _ if Instant::now() >= end => return,
            Ok(Ok(())) => store.shutdown().spawn(router.clone().catch_up()),
            Ok(Err(error)) => tracing::warn!(%error, "cannot renew this node's lease"),
            Err(_) => return,
        }
    }
}
