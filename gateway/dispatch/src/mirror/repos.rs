//! Repositories by the names that the ledger has for them.
//!
//! The ledger keeps the name that was configured, or under a pattern the first that was seen. After a rename that
//! name still leads to the same repository. After a deletion it may lead to another, which has another id.

use std::time::Duration;

use chrono::TimeDelta;
use hopgate_ledger::{ItemRef, Place, RepoId, RepoRef, Repository, Thread};
use hopgate_tasks::{Error, Result, rows::load_thread};
use tokio::time::timeout;

use super::{service::Mirror, threads};
use crate::forge::{Fallible, Fault, is_pattern, promptly};

/// How long to wait for a repository's present name or id, where the last known one will do.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// A skew that is smaller than this cannot be measured.
const CLOCK_SLACK: TimeDelta = TimeDelta::seconds(3);

impl Mirror {
    /// The name that the ledger knows a repository by: under a pattern the first, while that still leads to it.
    pub(super) async fn ledger_name(&self, id: RepoId, pattern: &str, name: RepoRef) -> Fallible<RepoRef> {
        if !is_pattern(pattern) {
            return Ok(name);
        }
        let key = format!("repo:{}:{pattern}", self.forge.name().qualify(id));
        let source = key.clone();
        let Some(first) = self.store.read(move |tx| Ok(tx.processed(&source)?)).await? else {
            let first = name.clone();
            self.store.write(move |_, tx| Ok(tx.mark_processed(&key, first.path())?)).await?;
            return Ok(name);
        };
        let first = self.forge.settings().repo(&first);
        if first == name {
            return Ok(name);
        }
        match self.forge.repo_now(&first).await {
            Ok(repo) if repo.id == id => Ok(first),
            Err(fault) if fault.is_temporary() => Err(fault),
            Ok(other) => self.move_to(key, first, Some(other.id), name).await,
            Err(_) => self.move_to(key, first, None, name).await,
        }
    }

    /// Takes a renamed repository's threads along, once its first name leads to `successor` or to nothing.
    async fn move_to(
        &self,
        key: String,
        first: RepoRef,
        successor: Option<RepoId>,
        name: RepoRef,
    ) -> Fallible<RepoRef> {
        let (id, new) = (self.forge.repo_now(&name).await?.id, name.clone());
        let moved = self.store.write(move |_, tx| {
            // Threads with no id are this repository's, which was the first to have that name.
            if tx.repo_id(&first)?.is_none() {
                tx.claim_repo(&first, id)?;
            }
            tx.claim_repo(&first, successor.unwrap_or(RepoId::UNKNOWN))?;
            tx.claim_repo(&new, id)?;
            Ok(tx.forget_processed(&key)?)
        });
        moved.await?;
        Ok(name)
    }

    /// Makes the first claim of a name whose threads were stored with no id, and says whether it had such threads.
    ///
    /// The repository may have been made again before the upgrade, and only its age tells.
    pub(super) async fn identify_threads(&self, repo: &RepoRef) -> Fallible<bool> {
        let name = repo.clone();
        if !self.store.read(move |tx| Ok(tx.has_unidentified_threads(&name)?)).await? {
            return Ok(false);
        }
        let (now, skew) = (self.forge.repo_now(repo).await?, self.forge.client().clock_skew().await?);
        let created_at = now.created_at.map_or(0, |time| (time - skew - CLOCK_SLACK).timestamp_millis());
        let name = repo.clone();
        let identified = self.store.write(move |_, tx| {
            if tx.has_unidentified_threads(&name)? {
                tx.identify_threads(&name, now.id, created_at + (tx.now() - hopgate_ledger::now()))?;
            }
            Ok(true)
        });
        Ok(identified.await?)
    }

    /// Asks the forge whether another repository now has the name of the one that the thread's issue was in.
    ///
    /// If so, the thread's numbers mean other issues and pull requests there, and must not be used.
    pub(crate) async fn is_repo_replaced(&self, thread: &Thread) -> Fallible<bool> {
        if thread.is_parted() {
            return Ok(true);
        }
        let Some(repo) = thread.issue_repository() else { return Ok(false) };
        if thread.repo_id.is_none() {
            self.identify_threads(&repo).await?;
        }
        let (id, own, now) = (thread.id.clone(), thread.repo_id, self.forge.repo_now(&repo).await?.id);
        if own == Some(now) {
            return Ok(false);
        }
        let claimed = self.store.write(move |_, tx| {
            tx.claim_repo(&repo, now)?;
            Ok(own.or(load_thread(tx, &id)?.repo_id).is_some_and(|own| own != now))
        });
        Ok(claimed.await?)
    }

