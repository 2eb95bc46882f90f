//! What an operator can do with environments: list, build and clear them. Each node has its own.

use std::sync::Arc;

use hopgate_launchers::Failure;
use serde_json::json;
use tokio::sync::mpsc;

use super::{
    EnvironmentRecord, Source, blocking, builds,
    plan::{Plan, Project},
};
use crate::{Caller, Dispatcher, Error, Scope, View, error::Result, request::repo_name, rights};

impl Dispatcher {
    /// The snapshots of this node, the last used first.
    pub async fn environments(&self, caller: &Caller) -> Result<Vec<EnvironmentRecord>> {
        rights::require(caller, Scope::Admin)?;
        let core = Arc::clone(&self.core);
        blocking(move || Ok(core.environments.store.list())).await.map_err(refusal)
    }

    /// The same, for the dashboard.
    pub async fn environments_view(&self, caller: &Caller) -> Result<View> {
        Ok(View(json!({ "environments": self.environments(caller).await?, "now": hopgate_ledger::now() })))
    }

    /// Returns the snapshot of a repository's default branch, and runs set-up first if there is none.
    /// `progress` gets what set-up prints.
    pub async fn build_environment(
        &self,
        caller: &Caller,
        repo: &str,
        progress: mpsc::Sender<String>,
    ) -> Result<EnvironmentRecord> {
        rights::require(caller, Scope::Admin)?;
        let (core, repo) = (&self.core, repo_name(repo)?);
        rights::require_repo(caller, &repo)?;
        let default = Source::fetch(core, &repo, caller.clone()).await.map_err(refusal)?;
        let Some(declared) = Project::read(core, &default).await.map_err(refusal)?.environment else {
            return Err(Error::Invalid(format!(
                "`{repo}` has no environment; run `hopgate env init` in a checkout, and commit the file to the \
                 default branch"
            )));
        };
        let tell = |output| async { drop(progress.send(output).await) };
        let plan = Plan::shared(core, declared, default, true, &tell).await.map_err(refusal)?;
        let hold = builds::obtain(core, plan, tell).await.map_err(refusal)?;
        hold.record().ok_or_else(|| Error::WrongState("the snapshot was cleared meanwhile".into()))
    }

    /// Drops the snapshots of a repository, or of all, and returns them. Running turns keep theirs until they end.
    pub async fn clear_environments(
        &self,
        caller: &Caller,
        repo: Option<&str>,
    ) -> Result<Vec<EnvironmentRecord>> {
        rights::require(caller, Scope::Admin)?;
        let (core, repo) = (Arc::clone(&self.core), repo.map(repo_name).transpose()?);
        let cleared = blocking(move || {
            let cleared =
                core.environments.store.forget(|it| repo.as_ref().is_none_or(|repo| it.repo == *repo));
            core.environments.sweep();
            Ok(cleared)
        });
        cleared.await.map_err(refusal)
    }
}

fn refusal(failure: Failure) -> Error {
    Error::WrongState(format!("{}. {}", failure.reason.trim_end_matches('.'), failure.remedy))
}
