//! One commit of a repository, as set-up reads it: the default branch's, or a thread's own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_launchers::{
    Failure, FailureKind,
    workspace::{GitError, Mirror},
};

use crate::{
    Caller, Task,
    changes::{Ready, Revision},
    cleanup::remove_all,
    core::Core,
};

#[derive(Clone)]
pub(crate) struct Source {
    pub(super) repo: String,
    pub(super) commit: String,
    revision: Revision,
    /// Whose rights decide which submodules come with it.
    caller: Caller,
    thread: Option<String>,
}

impl Source {
    fn new(revision: Revision, caller: Caller, thread: Option<String>) -> Self {
        Self { repo: revision.repo.clone(), commit: revision.commit.clone(), revision, caller, thread }
    }

    /// The tip of a repository's default branch.
    pub(super) async fn fetch(core: &Arc<Core>, repo: &str, caller: Caller) -> Result<Self, Failure> {
        Ok(Self::new(Revision::fetch(core, repo).await?, caller, None))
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
        Ok(self.store().files(&self.commit).await?)
    }

    pub(super) async fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>, Failure> {
        match self.store().blob(&format!("{}:{path}", self.commit), limit).await {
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

    pub(super) async fn submodules(&self, core: &Arc<Core>) -> Result<Vec<String>, Failure> {
        self.revision.submodules(core, &self.caller).await
    }

    /// Returns the folders that a sandbox must see for git to work in `folder`.
    pub(super) async fn check_out(&self, core: &Arc<Core>, folder: &Path) -> Result<Vec<PathBuf>, Failure> {
        let paths = self.revision.check_out(core, &self.caller, folder).await?;
        // Nothing is committed from it, so what the gateway knows of the checkout need not go into the snapshot.
        let own = folder.with_added_extension("gateway");
        super::blocking(move || remove_all(&own)).await.map(|()| paths)
    }

    fn store(&self) -> &Mirror {
        &self.revision.store
    }
}
