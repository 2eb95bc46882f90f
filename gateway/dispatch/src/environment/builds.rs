//! Runs each set-up once, however many ask for it at the same time, and passes its output to all of them.
//!
//! A set-up ends when the last one that waits for it has gone.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use hopgate_launchers::{Failure, FailureKind};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{blocking, plan::Plan, setup, store::Hold};
use crate::core::{Core, lock};

const MOST_AT_ONCE: usize = 4;
/// How much of the log's end is kept.
const KEPT_LOG: usize = 4000;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

type Outcome = Result<Arc<Hold>, Failure>;

pub(super) struct Builds {
    by_key: Mutex<HashMap<String, Weak<Build>>>,
    places: Semaphore,
}

impl Default for Builds {
    fn default() -> Self {
        Self { by_key: Mutex::default(), places: Semaphore::new(MOST_AT_ONCE) }
    }
}

struct Build {
    log: Log,
    outcome: watch::Receiver<Option<Outcome>>,
    _cancel: DropGuard,
}

/// The end of a set-up's output, with secrets masked.
#[derive(Clone, Default)]
pub(super) struct Log(watch::Sender<Tail>);

#[derive(Default)]
struct Tail {
    text: String,
    /// How many bytes came before it.
    dropped: usize,
}

impl Log {
    pub(super) fn write(&self, text: &str) {
        self.0.send_modify(|tail| {
            tail.text.push_str(text);
            let excess = tail.text.ceil_char_boundary(tail.text.len().saturating_sub(KEPT_LOG));
            tail.text.drain(..excess);
            tail.dropped += excess;
        });
    }

    /// What is kept of all that came after `seen` bytes, and moves `seen` to the end.
    pub(super) fn read(&self, seen: &mut usize) -> String {
        let Tail { text, dropped } = &*self.0.borrow();
        let gap = if *seen < *dropped { "…" } else { "" };
        let new = text.get(seen.saturating_sub(*dropped)..).unwrap_or_default();
        *seen = dropped + text.len();
        format!("{gap}{new}").trim().to_owned()
    }
}

/// The plan's snapshot, which is built if there is none. `progress` gets what set-up prints meanwhile.
pub(super) async fn obtain<F: Future<Output = ()>>(
    core: &Arc<Core>,
    plan: Plan,
    progress: impl Fn(String) -> F,
) -> Outcome {
    if let Some(hold) = plan.earlier {
        return Ok(hold);
    }
    if let Some(hold) = take(core, &plan.key).await {
        return Ok(hold);
    }
    let build = join(core, plan);
    let (mut outcome, mut written, mut seen) = (build.outcome.clone(), build.log.0.subscribe(), 0);
    let mut ended = false;
    loop {
        written.mark_unchanged();
        let news = build.log.read(&mut seen);
        if !news.is_empty() {
            progress(news).await;
        }
        if ended {
            return outcome.borrow().clone().unwrap_or_else(|| Err(stopped()));
        }
        let more = async {
            tokio::time::sleep(PROGRESS_EVERY).await;
            written.changed().await
        };
        ended = tokio::select! {
            _ = outcome.changed() => true,
            _ = more => false,
        };
    }
}

pub(super) async fn take(core: &Arc<Core>, key: &str) -> Option<Arc<Hold>> {
    let (core, key) = (Arc::clone(core), key.to_owned());
    blocking(move || Ok(core.environments.store.take(&key))).await.ok().flatten().map(Arc::new)
}

pub(super) fn stopped() -> Failure {
    Failure::new(FailureKind::Environment, "Set-up was stopped", "Try again.")
}

fn join(core: &Arc<Core>, plan: Plan) -> Arc<Build> {
    let mut builds = lock(&core.environments.builds.by_key);
    builds.retain(|_, build| build.strong_count() > 0);
    let is_running = |build: &Arc<Build>| build.outcome.borrow().is_none();
    if let Some(build) = builds.get(&plan.key).and_then(Weak::upgrade).filter(is_running) {
        return build;
    }
    let (log, cancel, (sender, outcome)) = (Log::default(), CancellationToken::new(), watch::channel(None));
    let build = Arc::new(Build { log: log.clone(), outcome, _cancel: cancel.clone().drop_guard() });
    builds.insert(plan.key.clone(), Arc::downgrade(&build));
    let own = Arc::clone(core);
    core.spawn(async move {
        let places = &own.environments.builds.places;
        if places.available_permits() == 0 {
            log.write(&format!("Waiting for one of {MOST_AT_ONCE} other set-ups to end.\n"));
        }
        let Some(_place) = cancel.run_until_cancelled(places.acquire()).await else { return };
        // Another build of this key may have ended since the caller looked.
        let outcome = match take(&own, &plan.key).await {
            Some(hold) => Ok(hold),
            None => setup::build(&own, &plan, &log, &cancel).await,
        };
        sender.send_replace(Some(outcome));
    });
    build
}
