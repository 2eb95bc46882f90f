//! Pushes a branch's commits, with their LFS files.

use super::{Branch, GitError, Remote, branch::PUBLISHED, error::stderr_summary, git, lock::lock, refs};

/// Where the thread's branch is pushed. Start from [`Target::new`] and set the rest.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Target {
    /// The name of the remote's branch.
    pub name: String,
    /// Whether that is in another repository than the one that the thread fetches.
    pub is_fork: bool,
    /// The pushed commit that may be replaced by one that does not come after it.
    pub replaces: Option<String>,
}

impl Target {
    /// A branch of the thread's own repository, whose history stays.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), is_fork: false, replaces: None }
    }
}

impl Branch {
    /// The latest commit that the remote's branch is known to have had, or else the one that it started from.
    pub async fn published(&self) -> Result<String, GitError> {
        self.commit(PUBLISHED).await
    }

    /// Whether the remote's branch is known to have this commit.
    pub async fn is_published(&self, commit: &str) -> Result<bool, GitError> {
        let published = self.published().await?;
        Ok(published != self.first().await? && self.contains(&published, commit).await?)
    }

    /// Pushes a commit as the thread's branch, never by force. The remote may have the commit already.
    pub async fn publish(&self, remote: &Remote, commit: &str, name: &str) -> Result<(), GitError> {
        self.publish_to(remote, commit, &Target::new(name)).await
    }

    /// Pushes a commit as the thread's branch, if the remote's is exactly as it was last seen. Without that lease,
    /// a plain push would bring back a commit that a person has just forced away.
    pub async fn publish_to(&self, remote: &Remote, commit: &str, target: &Target) -> Result<(), GitError> {
        let _lock = lock(&self.path).await;
        let (name, published) = (&target.name, self.published().await?);
        let may_replace = target.replaces.as_ref() == Some(&published);
        if !may_replace && self.is_published(commit).await? {
            return Ok(());
        }
        let exists = target.is_fork || self.remote_tip(name).await?.is_some();
        if exists && !may_replace && !self.contains(commit, &published).await? {
            return Err(GitError::Moved);
        }
        self.send(remote, commit, name, (exists || may_replace).then_some(&published)).await?;
        let mut updates = vec![(PUBLISHED.to_owned(), commit)];
        updates.extend((!target.is_fork).then(|| (format!("refs/heads/{name}"), commit)));
        self.set_refs(&updates).await
    }

    /// Pushes a commit under any name, never by force.
    pub async fn push(&self, remote: &Remote, commit: &str, name: &str) -> Result<(), GitError> {
        self.send(remote, commit, name, None).await
    }

    /// `lease` is the commit that the remote's branch must be at.
    async fn send(
        &self,
        remote: &Remote,
        commit: &str,
        name: &str,
        lease: Option<&str>,
    ) -> Result<(), GitError> {
        if self.holds_removed(commit, PUBLISHED).await? {
            return Err(GitError::Refused(
                "it would bring back commits that were removed from the branch".into(),
            ));
        }
        remote.signed_in(|remote| async move { self.upload_lfs(&remote, commit).await }).await?;
        remote.signed_in(|remote| async move { self.send_commit(&remote, commit, name, lease).await }).await
    }

    /// Harmless to repeat: git sends nothing for a branch that is at the commit, and the lease holds for each try.
    async fn send_commit(
        &self,
        remote: &Remote,
        commit: &str,
        name: &str,
        lease: Option<&str>,
    ) -> Result<(), GitError> {
        let (url, name) = (remote.push_target(), format!("refs/heads/{name}"));
        let (lease, target) =
            (lease.map(|at| format!("--force-with-lease={name}:{at}")), format!("{commit}:{name}"));
        let push = ["push", "--porcelain"].into_iter().chain(lease.as_deref()).chain(["--", url, &target]);
        let output = self.git(push).reaching(remote).output().await?;
        if output.status.success() {
            return Ok(());
        }
        let (listing, stderr) = (git::trimmed(&output.stdout), stderr_summary(&output, &self.path));
        if listing.contains("[rejected]") {
            return Err(GitError::Moved);
        }
        if let Some(reason) = lacks_workflow_right(&listing) {
            return Err(GitError::Refused(reason));
        }
        // The answer may be lost, or an earlier try may have arrived just now. Only the ref can tell.
        let now =
            self.git(["ls-remote", "--", url, &name]).reaching(remote).bytes().await.unwrap_or_default();
        let is_refused = ["error: 403", "error: 301", "error: 307"].iter().any(|it| stderr.contains(it));
        match refs::parse(&now).get(&name) {
            Some(tip) if tip == commit => Ok(()),
            _ if is_refused || listing.contains("[remote rejected]") => Err(GitError::Refused(stderr)),
            _ => Err(GitError::Unreachable(stderr)),
        }
    }
}

/// GitHub takes a change to a workflow only with a right of its own, and says so only in the listing.
fn lacks_workflow_right(listing: &str) -> Option<String> {
    let said = listing.split_once("(refusing to allow ")?.1.lines().next()?;
    let remedy = match said.contains("GitHub App") {
        true => "Give the App the permission Workflows (read and write) and accept that for its installation",
        false => "Give the token the scope `workflow`, or the permission Workflows",
    };
    let said = String::from_iter(said.trim_end_matches(')').chars().take(300));
    said.contains("workflow")
        .then(|| format!("GitHub is refusing to allow {said}. {remedy}, or leave .github/workflows alone."))
}
