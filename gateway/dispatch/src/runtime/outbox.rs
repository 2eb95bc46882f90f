//! Delivers the outbox: one worker for each lane, so each is in order and holds up no other.
//!
//! An entry is removed only after it has arrived, so a [`Deliverer`] must tolerate a repeat.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, Weak},
    time::Duration,
};

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use hopgate_ledger::{OutboxEntry, Tx};
use hopgate_tasks::{Result, text};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{node::Node, store::Store, sync::lock, undelivered::Undelivered};

/// Jitter makes each pause up to twice as long, so the longest is [`LONGEST_PAUSE`].
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(350))
    .with_max_delay(Duration::from_secs(15))
    .with_max_times(16)
    .with_jitter();
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LEDGER_PAUSE: Duration = Duration::from_secs(2);
/// How often a wait for a lane looks whether another node has delivered it.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[async_trait]
pub(crate) trait Deliverer: Send + Sync {
    async fn deliver(&self, entry: &OutboxEntry) -> Result<(), Undelivered>;
}

pub(crate) struct Outbox {
    store: Store,
    node: Arc<Node>,
    deliverer: OnceLock<Weak<dyn Deliverer>>,
    /// The lanes that have a worker, and whether an entry came since it last read the lane.
    workers: Mutex<HashMap<String, bool>>,
    moved: Notify,
    hurried: Notify,
}

impl Outbox {
    pub(crate) fn new(store: Store, node: Arc<Node>) -> Self {
        let (moved, hurried) = (Notify::new(), Notify::new());
        Self { store, node, deliverer: OnceLock::new(), workers: Mutex::default(), moved, hurried }
    }

    /// Nothing is delivered before this call.
    pub(crate) fn start(&self, deliverer: Weak<dyn Deliverer>) {
        self.deliverer.get_or_init(|| deliverer);
    }

    /// Clears the workers after the lease is lost.
    pub(crate) fn clear_workers(&self) {
        lock(&self.workers).clear();
    }

    /// Ends each worker's pause after a failure.
    pub(crate) fn hurry(&self) {
        self.hurried.notify_waiters();
    }

    /// Starts a worker for a lane that has none.
    pub(crate) fn wake(self: &Arc<Self>, lane: String) {
        let term = self.node.term();
        if let Some(deliverer) = self.deliverer.get().and_then(Weak::upgrade)
            && !term.ended.is_cancelled()
            && lock(&self.workers).insert(lane.clone(), true).is_none()
        {
            self.store.shutdown().spawn(term.within(Arc::clone(self).work(deliverer, lane)));
        }
    }

    /// Returns when every entry has arrived or waits behind one that has failed.
    pub(crate) async fn drain(&self) {
        self.until_tried(None).await;
    }

    /// Like [`Outbox::drain`] for one lane, but gives up after a while.
    pub(crate) async fn tried(&self, lane: &str) {
        let _ = timeout(LONGEST_PAUSE, self.until_tried(Some(lane))).await;
    }

    async fn until_tried(&self, lane: Option<&str>) {
        loop {
            let (moved, lane) = (self.moved.notified(), lane.map(str::to_owned));
            let untried = move |tx: &Tx| {
                let lanes = lane.map_or_else(|| tx.busy_lanes(), |lane| Ok(vec![lane]))?;
                let firsts =
                    lanes.iter().map(|lane| tx.next_outbox_entry(lane)).collect::<Result<Vec<_>, _>>()?;
                Ok(firsts.iter().flatten().any(|entry| entry.attempts == 0))
            };
            if !self.store.read(untried).await.unwrap_or(false) {
                return;
            }
            let _ = timeout(POLL_INTERVAL, moved).await;
        }
    }

    async fn work(self: Arc<Self>, deliverer: Arc<dyn Deliverer>, lane: String) {
        loop {
            lock(&self.workers).insert(lane.clone(), false);
            let step = self.deliver_next(&*deliverer, &lane).await;
            self.moved.notify_waiters();
            match step {
                Ok(Some(pause)) if pause.is_zero() => {}
                Ok(Some(pause)) => drop(timeout(pause, self.hurried.notified()).await),
                Ok(None) => {
                    let mut workers = lock(&self.workers);
                    if workers.get(&lane) != Some(&true) {
                        workers.remove(&lane);
                        return;
                    }
                }
                Err(error) => {
                    tracing::error!(%error, lane, "cannot read or update the outbox");
                    sleep(LEDGER_PAUSE).await;
                }
            }
        }
    }

    /// Returns how long to pause before the next try, or `None` if the lane is empty or another node's.
    async fn deliver_next(&self, deliverer: &dyn Deliverer, lane: &str) -> Result<Option<Duration>> {
        let Some(entry) = self.take_next(lane.to_owned()).await? else { return Ok(None) };
        let id = entry.id;
        let Err(failure) = deliverer.deliver(&entry).await else {
            self.store.write(move |_, tx| Ok(tx.delivered(id)?)).await?;
            return Ok(Some(Duration::ZERO));
        };
        let error = text::line(&self.store.mask(&failure.to_string()), 500);
        let backoff = BACKOFF.build().nth(entry.attempts as usize).unwrap_or(LONGEST_PAUSE);
        let pause = match failure {
            Undelivered::Later(_) => backoff,
            Undelivered::After(_, asked) => asked.clamp(backoff, Duration::from_hours(1)),
            Undelivered::Never(_) => Duration::ZERO,
        };
        tracing::warn!(lane, error, given_up = pause.is_zero(), "a delivery failed");
        self.store.write(move |_, tx| Ok(tx.delivery_failed(id, &error, pause.is_zero())?)).await?;
        Ok(Some(pause))
    }

    /// On a shared ledger one node holds a lane until it is empty, so an entry that another node adds is not missed.
    async fn take_next(&self, lane: String) -> Result<Option<OutboxEntry>> {
        if !self.node.is_shared() {
            return self.store.read(move |tx| Ok(tx.next_outbox_entry(&lane)?)).await;
        }
        let taken = self.store.write(move |_, tx| match tx.next_outbox_entry(&lane)? {
            Some(entry) => Ok(tx.hold(&lane)?.then_some(entry)),
            None => Ok(tx.release(&lane).map(|()| None)?),
        });
        taken.await
    }
}
