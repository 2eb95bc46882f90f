//! Runs each set-up once, however many ask for it at the same time, and only a few set-ups at once.
//!
//! A set-up is canceled when the last one that waits for it has gone.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use hopgate_launchers::Failure;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{log::Log, snapshots::Hold};
use crate::{shutdown::Shutdown, sync::lock};

const MOST_AT_ONCE: usize = 4;

pub(super) type Outcome = Result<Arc<Hold>, Failure>;

pub(super) struct RunningBuilds {
    by_key: Mutex<HashMap<String, Weak<Build>>>,
    slots: Arc<Semaphore>,
}

pub(super) struct Build {
    pub(super) log: Log,
    pub(super) outcome: watch::Receiver<Option<Outcome>>,
    _cancel: DropGuard,
}

impl RunningBuilds {
    pub(super) fn new() -> Self {
        Self { by_key: Mutex::default(), slots: Arc::new(Semaphore::new(MOST_AT_ONCE)) }
    }

    /// The running build of this key. If there is none, `work` becomes it and starts when a slot is free.
    pub(super) fn join<F: Future<Output = Outcome> + Send>(
        &self,
        key: String,
        shutdown: &Shutdown,
        work: impl FnOnce(Log, CancellationToken) -> F + Send + 'static,
    ) -> Arc<Build> {
        let mut builds = lock(&self.by_key);
        builds.retain(|_, build| build.strong_count() > 0);
        let is_running = |build: &Arc<Build>| build.outcome.borrow().is_none();
        if let Some(build) = builds.get(&key).and_then(Weak::upgrade).filter(is_running) {
            return build;
        }
        let (log, cancel, (sender, outcome)) =
            (Log::default(), CancellationToken::new(), watch::channel(None));
        let build = Arc::new(Build { log: log.clone(), outcome, _cancel: cancel.clone().drop_guard() });
        builds.insert(key, Arc::downgrade(&build));
        let slots = Arc::clone(&self.slots);
        shutdown.spawn(async move {
            if slots.available_permits() == 0 {
                log.write(&format!("Waiting for one of {MOST_AT_ONCE} other set-ups to end.\n"));
            }
            let Some(_slot) = cancel.run_until_cancelled(slots.acquire()).await else { return };
            sender.send_replace(Some(work(log, cancel).await));
        });
        build
    }
}
