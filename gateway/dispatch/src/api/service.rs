//! The gateway's own state: readiness, metrics, what nodes share, and the way to stop.

use std::time::Duration;

use hopgate_ledger::Tx;
use hopgate_tasks::{Error, Rules};
use tokio::time::timeout;

use crate::{
    dispatcher::Dispatcher,
    metrics,
    runtime::{Scheduler, lease},
};

/// How long shutdown waits for turns to end, and then for the outbox.
const STOP_GRACE: Duration = Duration::from_secs(10);
const READY_WITHIN: Duration = Duration::from_secs(3);

impl Dispatcher {
    /// The metrics, in the OpenMetrics text format.
    pub async fn metrics(&self) -> Result<String, Error> {
        let read = self.store.read(|tx| Ok((tx.open_tasks()?, tx.failed_outbox_entries(1000)?.len())));
        let (open, undelivered) = read.await?;
        metrics::encode(&open, undelivered, self.scheduler.is_paused())
    }

    /// Whether the ledger takes writes and the gateway is not stopping.
    pub async fn is_ready(&self) -> bool {
        self.check_ready().await.is_ok()
    }

    /// Like [`Self::is_ready`], with the cause if it is not.
    pub async fn check_ready(&self) -> Result<(), Error> {
        if self.store.shutdown().draining.is_cancelled() {
            return Err(Error::Unavailable("the gateway is stopping".into()));
        }
        let probe = |_: &Rules, tx: &mut Tx| Ok(tx.set_setting("probed", &tx.now().to_string())?);
        timeout(READY_WITHIN, self.store.write(probe)).await.map_err(|_| {
            Error::Unavailable(format!(
                "the ledger took no write within {READY_WITHIN:?}; check its disk or server"
            ))
        })?
    }

    /// Whether other nodes may use the ledger too.
    pub fn is_shared(&self) -> bool {
        self.node.is_shared()
    }

    /// Counts a request against a client's rate on all nodes. Returns how long to wait if it is over.
    pub async fn count_request(&self, client: &str, per_minute: u32) -> Result<Option<Duration>, Error> {
        Ok(self.store.ledger().count_request(client, per_minute).await?)
    }

    /// A value that all nodes agree on, such as a signing key. The first node's `proposed` one is kept.
    pub async fn shared_value(&self, name: &str, proposed: String) -> Result<String, Error> {
        let name = format!("shared {name}");
        let agree = || {
            let (name, proposed) = (name.clone(), proposed.clone());
            self.store.write(move |_, tx| match tx.setting(&name)? {
                Some(kept) => Ok(kept),
                None => Ok(tx.set_setting(&name, &proposed).map(|()| proposed)?),
            })
        };
        self.store.retry_at_start(agree).await
    }

    /// Returns when every task has settled, waits for a person, or is queued behind the kill switch.
    pub async fn idle(&self) {
        let busy = |tx: &Tx| {
            let paused = tx.paused()?;
            Ok(tx.open_tasks()?.iter().any(|task| !task.state.is_waiting() && (task.live || !paused)))
        };
        loop {
            let moved = self.scheduler.moved.notified();
            // On a shared ledger the other nodes go on with the rest.
            let done = if self.is_shared() {
                self.scheduler.is_quiet()
            } else {
                !self.store.read(busy).await.unwrap_or(false)
            };
            if done {
                return;
            }
            moved.await;
        }
    }

    /// Admits and launches nothing more, and lets running turns finish for up to `limits.drain_timeout`.
    /// Turns that wait for a person or for a queued task are not waited for.
    pub async fn drain(&self) {
        let limit = self.store.config().rules.limits.drain_timeout;
        self.store.shutdown().drain_for(limit);
        self.scheduler.drain();
        let drained = async {
            // Without this the others would leave this node its threads for a while longer.
            if self.node.is_shared() {
                let _ = lease::renew(&self.store, &self.node).await;
            }
            // A turn whose wait has just ended needs a moment to take a slot again.
            loop {
                self.scheduler.until(Scheduler::is_quiet).await;
                if self.scheduler.is_empty() {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(300)).await;
                if self.scheduler.is_quiet() {
                    return;
                }
            }
        };
        let _ = timeout(limit, drained).await;
    }

    /// Ends running turns as `interrupted`, gives the outbox a moment, and closes the ledger.
    /// Queued tasks and undelivered outbox entries wait for the next start.
    pub async fn shutdown(&self) {
        let shutdown = self.store.shutdown();
        shutdown.draining.cancel();
        shutdown.stopping.cancel();
        self.scheduler.cancel_all();
        shutdown.turns.close();
        if timeout(STOP_GRACE, shutdown.turns.wait()).await.is_err() {
            tracing::warn!("some turns did not end in time; the next start records them as interrupted");
        }
        if timeout(shutdown.time_left(STOP_GRACE), self.outbox.drain()).await.is_err() {
            tracing::warn!("the outbox is not empty; the next start delivers the rest");
        }
        shutdown.stopped.cancel();
        if self.node.is_shared()
            && !matches!(timeout(STOP_GRACE, lease::leave(&self.store)).await, Ok(Ok(())))
        {
            tracing::warn!("this node could not give its lease back, so it runs out by itself");
        }
        self.store.ledger().close().await;
    }
}
