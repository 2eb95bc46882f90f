//! The ledger with retries, and the current settings, whose rules each write is given.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use backon::{ExponentialBuilder, Retryable};
use hopgate_ledger::{Ledger, Task, Tx, WriteKind};
use hopgate_tasks::{
    Error, Result, Rules,
    traces::{self, Span},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{config::Config, shutdown::Shutdown};

/// With jitter, each pause is up to twice as long.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(1))
    .with_jitter();
/// About a minute.
const START_RETRIES: usize = 40;

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Store(Arc<Shared>);

struct Shared {
    ledger: Ledger,
    config: ArcSwap<Config>,
    reloads: watch::Sender<()>,
    shutdown: Arc<Shutdown>,
}

impl Store {
    pub(crate) fn new(ledger: Ledger, config: Config, shutdown: Arc<Shutdown>) -> Self {
        let (config, reloads) = (ArcSwap::from_pointee(config), watch::Sender::new(()));
        Self(Arc::new(Shared { ledger, config, reloads, shutdown }))
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    pub(crate) fn shutdown(&self) -> &Shutdown {
        &self.0.shutdown
    }

    /// The settings as they are now. Ask again for each piece of work, so that a reload takes effect.
    pub(crate) fn config(&self) -> Arc<Config> {
        self.0.config.load_full()
    }

    pub(crate) fn replace_config(&self, config: Config) {
        self.0.config.store(Arc::new(config));
        self.0.reloads.send_replace(());
    }

    /// Changes with each reload from now on.
    pub(crate) fn reloads(&self) -> watch::Receiver<()> {
        self.0.reloads.subscribe()
    }

    /// Begins a span in a task's trace.
    pub(crate) fn span(&self, task: &Task, name: &str) -> Span {
        traces::span(&self.0.config.load().rules, task, name)
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        self.0.config.load().rules.masker.mask(text)
    }

    /// One transaction, queued at this call and on disk when the future resolves.
    ///
    /// `work` may be rolled back and run again, so any effect outside the ledger belongs in [`Tx::after_commit`].
    pub(crate) fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        F: FnOnce(&Rules, &mut Tx) -> Result<T> + Clone + Send + 'static,
        T: Send + 'static,
    {
        self.write_as(WriteKind::Normal, work)
    }

    pub(crate) fn write_as<T, F>(
        &self,
        kind: WriteKind,
        work: F,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        F: FnOnce(&Rules, &mut Tx) -> Result<T> + Clone + Send + 'static,
        T: Send + 'static,
    {
        let store = self.clone();
        self.0.ledger.write_concurrently(kind, move |tx| work(&store.0.config.load().rules, tx))
    }

    /// A write that no caller could repeat, so it is tried until a full disk or an absent database is back.
    pub(crate) async fn write_retrying<T, F>(&self, work: F) -> Result<T>
    where
        F: Fn(&Rules, &mut Tx) -> Result<T> + Send + Sync + 'static,
        T: Send + 'static,
    {
        self.write_retrying_as(WriteKind::Normal, work).await
    }

    /// Like [`Store::write_retrying`], for a caller that a cancel may drop. Writes do not keep their order, so this
    /// one could else come after the write that ends the caller's work.
    ///
    /// `lock` reads a row whose lock that write needs too. With it in hand, `work` is done only if the caller is there.
    pub(crate) async fn write_unless_dropped<L, T: Send + 'static>(
        &self,
        lock: impl Fn(&mut Tx) -> Result<L> + Send + Sync + 'static,
        work: impl Fn(&Rules, &mut Tx, L) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let dropped = CancellationToken::new();
        let _guard = dropped.clone().drop_guard();
        let written = self.write_retrying(move |rules, tx| {
            let locked = lock(tx)?;
            if dropped.is_cancelled() {
                return Err(Error::WrongState("the write's caller has gone".into()));
            }
            work(rules, tx, locked)
        });
        written.await
    }

    pub(crate) async fn write_retrying_as<T, F>(&self, kind: WriteKind, work: F) -> Result<T>
    where
        F: Fn(&Rules, &mut Tx) -> Result<T> + Send + Sync + 'static,
        T: Send + 'static,
    {
        let work = Arc::new(work);
        let attempt = || {
            let work = Arc::clone(&work);
            self.write_as(kind.clone(), move |rules, tx| work(rules, tx))
        };
        self.retry(attempt).await
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.ledger.read(work).await
    }

    /// A read that a running task depends on, so it is tried until the database is back.
    pub(crate) async fn read_retrying<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T> + Clone + Send + Sync + 'static,
    ) -> Result<T> {
        self.retry(|| self.read(work.clone())).await
    }

    /// A statement that can never succeed has another error than [`hopgate_ledger::Error::Database`].
    async fn retry<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut() -> F) -> Result<T> {
        let may_pass = |error: &Error| {
            matches!(error, Error::Ledger(hopgate_ledger::Error::Database(_)))
                && !self.0.shutdown.stopping.is_cancelled()
        };
        let log = |error: &Error, _| tracing::error!(%error, "a task waits for the ledger");
        attempt.retry(BACKOFF.without_max_times()).when(may_pass).notify(log).await
    }

    /// Retries a step of the start. A busy node can lose its first lease meanwhile, and takes the next by itself.
    pub(crate) async fn retry_at_start<T, F: Future<Output = Result<T>>>(
        &self,
        step: impl FnMut() -> F,
    ) -> Result<T> {
        use hopgate_ledger::Error::{Database, NoLease};
        let may_pass = |error: &Error| {
            self.0.ledger.is_shared() && matches!(error, Error::Ledger(NoLease | Database(_)))
        };
        let log = |error: &Error, _| tracing::warn!(%error, "the start waits for the ledger");
        step.retry(BACKOFF.with_max_times(START_RETRIES)).when(may_pass).notify(log).await
    }
}
