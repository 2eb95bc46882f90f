//! What an operator can do with environments: list, build and clear them. Each node has its own.

use hopgate_launchers::Failure;
use hopgate_ledger::{Caller, Scope};
use hopgate_tasks::{Error, Result, request::repo_name, rights};
use tokio::sync::mpsc;

use super::views::{Content, View};
use crate::{
    dispatcher::Dispatcher,
    environment::{self, EnvironmentRecord},
};

impl Dispatcher {
    /// The snapshots of this node, the last used first.
    pub async fn environments(&self, caller: &Caller) -> Result<Vec<EnvironmentRecord>> {
        rights::require(caller, Scope::Admin)?;
        self.environments.list().await.map_err(refusal)
    }

    /// The same, for the dashboard.
    pub async fn environments_view(&self, caller: &Caller) -> Result<View> {
        let environments = self.environments(caller).await?;
        Ok(View(Content::Environments { environments, now: hopgate_ledger::now() }))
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
        let repo = repo_name(repo)?;
        rights::require_repo(caller, &repo)?;
        let forward = |output| async { drop(progress.send(output).await) };
        let built = environment::build_default_branch(&self.environments, &repo, caller.clone(), forward);
        let Some(hold) = built.await.map_err(refusal)? else {
            return Err(Error::Invalid(format!(
                "`{repo}` has no environment; run `hopgate env init` in a checkout, and commit the file to the \
                 default branch"
            )));
        };
        hold.record().ok_or_else(|| Error::WrongState("the snapshot was cleared meanwhile".into()))
    }

    /// Drops the snapshots of a repository, or of all, and returns them. Running turns keep theirs until they end.
    pub async fn clear_environments(
        &self,
        caller: &Caller,
        repo: Option<&str>,
    ) -> Result<Vec<EnvironmentRecord>> {
        rights::require(caller, Scope::Admin)?;
        let repo = repo.map(repo_name).transpose()?;
        self.environments.clear(repo.as_ref()).await.map_err(refusal)
    }
}

fn refusal(failure: Failure) -> Error {
    Error::WrongState(format!("{}. {}", failure.reason.trim_end_matches('.'), failure.remedy))
}
