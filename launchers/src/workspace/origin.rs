//! A person's own checkout, which is only ever read: its origin, and its branches.

use std::path::Path;

use super::{Branch, GitError, Remote, branch::HEAD, git::Git, lock::lock, remote};

/// The settings by which a checkout may reach its origin.
const ACCESS_SETTINGS: &str = r"^(credential\.|http\.|core\.sshcommand$)";
const OWN: &str = "refs/hopgate/own";

/// The remote `origin` of a checkout.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Upstream {
    /// Its address as it is written, before any `insteadOf`. It may hold a password.
    pub written: String,
    /// How the checkout itself reaches it.
    pub remote: Remote,
}

impl Upstream {
    /// `None` for a checkout with no origin.
    pub async fn of(checkout: &Path) -> Result<Option<Self>, GitError> {
        if !checkout.is_dir() {
            return Err(GitError::Unreachable("there is no such folder on the gateway's machine".into()));
        }
        let checkout = remote::root_of(checkout);
        let git = |args: &[&str]| Git::in_checkout(checkout, args);
        git(&["rev-parse", "--git-dir"]).text().await?;
        let Some(written) = git(&["config", "--get", "remote.origin.url"]).answer().await? else {
            return Ok(None);
        };
        let absolute = |url: String| match url.starts_with('.') || !url.contains(':') {
            true => checkout.join(url).to_string_lossy().into_owned(),
            false => url,
        };
        let mut remote = Remote::new(absolute(git(&["remote", "get-url", "origin"]).text().await?), None);
        remote.push_url = Some(absolute(git(&["remote", "get-url", "--push", "origin"]).text().await?));
        let own =
            git(&["config", "--local", "--includes", "-z", "--get-regexp", ACCESS_SETTINGS]).answer().await?;
        let own = own.iter().flat_map(|own| own.split('\0')).filter(|entry| !entry.is_empty());
        remote.settings = own
            .map(|entry| entry.split_once('\n').unwrap_or((entry, "")))
            .map(|(key, value)| (key.to_owned(), value.into()))
            .collect();
        Ok(Some(Self { written, remote }))
    }
}

/// A diff for a reviewer is cut off here.
const LARGEST_DIFF: usize = 4 << 20;

impl Branch {
    /// Goes on from the checkout's branch `name`, where that has commits of its own. Where the remote has the
    /// branch too (`is_shared`) and each side has commits that the other lacks, it returns false.
    pub async fn take_up(&self, checkout: &Path, name: &str, is_shared: bool) -> Result<bool, GitError> {
        let _lock = lock(&self.path).await;
        let name = format!("refs/heads/{name}");
        let find = Git::in_checkout(checkout, &["rev-parse", "--quiet", "--verify", &name]);
        let Some(theirs) = find.answer().await? else { return Ok(true) };
        let (from, wanted) = (remote::root_of(checkout).to_string_lossy(), format!("+{name}:{OWN}"));
        self.git(["fetch", "--quiet", "--no-tags", "--", &from, &wanted]).text().await?;
        let ours = self.head().await?;
        if self.contains(&ours, &theirs).await? {
            return Ok(true);
        }
        if is_shared && !self.contains(&theirs, &ours).await? {
            return Ok(false);
        }
        self.set_refs(&[(HEAD, &theirs)]).await.map(|()| true)
    }

    /// The commit where `head` leaves the base as that was last fetched, and the difference since, for reading.
    pub async fn against_base(&self, head: &str) -> Result<(String, String), GitError> {
        let base = format!("refs/heads/{}", self.base().await?);
        let start = self.git(["merge-base", "--end-of-options", &base, head]).answer().await?;
        let start = start
            .ok_or_else(|| GitError::Failed("the branch and its base have no commit in common".into()))?;
        let diff =
            self.git(["diff-tree", "-p", "--stat", "--find-renames", "--end-of-options", &start, head]);
        let mut text = Vec::new();
        match diff.limit(LARGEST_DIFF).each_piece(|piece| text.extend_from_slice(piece)).await {
            Err(GitError::TooLarge(_)) => {
                // Half a line could be half a secret, which masking would miss.
                text.truncate(text.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
                text.extend_from_slice("\n[… the diff goes on, and is too long to show …]".as_bytes());
            }
            read => read?,
        }
        Ok((start, super::git::trimmed(&text)))
    }
}
