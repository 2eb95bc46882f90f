//! Gets a plan's snapshot: takes the stored one, or waits for its set-up and passes the output on.

use std::{sync::Arc, time::Duration};

use hopgate_launchers::Failure;
use hopgate_ledger::{Caller, Repository};

use super::{
    plan::{Plan, Project},
    running::{Build, Outcome},
    service::Environments,
    setup::{self, stopped},
    snapshots::Hold,
    source::Source,
};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// The plan's snapshot, which is built if there is none. `progress` gets what set-up prints meanwhile.
pub(super) async fn obtain<F: Future<Output = ()>>(
    environments: &Arc<Environments>,
    plan: Plan,
    progress: impl Fn(String) -> F,
) -> Outcome {
    if let Some(hold) = plan.earlier {
        return Ok(hold);
    }
    if let Some(hold) = environments.take(&plan.key).await {
        return Ok(hold);
    }
    let build = join(environments, plan);
    let (mut outcome, mut written, mut seen) = (build.outcome.clone(), build.log.subscribe(), 0);
    let mut ended = false;
    loop {
        written.mark_unchanged();
        let output = build.log.read(&mut seen);
        if !output.is_empty() {
            progress(output).await;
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

fn join(environments: &Arc<Environments>, plan: Plan) -> Arc<Build> {
    let own = Arc::clone(environments);
    environments.builds.join(
        plan.key.clone(),
        environments.store().shutdown(),
        move |log, cancel| async move {
            // Another build of this key may have ended since the caller looked.
            match own.take(&plan.key).await {
                Some(hold) => Ok(hold),
                None => setup::build(&own, &plan, &log, &cancel).await,
            }
        },
    )
}

/// The snapshot of a repository's default branch, with its image refreshed. `None` if it declares no environment.
pub(crate) async fn build_default_branch<F: Future<Output = ()>>(
    environments: &Arc<Environments>,
    repo: &Repository,
    caller: Caller,
    progress: impl Fn(String) -> F,
) -> Result<Option<Arc<Hold>>, Failure> {
    let default = Source::fetch(&environments.changes, repo, caller).await?;
    let Some(declared) = Project::read(environments, &default).await?.environment else { return Ok(None) };
    let plan = Plan::shared(environments, declared, default, true, &progress).await?;
    obtain(environments, plan, progress).await.map(Some)
}
