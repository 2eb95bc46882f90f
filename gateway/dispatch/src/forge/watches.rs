//! Matches repositories to the entries of the config that watch them.
//!
//! After a rename the forge redirects the configured name, and a webhook that carries the new name is matched by
//! the repository's id.

use hopgate_forge_mirror::model::Repo;
use hopgate_ledger::RepoRef;
use hopgate_tasks::rights;

use super::{connection::Connection, fault::Fallible};

/// Whether an entry of the config may cover several repositories.
pub(crate) fn is_pattern(watch: &str) -> bool {
    watch.contains('*')
}

impl Connection {
    /// The entry of the config that covers a repository, and its name as that entry has it.
    pub(crate) async fn watch_of(&self, repo: &Repo) -> Fallible<Option<(String, RepoRef)>> {
        if let Some(watch) = self.settings().watched().find(|watch| *watch == repo.name.path()) {
            return Ok(Some((watch.clone(), repo.name.clone())));
        }
        for watch in self.settings().watched().filter(|watch| !is_pattern(watch)) {
            let configured = self.settings().repo(watch);
            match self.repo(&configured).await {
                Ok(renamed) if renamed.id == repo.id => return Ok(Some((watch.clone(), configured))),
                Err(fault) if fault.is_temporary() => return Err(fault),
                Ok(_) | Err(_) => {}
            }
        }
        self.pattern_of(&repo.name).await
    }

    /// The pattern that covers a repository, and its name with the owner as the pattern has it.
    async fn pattern_of(&self, repo: &RepoRef) -> Fallible<Option<(String, RepoRef)>> {
        let patterns = || self.settings().watched().filter(|watch| is_pattern(watch));
        if let Some(pattern) = patterns().find(|pattern| rights::matches(pattern, repo.path())) {
            return Ok(Some((pattern.clone(), repo.clone())));
        }
        for pattern in patterns() {
            let (owner, _) = pattern.rsplit_once('/').unwrap_or_default();
            let configured = self.settings().repo(&format!("{owner}/{}", repo.name()));
            if !rights::matches(pattern, configured.path()) {
                continue;
            }
            match self.client().owner(owner).await {
                Ok(now) if now.login.eq_ignore_ascii_case(repo.owner()) => {
                    return Ok(Some((pattern.clone(), configured)));
                }
                Err(error) if error.is_temporary() => return Err(error.into()),
                Ok(_) | Err(_) => {}
            }
        }
        Ok(None)
    }

    /// The repositories that an entry of the config covers, each with its name as that entry has it.
    pub(crate) async fn covered_by(&self, watch: &str) -> Fallible<Vec<(RepoRef, Repo)>> {
        let Some((owner, _)) = watch.rsplit_once('/').filter(|_| is_pattern(watch)) else {
            let name = self.settings().repo(watch);
            let repo = self.repo(&name).await?;
            return Ok(vec![(name, repo)]);
        };
        let mut covered = Vec::new();
        let repos = self.client().repos_of(owner).await?;
        for repo in repos.into_iter().filter(|repo| repo.has_issues || repo.has_pulls) {
            if let Some((_, name)) = self.watch_of(&repo).await?.filter(|(found, _)| found == watch) {
                covered.push((name, repo));
            }
        }
        Ok(covered)
    }
}