    /// Like [`Mirror::is_repo_replaced`], but a thread whose repository was only renamed is moved there first.
    pub(crate) async fn has_lost_repo(&self, thread: &Thread) -> Fallible<bool> {
        if !self.is_repo_replaced(thread).await? {
            return Ok(false);
        }
        let Some(id) = thread.repo_id else { return Ok(true) };
        match self.follow_rename(&thread.id, id).await {
            Err(fault) if fault.is_temporary() => Err(fault),
            moved => Ok(!moved.unwrap_or(false)),
        }
    }

    /// Moves a thread whose repository was renamed and has lost its old name, if the forge says so in time.
    pub(crate) async fn keep_up_with_rename(&self, thread: &Thread) {
        drop(timeout(LOOKUP_TIMEOUT, self.has_lost_repo(thread)).await);
    }

    /// For a second try at a write: the first may have failed because the name was passing to another repository.
    pub(super) async fn require_own_repo(&self, thread: &Thread) -> Fallible<()> {
        if self.is_repo_replaced(thread).await? { Err(Fault::RepoReplaced) } else { Ok(()) }
    }

    /// Looks for a thread's replaced repository under the other watched names. True if the thread is there now.
    pub(super) async fn follow_rename(&self, thread: &str, id: RepoId) -> Fallible<bool> {
        for watch in self.forge.settings().watched() {
            let covered = match self.forge.covered_by(watch).await {
                Err(fault) if fault.is_temporary() => return Err(fault),
                covered => covered.unwrap_or_default(),
            };
            let Some((name, _)) = covered.into_iter().find(|(_, repo)| repo.id == id) else { continue };
            let (name, thread) = (self.ledger_name(id, watch, name).await?, thread.to_owned());
            if self.forge.repo_now(&name).await?.id == id {
                let moved = self.store.write(move |_, tx| {
                    tx.claim_repo(&name, id)?;
                    Ok(load_thread(tx, &thread)?.item().is_some_and(|item| item.repo == name))
                });
                return Ok(moved.await?);
            }
        }
        Ok(false)
    }

    /// The place of a thread in a repository that a client has named and has the right to.
    pub(crate) async fn locate(&self, repo: &RepoRef, issue: Option<ItemRef>) -> Result<Place> {
        if self.is_audit_repo(repo).await? {
            return Err(Error::Forbidden("no client may name the audit repository; leave `repo` out".into()));
        }
        let place = match issue {
            Some(item) => self.locate_issue(item).await?,
            None => Place::default(),
        };
        Ok(Place { repository: Some(Repository::Forge(repo.clone())), ..place })
    }

    async fn is_audit_repo(&self, repo: &RepoRef) -> Result<bool> {
        let audit = self.forge.settings().audit();
        if *repo == audit {
            return Ok(true);
        }
        let audit = async { if audit.path().is_empty() { None } else { self.forge.repo(&audit).await.ok() } };
        match futures::join!(self.forge.repo(repo), audit) {
            (Ok(named), Some(audit)) => Ok(named.id == audit.id),
            (Err(fault), _) if !fault.is_temporary() => Err(fault.for_caller(self.forge.settings(), repo)),
            // The task goes on, and its issue is opened when the forge is back.
            _ => Ok(false),
        }
    }

    async fn locate_issue(&self, item: ItemRef) -> Result<Place> {
        let wanted = item.clone();
        // While the forge does not answer, a known thread is joined. Its deliveries check the repository again.
        if let Some(known) = self.store.read(move |tx| Ok(tx.thread_by_item(&wanted)?)).await?
            && !matches!(timeout(LOOKUP_TIMEOUT, self.is_repo_replaced(&known)).await, Ok(Ok(true)))
        {
            return Ok(known.place());
        }
        let fetched =
            promptly(async { Ok((self.forge.roster().await?, self.forge.client().issue(&item).await?)) });
        let (roster, issue) = fetched
            .await
            .map_err(|fault| fault.for_caller(self.forge.settings(), self.forge.reference(&item)))?;
        let place = threads::place_of(self.forge.settings(), &roster, &issue);
        self.store.write(move |_, tx| threads::claim(tx, &issue)).await?;
        Ok(place)
    }

    /// A repository's present name, since git must follow no redirect.
    pub(crate) async fn present_name(&self, repo: &RepoRef) -> RepoRef {
        let now = timeout(LOOKUP_TIMEOUT, self.forge.repo_now(repo)).await.ok().and_then(|now| now.ok());
        now.or_else(|| self.forge.last_repo(repo)).map_or_else(|| repo.clone(), |known| known.name)
    }
}
