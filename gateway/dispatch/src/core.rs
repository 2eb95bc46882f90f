//! The state that all of dispatch shares.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use hopgate_launchers::Registry;
use hopgate_ledger::{Ledger, Tx};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Agent, Error, Limits, Policy, Pusher, Task, Thread, error::Result, forge::Forge, mask::Masker,
    outbox::Couriers, scheduler::Scheduler, streams::Streams, turn::Exhausted,
};

pub(crate) struct Core {
    pub(crate) data_dir: PathBuf,
    pub(crate) limits: Limits,
    /// A reload replaces these. A turn keeps the agent that it began with.
    pub(crate) agents: Mutex<Arc<[Arc<Agent>]>>,
    /// A reload replaces these too.
    pub(crate) repos: Mutex<Arc<[crate::RepoSettings]>>,
    pub(crate) registries: Mutex<Vec<Registry>>,
    pub(crate) environments: crate::environment::Environments,
    pub(crate) node: crate::node::Node,
    pub(crate) changes: crate::changes::Changes,
    pub(crate) ledger: Ledger,
    pub(crate) masker: Masker,
    pub(crate) policy: Policy,
    pub(crate) forge: Option<Forge>,
    pub(crate) memory: crate::memory::Memory,
    pub(crate) sandbox_off: bool,
    pub(crate) pusher: Option<Arc<dyn Pusher>>,
    pub(crate) approval_notifier: Vec<String>,
    pub(crate) scheduler: Scheduler,
    pub(crate) streams: Streams,
    pub(crate) couriers: Couriers,
    pub(crate) exhausted: Exhausted,
    /// Wakes the timer that expires approvals.
    pub(crate) new_approval: tokio::sync::Notify,
    /// Set first at shutdown: nothing more is admitted or launched.
    pub(crate) draining: CancellationToken,
    /// Set when the drain is over: turns end.
    pub(crate) stopping: CancellationToken,
    /// Set last at shutdown: streams and background work end.
    pub(crate) stopped: CancellationToken,
    /// The turns that shutdown waits for.
    pub(crate) turns: TaskTracker,
}

impl Core {
    pub(crate) fn agents(&self) -> Arc<[Arc<Agent>]> {
        Arc::clone(&lock(&self.agents))
    }

    pub(crate) fn repos(&self) -> Arc<[crate::RepoSettings]> {
        Arc::clone(&lock(&self.repos))
    }

    /// The registries of this repository's set-up, turns and checks.
    pub(crate) fn registries(&self, repo: Option<&str>) -> Vec<Registry> {
        let is_listed = |pattern: &String| crate::rights::matches(pattern, repo.unwrap_or_default());
        let mut registries = lock(&self.registries).clone();
        registries.retain(|registry| registry.repos.as_ref().is_none_or(|repos| repos.iter().any(is_listed)));
        registries
    }

    pub(crate) fn agent(&self, name: &str) -> Result<Arc<Agent>> {
        let found = lock(&self.agents).iter().find(|agent| agent.name.eq_ignore_ascii_case(name)).cloned();
        found.ok_or_else(|| Error::UnknownAgent(crate::text::line(name, 80)))
    }

    /// One transaction, queued at this call and on disk when the future resolves.
    pub(crate) fn write<T, F>(self: &Arc<Self>, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        F: FnOnce(&Core, &mut Tx) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        let core = Arc::clone(self);
        self.ledger.write(move |tx| work(&core, tx))
    }

    /// A write that no caller could repeat, so it outwaits a failing disk.
    pub(crate) async fn persist<T, F>(self: &Arc<Self>, work: F) -> Result<T>
    where
        F: Fn(&Core, &mut Tx) -> Result<T> + Send + Sync + 'static,
        T: Send + 'static,
    {
        let work = Arc::new(work);
        let attempt = || {
            let work = Arc::clone(&work);
            self.write(move |core, tx| work(core, tx))
        };
        self.outwait(attempt).await
    }

    /// A read that a running task depends on, so it outwaits a database that is away.
    pub(crate) async fn consult<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T> + Clone + Send + Sync + 'static,
    ) -> Result<T> {
        self.outwait(|| self.read(work.clone())).await
    }

    async fn outwait<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        loop {
            match attempt().await {
                Err(Error::Ledger(error @ hopgate_ledger::Error::Database(_)))
                    if !self.stopping.is_cancelled() =>
                {
                    tracing::error!(%error, "a task waits for the ledger");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                result => return result,
            }
        }
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ledger.read(work).await
    }

    /// Runs background work until shutdown.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }
}

pub(crate) fn load_task(tx: &Tx, id: &str) -> Result<Task> {
    tx.task(id)?.ok_or_else(|| not_found("task", id))
}

pub(crate) fn load_thread(tx: &Tx, id: &str) -> Result<Thread> {
    tx.thread(id)?.ok_or_else(|| not_found("thread", id))
}

pub(crate) fn not_found(what: &str, id: &str) -> Error {
    Error::NotFound(format!("{what} `{}`", crate::text::line(id, 80)))
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

pub(crate) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// Locks state that stays sound even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
