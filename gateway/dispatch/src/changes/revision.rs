//! One commit of a repository, to read files from or to check out whole.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_launchers::{
    Failure,
    workspace::{GitError, Mirror},
};

use super::{checkout, remote::Source, submodules::Submodules};
use crate::{Caller, core::Core};

#[derive(Debug, Clone)]
pub(crate) struct Revision {
    pub(crate) repo: String,
    /// Holds the commit: the repository's mirror, or a thread's branch.
    pub(crate) store: Mirror,
    pub(crate) commit: String,
    /// For a stranger's work, the default branch: a private repository must be a submodule there too.
    pub(super) trusted: Option<Arc<Self>>,
}

impl Revision {
    pub(super) fn new(repo: &str, store: Mirror, commit: String) -> Self {
        Self { repo: repo.into(), store, commit, trusted: None }
    }

    /// The tip of a repository's default branch, freshly fetched.
    pub(crate) async fn fetch(core: &Arc<Core>, repo: &str) -> Result<Self, Failure> {
        let mut source = Source::of_repo(core, repo)?;
        source.fetch(core).await?;
        let (_, commit) = source.mirror.last_default().await?.ok_or(GitError::Empty)?;
        source.mirror.complete(&source.remote, &commit).await?;
        Ok(Self::new(repo, source.mirror, commit))
    }

    /// The path and commit of each submodule that this caller gets.
    pub(crate) async fn submodules(&self, core: &Arc<Core>, caller: &Caller) -> Result<Vec<String>, Failure> {
        Ok(Submodules::fetch(core, self, caller, false).await?.pins())
    }

    /// Checks it out with its LFS files and the submodules that this caller gets, and makes `FOLDER.gateway` too.
    /// Returns the folders that a sandbox must see for git to work there.
    pub(crate) async fn check_out(
        &self,
        core: &Arc<Core>,
        caller: &Caller,
        folder: &Path,
    ) -> Result<Vec<PathBuf>, Failure> {
        self.store.fetch_lfs(&Source::present(core, &self.repo).await?.remote, &self.commit).await?;
        let checkout = checkout(core, folder);
        checkout.reset_to(&self.store, &self.commit).await?;
        let mut submodules = Submodules::fetch(core, self, caller, false).await?;
        let mut paths = submodules.check_out(&checkout).await?;
        paths.push(self.store.path().into());
        Ok(paths)
    }
}
