//! Gets a definition's image under the operator's rules, and records a failure where `env list` shows it.

use std::{sync::Arc, time::Duration};

use hopgate_launchers::{
    Failure, FailureKind,
    image::{Image, Name, Pull},
};
use hopgate_ledger::Repository;
use hopgate_tasks::text;
use tokio::sync::mpsc;

use super::{
    blocking::blocking,
    service::Environments,
    snapshots::{EnvironmentRecord, EnvironmentState},
    source::Source,
};

/// `refresh` asks the registry what the tag means now. `progress` gets a line for each step of a pull.
pub(super) async fn obtain<F: Future<Output = ()>>(
    environments: &Arc<Environments>,
    name: &str,
    source: &Source,
    refresh: bool,
    progress: impl Fn(String) -> F,
) -> Result<Image, Failure> {
    let (sender, mut lines) = mpsc::unbounded_channel();
    let getting = async move {
        get(environments, name, &source.repo, refresh, &move |line| drop(sender.send(line))).await
    };
    let forwarding = async {
        while let Some(line) = lines.recv().await {
            progress(line).await;
        }
    };
    let (got, ()) = tokio::join!(getting, forwarding);

    let (environments, key) = (Arc::clone(environments), failure_key(&source.repo, name));
    let failed = got.as_ref().err().map(|failure| EnvironmentRecord {
        state: EnvironmentState::Failed,
        reason: Some(failure.reason.clone()),
        remedy: Some(failure.remedy.clone()),
        ..EnvironmentRecord::new(source, key.clone())
    });
    let recorded = blocking(move || {
        let snapshots = &environments.snapshots;
        if snapshots.has(&key) {
            snapshots.forget(|old| old.key == key);
            environments.sweep();
        }
        failed.map_or(Ok(()), |record| snapshots.begin(&record).map(drop))
    });
    let _ = recorded.await;
    got
}

async fn get(
    environments: &Environments,
    name: &str,
    repo: &Repository,
    refresh: bool,
    progress: &(dyn Fn(String) + Sync),
) -> Result<Image, Failure> {
    let config = environments.config();
    let settings = &config.environments;
    let name = Name::allowed(name, &settings.images)?;
    let mut pull = Pull::new(name, settings.cache_size.unwrap_or(u64::MAX), &config.registries(Some(repo)));
    pull.refresh = refresh;
    let limit = settings.setup_limits.turn_timeout.unwrap_or(Duration::MAX);
    let got = tokio::time::timeout(limit, environments.images.get(&pull, progress)).await;
    Ok(got.map_err(|_| {
        let reason = format!("The image `{}` took too long to pull", pull.name);
        Failure::new(
            FailureKind::Environment,
            reason,
            "Use a smaller one, or raise `environments.setup_timeout`.",
        )
    })??)
}

/// A snapshot's key needs the image's digest, so a pull that failed has a key of its own.
pub(super) fn failure_key(repo: &Repository, name: &str) -> String {
    text::digest(["image", &repo.to_string(), name])
}
