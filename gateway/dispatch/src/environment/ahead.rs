//! Prepares a repository's next snapshot when its default branch has moved, before a task asks for it.
//!
//! A push's webhook says so at once. Without one, the repositories that have a snapshot here are polled.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::StreamExt;
use hopgate_launchers::Failure;
use hopgate_ledger::{RepoRef, Repository};

use super::{
    builds, images,
    plan::{Plan, Project},
    service::Environments,
    source::Source,
};
use crate::sync::lock;

const MOST_AT_ONCE: usize = 2;

/// Notes a push to the default branch of a repository, by the name that the ledger knows.
pub(crate) fn pushed(environments: &Environments, repo: RepoRef) {
    lock(&environments.pushed).insert(repo);
    environments.push_arrived.notify_one();
}

/// Follows whichever forges are configured, until shutdown.
pub(crate) async fn keep_ready(environments: Arc<Environments>) {
    let (environments, mut reloads) = (&environments, environments.store().reloads());
    loop {
        let config = environments.config();
        let interval =
            config.forges.iter().map(|forge| forge.poll_interval()).filter(|it| !it.is_zero()).min();
        let is_poll = tokio::select! {
            () = tokio::time::sleep(interval.unwrap_or(Duration::MAX)) => true,
            () = environments.push_arrived.notified() => false,
            Ok(()) = reloads.changed() => continue,
        };
        let (mut repos, mut keys) = (std::mem::take(&mut *lock(&environments.pushed)), BTreeSet::new());
        for record in environments.list().await.unwrap_or_default() {
            if let (None, Repository::Forge(repo)) = (record.thread, Repository::stored(&record.repo)) {
                keys.insert(record.key);
                let is_polled =
                    config.forges.get(repo.forge()).is_some_and(|it| !it.poll_interval().is_zero());
                repos.extend((is_poll && is_polled).then_some(repo));
            }
        }
        if repos.is_empty() || !may_build(environments).await {
            continue;
        }
        let keys = &keys;
        let prepared = futures::stream::iter(repos).for_each_concurrent(MOST_AT_ONCE, |repo| async move {
            let repo = Repository::Forge(repo);
            if let Err(failure) = prepare(environments, &repo, keys).await {
                tracing::debug!(%repo, reason = failure.reason, "no snapshot was prepared ahead");
            }
        });
        prepared.await;
    }
}

async fn may_build(environments: &Environments) -> bool {
    let store = environments.store();
    !store.shutdown().draining.is_cancelled()
        && !store.config().sandbox_off
        && matches!(store.read(|tx| Ok(tx.paused()?)).await, Ok(false))
}

/// A key that is known is left alone, also where it failed: only a task or `env build` tries that again.
async fn prepare(
    environments: &Arc<Environments>,
    repo: &Repository,
    known: &BTreeSet<String>,
) -> Result<(), Failure> {
    let config = environments.config();
    let Some(caller) =
        repo.on_forge().and_then(|repo| config.forges.get(repo.forge())).map(|forge| forge.caller().clone())
    else {
        return Ok(());
    };
    let default = Source::fetch(&environments.changes, repo, caller).await?;
    let Some(declared) = Project::read(environments, &default).await?.environment else { return Ok(()) };
    if declared.definition.image.iter().any(|name| known.contains(&images::failure_key(repo, name))) {
        return Ok(());
    }
    let plan = Plan::shared(environments, declared, default, false, |_| async {}).await?;
    if !known.contains(&plan.key) {
        builds::obtain(environments, plan, |_| async {}).await?;
    }
    Ok(())
}
