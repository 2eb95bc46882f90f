//! Hands each outbox entry to the module that its lane belongs to.

use crate::sync::lock;
use hopgate_forge_mirror::ForgeName;
use hopgate_tasks::rows::load_thread;
use std::sync::Arc;
use std::{collections::HashMap, sync::Mutex};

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
    forges: Mutex<HashMap<ForgeName, Arc<Slots>>>,
}

/// Those of one forge, so that one which hangs holds up no other.
struct Slots {
    git_pushes: Semaphore,
    inbound: Semaphore,
    looks: Semaphore,
    outbound: Semaphore,
}

impl Delivery {
    pub(crate) fn new(store: Store, changes: Arc<Changes>) -> Self {
        Self { store, changes, notifications: Semaphore::new(MOST_NOTIFICATIONS), forges: Mutex::default() }
    }

    fn slots(&self, forge: &ForgeName) -> Arc<Slots> {
        let new = || Slots {
            git_pushes: Semaphore::new(MOST_GIT_PUSHES),
            inbound: Semaphore::new(MOST_FORGE_ENTRIES),
            looks: Semaphore::new(MOST_LOOKS),
            outbound: Semaphore::new(MOST_FORGE_ENTRIES),
        };
        Arc::clone(lock(&self.forges).entry(forge.clone()).or_insert_with(|| Arc::new(new())))
    }

    /// After its kind, a lane names a place on a forge or else a thread.
    async fn forge_of(&self, lane: &str) -> Result<ForgeName, Undelivered> {
        let (_, name) = lane.split_once(':').unwrap_or_default();
        if lane.starts_with(triggers::LANE) || lane.starts_with(inbound::LANE) {
            return Ok(ForgeName::split(name).0);
        }
        let id = name.to_owned();
        let thread = self.store.read(move |tx| load_thread(tx, &id)).await?;
        Ok(thread.on_forge().unwrap_or(&self.store.config().rules.home_forge).clone())
    }
}

#[async_trait]
impl Deliverer for Delivery {
    async fn deliver(&self, entry: &OutboxEntry) -> Result<(), Undelivered> {
        if entry.lane.starts_with(push::LANE) {
            let _slot = self.notifications.acquire().await;
            return push::deliver(&self.store, entry).await;
        }
        let forge = self.forge_of(&entry.lane).await?;
        let slots = self.slots(&forge);
        if entry.lane.starts_with(publish::LANE) {
            let _slot = slots.git_pushes.acquire().await;
            publish::deliver(&self.changes, entry).await
        } else if entry.lane.starts_with(triggers::LANE) {
            inbound::deliver_look(&self.store, entry, &slots.looks, &*self.changes).await
        } else if entry.lane.starts_with(inbound::LANE) {
            let _slot = slots.inbound.acquire().await;
            inbound::deliver(&Mirror::required(&self.store, &forge)?, entry).await
        } else {
            let _slot = slots.outbound.acquire().await;
            outbound::deliver(&Mirror::required(&self.store, &forge)?, entry).await
        }
    }
}
