//! The one cached copy of a remote repository. It holds nothing that the remote does not.

use std::path::{Path, PathBuf};

use super::{
    GitError, Remote,
    error::stderr_summary,
    git::{self, Git, blocking},
    inside,
    lock::lock,
    partial,
    refs::{self, Refs},
    store,
};

/// Holds the commit of a local repository that is on no branch.
const DETACHED: &str = "refs/detached";
/// The file that names the remote's default branch.
const DEFAULT: &str = "default-branch";

/// A bare copy of a remote's branches and tags.
#[derive(Debug, Clone)]
pub struct Mirror {
    pub(super) path: PathBuf,
}

/// What a remote has.
struct Listing {
    refs: Refs,
    /// The branch that its `HEAD` is on, or else the commit.
    default: Option<String>,
}

impl Mirror {
    /// The mirror at this path, which the first fetch makes.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Its folder, which a sandbox must see to use a checkout that was made from it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Brings it up to date. `also` is one more full ref to fetch, such as `refs/pull/7/head`.
    /// When nothing has changed, this takes one request.
    pub async fn fetch(&self, remote: &Remote, also: Option<&str>) -> Result<(), GitError> {
        let path = self.path.clone();
        if !path.join("HEAD").exists() {
            let _lock = lock(&self.path).await;
            blocking(move || store::create(&path)).await?;
        }
        let Listing { refs: mut wanted, default } = self.list(remote).await?;
        let detached = default.clone().filter(|default| wanted.get("HEAD") == Some(default));
        wanted.retain(|name, _| refs::is_branch_or_tag(name) || Some(name.as_str()) == also);
        wanted.extend(detached.map(|commit| (DETACHED.into(), commit)));

        let _lock = lock(&self.path).await;
        let mut known = self.refs().await?;
        known.retain(|name, _| refs::is_branch_or_tag(name) || wanted.contains_key(name));
        if known != wanted {
            self.download(remote, &wanted).await?;
        }
        let path = self.path.clone();
        blocking(move || {
            store::create(&path)?;
            inside::write(&path, DEFAULT, default.unwrap_or_default())
        })
        .await
    }

    /// Fetches one commit that may be on no branch, and says whether the mirror has it now.
    pub async fn fetch_commit(&self, remote: &Remote, commit: &str) -> Result<bool, GitError> {
        if git::is_id(commit) && self.resolve(commit).await?.is_none() {
            let _lock = lock(&self.path).await;
            let wanted = format!("{commit}:refs/pinned/{commit}");
            let fetch = ["fetch", "--quiet", "--update-shallow", "--no-tags", "--", &remote.url, &wanted];
            return Ok(self.ask(remote, fetch).await.is_ok());
        }
        Ok(git::is_id(commit))
    }

    /// The remote's default branch. A local repository may be on no branch, and then its commit serves.
    pub async fn default_branch(&self, remote: &Remote) -> Result<String, GitError> {
        self.list(remote).await?.default.ok_or(GitError::Empty)
    }

    /// The default branch as it was at the last fetch, and its commit.
    pub async fn last_default(&self) -> Result<Option<(String, String)>, GitError> {
        let name = tokio::fs::read_to_string(self.path.join(DEFAULT)).await.unwrap_or_default();
        let commit = self.tip(&name).await?.or_else(|| git::is_id(&name).then(|| name.clone()));
        Ok(commit.map(|commit| (name, commit)))
    }

    /// The commit of a branch at the last fetch.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>, GitError> {
        let (path, name) = (self.path.clone(), format!("refs/heads/{branch}"));
        blocking(move || Ok(refs::one(&path, &name))).await
    }

    /// The commit that a branch, tag, full ref or hash stood for at the last fetch.
    pub async fn resolve(&self, name: &str) -> Result<Option<String>, GitError> {
        git::resolve(&self.path, name).await
    }

    /// The path and blob id of each plain file in a commit.
    pub async fn files(&self, commit: &str) -> Result<Vec<(String, String)>, GitError> {
        store::files(&self.path, commit).await
    }

    /// A file by its blob id or as `COMMIT:PATH`. More than `limit` bytes is [`GitError::TooLarge`].
    pub async fn blob(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>, GitError> {
        store::blob(&self.path, name, limit).await
    }

    pub(super) async fn refs(&self) -> Result<Refs, GitError> {
        let path = self.path.clone();
        blocking(move || Ok(refs::all(&path))).await
    }

    async fn list(&self, remote: &Remote) -> Result<Listing, GitError> {
        // The first version of the protocol answers in one request, where the second takes two.
        let list = ["-c", "protocol.version=0", "ls-remote", "--symref", "--", &remote.url];
        let listing = self.ask(remote, list).await?;
        let text = git::lossy(&listing);
        if text.lines().any(|line| line.find('\t') == Some(64) && !line.starts_with("ref: ")) {
            return Err(GitError::Unsupported("the repository uses SHA-256, which is not supported".into()));
        }
        let refs = refs::parse(&listing);
        let branch =
            text.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        Ok(Listing { default: branch.map(Into::into).or_else(|| refs.get("HEAD").cloned()), refs })
    }

    async fn download(&self, remote: &Remote, wanted: &Refs) -> Result<(), GitError> {
        if let Some(folder) = remote.folder()
            && partial::is_partial(folder).await
        {
            return self.copy_partial(folder, wanted).await;
        }
        let others = wanted.keys().filter(|name| !refs::is_branch_or_tag(name));
        let others: Vec<_> =
            others.map(|name| format!("+{}:{name}", if name == DETACHED { "HEAD" } else { name })).collect();
        let fetch = [
            "fetch",
            "--quiet",
            "--prune",
            "--update-shallow",
            "--no-write-fetch-head",
            "--",
            &remote.url,
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
        ];
        self.ask(remote, fetch.into_iter().chain(others.iter().map(String::as_str))).await?;
        // Each turn reads all refs, which is quick from one file.
        Git::new(&self.path, ["pack-refs", "--all"]).text().await.map(drop)
    }

    async fn ask(&self, remote: &Remote, args: impl IntoIterator<Item = &str>) -> Result<Vec<u8>, GitError> {
        let args = &Vec::from_iter(args);
        let asked = remote.signed_in(|remote| async move {
            let output = Git::new(&self.path, args).reaching(&remote).output().await?;
            match output.status.success() {
                true => Ok(output.stdout),
                false => Err(GitError::Unreachable(stderr_summary(&output, &self.path))),
            }
        });
        // Only a push is called refused.
        asked.await.map_err(|error| {
            if let GitError::Refused(why) = error { GitError::Unreachable(why) } else { error }
        })
    }
}
