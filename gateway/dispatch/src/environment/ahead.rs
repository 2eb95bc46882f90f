//! Prepares a repository's next snapshot when its default branch has moved, before a task asks for it.
//!
//! A push's webhook says so at once. Without one, the repositories that have a snapshot here are polled.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use hopgate_launchers::Failure;
use tokio::sync::Notify;

use super::{
    Source, blocking, builds, images,
    plan::{Plan, Project},
};
use crate::{
    core::{Core, lock},
    request::is_local,
};

const MOST_AT_ONCE: usize = 2;

/// The repositories that were pushed to and are not looked at yet. A burst of pushes is one entry.
#[derive(Default)]
pub(super) struct Pushes {
    repos: Mutex<BTreeSet<String>>,
    arrived: Notify,
}

/// Notes a push to the default branch of a repository, by the name that the ledger knows.
pub(crate) fn pushed(core: &Core, repo: String) {
    let pushes = &core.environments.pushes;
    lock(&pushes.repos).insert(repo);
    pushes.arrived.notify_one();
}

/// Follows the forge until shutdown.
pub(crate) async fn keep_ready(core: Arc<Core>) {
    let Some(forge) = &core.forge else { return };
    let pushes = &core.environments.pushes;
    loop {
        let interval = Some(forge.poll_interval()).filter(|it| !it.is_zero()).unwrap_or(Duration::MAX);
        let is_poll = tokio::time::timeout(interval, pushes.arrived.notified()).await.is_err();
        let own = Arc::clone(&core);
        let mut known = blocking(move || Ok(own.environments.store.list())).await.unwrap_or_default();
        known.retain(|record| record.thread.is_none() && !is_local(&record.repo));
        let mut repos = std::mem::take(&mut *lock(&pushes.repos));
        repos.extend(known.iter().filter(|_| is_poll).map(|record| record.repo.clone()));
        if core.scheduler.is_paused() || core.draining.is_cancelled() || core.sandbox_off {
            continue;
        }
        let keys: BTreeSet<_> = known.into_iter().map(|record| record.key).collect();
        let (core, keys) = (&core, &keys);
        let prepared = futures::stream::iter(repos).for_each_concurrent(MOST_AT_ONCE, |repo| async move {
            if let Err(failure) = prepare(core, &repo, keys).await {
                tracing::debug!(repo, reason = failure.reason, "no snapshot was prepared ahead");
            }
        });
        prepared.await;
    }
}

/// A key that is known is left alone, also where it failed: only a task or `env build` tries that again.
async fn prepare(core: &Arc<Core>, repo: &str, known: &BTreeSet<String>) -> Result<(), Failure> {
    let Some(forge) = &core.forge else { return Ok(()) };
    let default = Source::fetch(core, repo, forge.caller()).await?;
    let Some(declared) = Project::read(core, &default).await?.environment else { return Ok(()) };
    if declared.definition.image.iter().any(|name| known.contains(&images::failure_key(repo, name))) {
        return Ok(());
    }
    let plan = Plan::shared(core, declared, default, false, |_| async {}).await?;
    if !known.contains(&plan.key) {
        builds::obtain(core, plan, |_| async {}).await?;
    }
    Ok(())
}
