//! Takes and renews this node's lease, and takes up the work of nodes that have lost theirs.
//!
//! Invariant: a node that cannot renew ends its turns before the others may take over, and takes a new lease only
//! when nothing of the old one runs. Should it be frozen meanwhile, the ledger refuses its writes.

use std::{collections::HashSet, sync::Arc, time::Duration};

use hopgate_ledger::{News, Node, Tx};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Term, offered};
use crate::{
    core::{Core, load_task, lock, millis, new_id},
    error::Result,
    lifecycle, outbox, scheduler,
};

const RENEWALS_PER_LEASE: u32 = 5;
const REJOIN_PAUSE: Duration = Duration::from_millis(500);

/// Takes a lease. An earlier one of this data folder is over, as only one process can have the folder.
pub(crate) async fn join(core: &Arc<Core>) -> Result<()> {
    let (asked, shared, agents) = (Instant::now(), Arc::clone(core), offered(core));
    lock(&core.node.agents).clone_from(&agents);
    let id = new_id();
    let joined = core.ledger.join(&id, move |tx| -> Result<()> {
        for earlier in tx.nodes()?.iter().filter(|node| Some(&node.name) == shared.node.name.as_ref()) {
            tx.remove_node(&earlier.id)?;
        }
        save(&shared, tx, agents)?;
        reap(&shared, tx)
    });
    joined.await?;
    *lock(&core.node.term) = Term::default();
    extend(core, asked);
    Ok(())
}

pub(crate) async fn renew(core: &Arc<Core>) -> Result<()> {
    let (asked, agents) = (Instant::now(), offered(core));
    lock(&core.node.agents).clone_from(&agents);
    let renewed = core.write(move |core, tx| {
        save(core, tx, agents)?;
        if tx.nodes()?.iter().any(|node| node.expires_at < tx.now()) { reap(core, tx) } else { Ok(()) }
    });
    renewed.await.map(|()| extend(core, asked))
}

/// Hands this node's holds over at once, and not when its lease runs out.
pub(crate) async fn leave(core: &Arc<Core>) -> Result<()> {
    core.write(|core, tx| {
        tx.node()
            .map(str::to_owned)
            .map_or(Ok(()), |id| tx.remove_node(&id))
            .map_err(Into::into)
            .and_then(|()| reap(core, tx))
    })
    .await
}

fn save(core: &Core, tx: &mut Tx, agents: Vec<String>) -> Result<()> {
    let mut node = Node::default();
    (node.id, node.name) = (tx.node().unwrap_or_default().into(), core.node.name.clone().unwrap_or_default());
    (node.agents, node.expires_at) = (agents, tx.now().saturating_add(millis(core.node.settings.lease)));
    Ok(tx.save_node(&node)?)
}

fn extend(core: &Core, asked: Instant) {
    let term = core.node.term();
    let mut safe_until = lock(&term.safe_until);
    // A term that has run out stays so, as its deliveries have stopped.
    if safe_until.is_none_or(|end| Instant::now() < end) {
        *safe_until = Some(asked + core.node.settings.lease.mul_f32(0.9));
    }
}

/// Ends the leases that have run out, and deals with every task whose node is gone. No turn runs again.
pub(crate) fn reap(core: &Core, tx: &mut Tx) -> Result<()> {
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
            crate::budget::close_turn(core, tx, &task)?;
            lifecycle::abandon(core, tx, &mut task)?;
        }
    }
    Ok(())
}

/// Keeps a lease for as long as the gateway runs.
pub(crate) async fn keep(core: Arc<Core>) {
    loop {
        tokio::select! {
            () = core.ledger.lease_lost() => {}
            () = keep_renewing(&core) => {}
        }
        tracing::error!("this node has lost its lease, and ends its turns");
        core.ledger.give_up_lease();
        core.node.term().ended.cancel();
        core.scheduler.until(|scheduler| scheduler.is_empty()).await;
        core.couriers.forget();
        while let Err(error) = join(&core).await {
            tracing::debug!(%error, "cannot take a new lease yet");
            sleep(REJOIN_PAUSE).await;
        }
        tracing::info!("this node has a lease again");
        follow_news(&core, News::Gap);
    }
}

/// Returns when the lease could not be renewed in time.
async fn keep_renewing(core: &Arc<Core>) {
    let term = core.node.term();
    loop {
        let end = lock(&term.safe_until).unwrap_or_else(Instant::now);
        let beat = async {
            sleep(core.node.settings.lease / RENEWALS_PER_LEASE).await;
            renew(core).await
        };
        match timeout_at(end, beat).await {
            _ if Instant::now() >= end => return,
            Ok(Ok(())) => core.spawn(catch_up(Arc::clone(core))),
            Ok(Err(error)) => tracing::warn!(%error, "cannot renew this node's lease"),
            Err(_) => return,
        }
    }
}

/// Acts on what another node has done.
pub(crate) fn follow_news(core: &Arc<Core>, news: News) {
    let shared = Arc::clone(core);
    match news {
        News::Events(task) => core.streams.look(&task),
        News::Queued(id) => core.spawn(async move {
            // Mostly the node that admitted it has launched it by now.
            if let Ok(task) = shared.read(move |tx| load_task(tx, &id)).await
                && lifecycle::is_queued(&task)
            {
                scheduler::add(&shared, &task);
                scheduler::launch_ready(&shared);
            }
        }),
        News::Cancel(task) => core.scheduler.cancel(&task),
        News::Paused(paused) => core.scheduler.set_paused(paused),
        News::Approval => core.new_approval.notify_one(),
        News::Freed => core.scheduler.unblock(),
        _ => {
            core.streams.look_all();
            core.new_approval.notify_one();
            core.spawn(catch_up(shared));
        }
    }
}

/// Finds what no notice brings: work that waited for a node, or whose notice was lost.
async fn catch_up(core: Arc<Core>) {
    let Ok((paused, open, lanes)) =
        core.read(|tx| Ok((tx.paused()?, tx.open_tasks()?, tx.unheld_lanes()?))).await
    else {
        return;
    };
    core.scheduler.set_paused(paused);
    let mut busy: HashSet<_> =
        open.iter().filter(|task| task.live).map(|task| (&task.thread, task.seat())).collect();
    for task in &open {
        if task.canceling {
            core.scheduler.cancel(&task.id);
        } else if lifecycle::is_queued(task) && busy.insert((&task.thread, task.seat())) {
            scheduler::add(&core, task);
        }
    }
    lanes.into_iter().for_each(|lane| outbox::wake(&core, lane));
    scheduler::launch_ready(&core);
}
