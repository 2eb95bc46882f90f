//! One commit of a repository, as set-up reads it: the default branch's, or a thread's own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_launchers::{
    Failure, FailureKind,
    workspace::{GitError, Mirror},
};
use hopgate_ledger::{Caller, CommitId, Repository, Task};

use super::blocking::blocking;
use crate::{
    changes::{Changes, Ready, Revision},
    files::remove_all,
};

#[derive(Clone)]
pub(crate) struct Source {
    pub(super) repo: Repository,
    pub(super) commit: CommitId,
    revision: Revision,
    /// Whose rights decide which submodules come with it.
    caller: Caller,
    thread: Option<String>,
}

impl Source {
    pub(super) fn new(revision: Revision, caller: Caller, thread: Option<String>) -> Self {
        Self { repo: revision.repo.clone(), commit: revision.commit.clone(), revision, caller, thread }
    }

    /// The tip of a repository's default branch.
    pub(super) async fn fetch(
        changes: &Arc<Changes>,
        repo: &Repository,
        caller: Caller,
    ) -> Result<Self, Failure> {
        Ok(Self::new(Revision::fetch(changes, repo).await?, caller, None))
    }

    /// The default branch and what a task has checked out. `None` while the default branch is unknown.
    pub(crate) fn of(ready: &Ready, task: &Task) -> Option<(Self, Self)> {
        let source =
            |revision: &Revision, thread| Self::new(revision.clone(), task.terms.caller.clone(), thread);
        Some((source(ready.base.as_ref()?, None), source(&ready.head, Some(task.thread.clone()))))
    }

    /// The thread whose branch this is.
    pub(super) fn thread(&self) -> Option<&str> {
        self.thread.as_deref()
    }

    /// The path and blob id of each file.
    pub(super) async fn files(&self) -> Result<Vec<(String, String)>, Failure> {
        Ok(self.mirror().files(self.commit.as_str()).await?)
    }

    pub(super) async fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>, Failure> {
        match self.mirror().blob(&format!("{}:{path}", self.commit), limit).await {
            Err(GitError::TooLarge(_)) => {
                let reason = format!("`{path}` cannot be used: it is larger than {} KiB", limit >> 10);
                Err(Failure::new(
                    FailureKind::Environment,
                    reason,
                    "Correct it on the default branch, and ask again.",
                ))
            }
            read => Ok(read?),
        }
    }

    pub(super) async fn submodules(&self, changes: &Arc<Changes>) -> Result<Vec<String>, Failure> {
        self.revision.submodules(changes, &self.caller).await
    }

    /// Returns the folders that a sandbox must see for git to work in `folder`.
    pub(super) async fn check_out(
        &self,
        changes: &Arc<Changes>,
        folder: &Path,
    ) -> Result<Vec<PathBuf>, Failure> {
        let paths = self.revision.check_out(changes, &self.caller, folder).await?;
        // Nothing is committed from it, so what the gateway knows of the checkout need not go into the snapshot.
        let own = folder.with_added_extension("gateway");
        blocking(move || remove_all(&own)).await.map(|()| paths)
    }

    fn mirror(&self) -> &Mirror {
        &self.revision.store
    }
}
