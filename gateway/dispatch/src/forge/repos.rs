//! Repositories by their configured names, and the threads of their issues.
//!
//! The ledger keeps the name that was configured. After a rename Gitea redirects it, and a webhook that
//! carries the new name is matched by the repository's id.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use hopgate_forge_mirror::{Issue, Repo};
use secrecy::SecretString;

use super::{
    Forge,
    fault::{Fallible, promptly},
    roster::{Roster, Speaker},
};
use crate::{
    Error, Thread,
    core::{Core, lock},
    error::Result,
    rights,
};

const MEMORY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct RepoCache(Mutex<HashMap<String, (Repo, Instant)>>);

impl RepoCache {
    pub(super) fn forget(&self) {
        lock(&self.0).clear();
    }
}

fn is_pattern(name: &str) -> bool {
    name.contains('*')
}

impl Forge {
    /// A repository as it is, or as it last was while the forge does not say.
    pub(super) async fn repo(&self, name: &str) -> Fallible<Repo> {
        let known = lock(&self.repos.0).get(name).cloned();
        if let Some((repo, _)) = known.as_ref().filter(|(_, at)| at.elapsed() < MEMORY) {
            return Ok(repo.clone());
        }
        let repo = match (promptly(async { Ok(self.gitea().repo(name).await?) }).await, known) {
            (Err(fault), Some((repo, _))) if fault.is_temporary() => repo,
            (fetched, _) => fetched?,
        };
        lock(&self.repos.0).insert(name.to_owned(), (repo.clone(), Instant::now()));
        Ok(repo)
    }

    /// The entry of the config that covers a repository, and the name that the ledger knows it by.
    pub(super) async fn watch_of(&self, repo: &Repo) -> Fallible<Option<(String, String)>> {
        let name = repo.full_name.to_lowercase();
        if self.settings().watched().any(|watched| *watched == name) {
            return Ok(Some((name.clone(), name)));
        }
        for watched in self.settings().watched().filter(|watched| !is_pattern(watched)) {
            match self.repo(watched).await {
                Ok(renamed) if renamed.id == repo.id => return Ok(Some((watched.clone(), watched.clone()))),
                Err(fault) if fault.is_temporary() => return Err(fault),
                _ => {}
            }
        }
        Ok(self
            .settings()
            .watched()
            .find(|watched| rights::matches(watched, &name))
            .map(|found| (found.clone(), name)))
    }

    /// The repositories that an entry of the config covers, each with the name that the ledger knows it by.
    pub(super) async fn covered_by(&self, watch: &str) -> Fallible<Vec<(String, Repo)>> {
        let Some((owner, _)) = watch.split_once('/').filter(|_| is_pattern(watch)) else {
            return Ok(vec![(watch.to_owned(), self.repo(watch).await?)]);
        };
        let mut covered = Vec::new();
        for repo in self.gitea().repos_of(owner).await?.into_iter().filter(|repo| repo.has_issues) {
            if let Some((_, name)) = self.watch_of(&repo).await?.filter(|(found, _)| found == watch) {
                covered.push((name, repo));
            }
        }
        Ok(covered)
    }

    /// The thread that an issue would have, with no id yet.
    pub(super) fn place_of(&self, roster: &Roster, repo: &str, issue: &Issue) -> Thread {
        let mut place = Thread::default();
        place.repo = (repo != self.settings().audit_repo).then(|| repo.to_owned());
        (place.issue_repo, place.issue) = (Some(repo.to_owned()), Some(issue.number));
        (place.issue_url, place.is_pull) = (Some(issue.html_url.clone()), issue.is_pull());
        place.untrusted = roster.speaker(&issue.user, &issue.body) == Speaker::Stranger;
        place
    }

    /// The issue fields of a thread in a repository that a client has named and has the right to.
    pub(crate) async fn locate(&self, core: &Core, repo: &str, issue: Option<u64>) -> Result<Thread> {
        let audit_repo = &self.settings().audit_repo;
        let is_audit = repo == audit_repo
            || match futures::join!(self.repo(repo), self.repo(audit_repo)) {
                (Ok(named), Ok(audit)) => named.id == audit.id,
                (Err(fault), _) if !fault.is_temporary() => return Err(fault.for_caller(repo)),
                // The task goes on, and its issue is opened when the forge is back.
                _ => false,
            };
        if is_audit {
            return Err(Error::Forbidden("no client may name the audit repository; leave `repo` out".into()));
        }
        let Some(number) = issue else { return Ok(Thread::default()) };
        let name = repo.to_owned();
        if let Some(mut known) = core.read(move |tx| Ok(tx.thread_by_issue(&name, number)?)).await? {
            known.id.clear();
            return Ok(known);
        }
        let fetched = promptly(async {
            let issue = self.gitea().issue(repo, number).await?;
            Ok(self.place_of(&*self.roster().await?, repo, &issue))
        });
        fetched.await.map_err(|fault| fault.for_caller(&format!("{repo}#{number}")))
    }

    /// Where git finds a repository, and the system account's token.
    pub(crate) fn git_remote(&self, repo: &str) -> (String, SecretString) {
        (self.gitea().clone_url(repo), self.settings().token.clone())
    }
}
