//! Hands each outbox entry to the module that its lane belongs to.

use std::sync::Arc;

use async_trait::async_trait;
use hopgate_ledger::OutboxEntry;
use tokio::sync::Semaphore;

use crate::{
    changes::{Changes, publish},
    mirror::{Mirror, inbound, outbound, triggers},
    push,
    runtime::Deliverer,
    store::Store,
    undelivered::Undelivered,
};

const MOST_NOTIFICATIONS: usize = 64;
const MOST_GIT_PUSHES: usize = 4;
const MOST_LOOKS: usize = 4;
/// In each direction.
const MOST_FORGE_ENTRIES: usize = 8;

/// Each kind of lane has slots of its own, so a slow receiver cannot hold up the mirror, and a `/hopgate cancel`
/// never queues behind a backlog of comments.
pub(crate) struct Delivery {
    store: Store,
    changes: Arc<Changes>,
    notifications: Semaphore,
    git_pushes: Semaphore,
    inbound: Semaphore,
    looks: Semaphore,
    outbound: Semaphore,
}

impl Delivery {
    pub(crate) fn new(store: Store, changes: Arc<Changes>) -> Self {
        Self {
            store,
            changes,
            notifications: Semaphore::new(MOST_NOTIFICATIONS),
            git_pushes: Semaphore::new(MOST_GIT_PUSHES),
            inbound: Semaphore::new(MOST_FORGE_ENTRIES),
            looks: Semaphore::new(MOST_LOOKS),
            outbound: Semaphore::new(MOST_FORGE_ENTRIES),
        }
    }
}

#[async_trait]
impl Deliverer for Delivery {
    async fn deliver(&self, entry: &OutboxEntry) -> Result<(), Undelivered> {
        if entry.lane.starts_with(push::LANE) {
            let _slot = self.notifications.acquire().await;
            push::deliver(&self.store, entry).await
        } else if entry.lane.starts_with(publish::LANE) {
            let _slot = self.git_pushes.acquire().await;
            publish::deliver(&self.changes, entry).await
        } else if entry.lane.starts_with(triggers::LANE) {
            inbound::deliver_look(&self.store, entry, &self.looks, &*self.changes).await
        } else if entry.lane.starts_with(inbound::LANE) {
            let _slot = self.inbound.acquire().await;
            inbound::deliver(&Mirror::required(&self.store)?, entry).await
        } else {
            let _slot = self.outbound.acquire().await;
            outbound::deliver(&Mirror::required(&self.store)?, entry).await
        }
    }
}
