//! One commit of a repository, to read files from. [`super::submodules`] checks it out whole.

use std::sync::Arc;

use hopgate_launchers::{
    Failure,
    workspace::{GitError, Mirror},
};
use hopgate_ledger::{CommitId, Repository};

use super::{remote::Source, service::Changes};

#[derive(Debug, Clone)]
pub(crate) struct Revision {
    pub(crate) repo: Repository,
    /// Holds the commit: the repository's mirror, or a thread's branch.
    pub(crate) store: Mirror,
    pub(crate) commit: CommitId,
    /// For a stranger's work, the default branch: a private repository must be a submodule there too.
    pub(super) trusted: Option<Arc<Self>>,
}

impl Revision {
    pub(super) fn new(repo: &Repository, store: Mirror, commit: &str) -> Self {
        Self { repo: repo.clone(), store, commit: CommitId::stored(commit), trusted: None }
    }

    /// The tip of a repository's default branch, freshly fetched.
    pub(crate) async fn fetch(changes: &Arc<Changes>, repo: &Repository) -> Result<Self, Failure> {
        let mut source = Source::of_repo(changes, repo)?;
        source.fetch(changes).await?;
        let (_, commit) = source.mirror.last_default().await?.ok_or(GitError::Empty)?;
        source.mirror.complete(&source.remote, &commit).await?;
        Ok(Self::new(repo, source.mirror, &commit))
    }
}
