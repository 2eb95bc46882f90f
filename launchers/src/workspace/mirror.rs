//! The one cached copy of a remote repository. It holds nothing that the remote does not.

use std::path::PathBuf;

use super::{
    GitError, Remote,
    error::complaint,
    git::{self, Git},
};

/// A bare copy of a remote's branches and tags.
#[derive(Debug, Clone)]
pub struct Mirror {
    pub(super) path: PathBuf,
}

impl Mirror {
    /// The mirror at this path, which the first fetch makes.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Brings it up to date. `also` is one more full ref to fetch, such as `refs/pull/7/head`.
    pub async fn fetch(&self, remote: &Remote, also: Option<&str>) -> Result<(), GitError> {
        let _lock = git::lock(&self.path).await;
        tokio::fs::create_dir_all(&self.path).await?;
        Git::new(&self.path, ["init", "--quiet", "--bare", "--template="]).text().await?;
        let also = also.map(|name| format!("+{name}:{name}"));
        let fetch = [
            "fetch",
            "--quiet",
            "--prune",
            "--",
            &remote.url,
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
        ];
        self.ask(remote, fetch.into_iter().chain(also.as_deref())).await.map(drop)
    }

    /// The remote's default branch.
    pub async fn default_branch(&self, remote: &Remote) -> Result<String, GitError> {
        let listing = self.ask(remote, ["ls-remote", "--symref", "--", &remote.url, "HEAD"]).await?;
        let name = listing.strip_prefix("ref: refs/heads/").and_then(|rest| rest.split_whitespace().next());
        // A local repository may be on no branch, and then its commit serves.
        name.or(listing.split_whitespace().next()).map(Into::into).ok_or(GitError::Empty)
    }

    /// The commit that a branch, tag, full ref or hash stood for at the last fetch.
    pub async fn resolve(&self, name: &str) -> Result<Option<String>, GitError> {
        git::resolve(&self.path, name).await
    }

    async fn ask(&self, remote: &Remote, args: impl IntoIterator<Item = &str>) -> Result<String, GitError> {
        let output = Git::new(&self.path, args).reaching(remote).output().await?;
        match output.status.success() {
            true => Ok(git::trimmed(&output.stdout)),
            false => Err(GitError::Unreachable(complaint(&output, &self.path))),
        }
    }
}
