//! Repositories by their configured names, and the threads of their issues.
//!
//! The ledger keeps the name that was configured, or under a pattern the first that was seen. After a rename
//! Gitea redirects that name, and a webhook that carries the new one is matched by the repository's id.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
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
/// How long git waits to learn a repository's present name.
const NAME_PATIENCE: Duration = Duration::from_secs(5);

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

    /// The entry of the config that covers a repository, and its name as that entry has it.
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
        self.pattern_of(&name).await
    }

    /// The pattern that covers a repository, and its name with the owner as the pattern has it.
    async fn pattern_of(&self, name: &str) -> Fallible<Option<(String, String)>> {
        let settings = self.settings();
        let patterns = || settings.watched().filter(|watched| is_pattern(watched));
        if let Some(pattern) = patterns().find(|pattern| rights::matches(pattern, name)) {
            return Ok(Some((pattern.clone(), name.to_owned())));
        }
        let (owner, rest) = name.split_once('/').unwrap_or_default();
        for pattern in patterns() {
            let (configured, _) = pattern.split_once('/').unwrap_or_default();
            let name = format!("{configured}/{rest}");
            if !rights::matches(pattern, &name) {
                continue;
            }
            match self.gitea().owner(configured).await {
                Ok(now) if now.login.eq_ignore_ascii_case(owner) => return Ok(Some((pattern.clone(), name))),
                Err(error) if error.is_temporary() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The name that the ledger knows a repository by: under a pattern the first, while that still leads to it.
    pub(super) async fn ledger_name(
        &self,
        core: &Arc<Core>,
        id: u64,
        pattern: &str,
        name: String,
    ) -> Fallible<String> {
        if !is_pattern(pattern) {
            return Ok(name);
        }
        let key = format!("repo:{id}:{pattern}");
        let source = key.clone();
        let Some(first) = core.read(move |tx| Ok(tx.processed(&source)?)).await? else {
            let first = name.clone();
            core.write(move |_, tx| Ok(tx.mark_processed(&key, &first)?)).await?;
            return Ok(name);
        };
        if first == name {
            return Ok(name);
        }
        match self.gitea().repo(&first).await {
            Ok(repo) if repo.id == id => Ok(first),
            Err(error) if error.is_temporary() => Err(error.into()),
            _ => Ok(name),
        }
    }

    /// The repositories that an entry of the config covers, each with its name as that entry has it.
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

    /// Like [`Forge::git_remote`], under the repository's present name, since git must follow no redirect.
    pub(crate) async fn git_remote_now(&self, repo: &str) -> (String, SecretString) {
        if let Ok(Ok(now)) = tokio::time::timeout(NAME_PATIENCE, self.gitea().repo(repo)).await {
            lock(&self.repos.0).insert(repo.to_owned(), (now, Instant::now()));
        }
        let known = lock(&self.repos.0).get(repo).map(|(now, _)| now.full_name.to_lowercase());
        self.git_remote(known.as_deref().unwrap_or(repo))
    }

    /// A repository's address for git under this name, and the system account's token.
    pub(crate) fn git_remote(&self, repo: &str) -> (String, SecretString) {
        (self.gitea().clone_url(repo), self.settings().token.clone())
    }
}
