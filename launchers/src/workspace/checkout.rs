//! One agent's working folder. Every git command here runs in a sandbox, as the agent chose the files.

use std::{path::PathBuf, time::Duration};

use super::{
    Branch, GitError,
    branch::HEAD,
    git::{self, Git, SETTINGS},
};
use crate::{Sandbox, sandbox::Confined};

const TIME_LIMIT: Duration = Duration::from_mins(15);
const LARGEST_CHANGE: usize = 256 << 20;
/// What the branch is called inside a checkout.
const LOCAL_NAME: &str = "hopgate";

/// Whose name a commit carries.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Author {
    /// The name.
    pub name: String,
    /// The address.
    pub email: String,
}

impl Author {
    /// An author with all its parts.
    pub fn new(name: impl Into<String>, email: impl Into<String>) -> Self {
        Self { name: name.into(), email: email.into() }
    }

    pub(super) fn variables(&self) -> [(&str, &str); 4] {
        let Self { name, email } = self;
        [
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_COMMITTER_EMAIL", email),
        ]
    }
}

/// What an agent has changed, ready for [`Branch::land`].
#[derive(Debug)]
pub struct Change {
    pub(super) parent: String,
    pub(super) tree: String,
    pub(super) pack: Vec<u8>,
}

/// A working folder on a thread's branch.
#[derive(Debug, Clone)]
pub struct Checkout {
    path: PathBuf,
    sandbox: Sandbox,
}

impl Checkout {
    /// The checkout at this path, which the first update makes.
    pub fn at(path: impl Into<PathBuf>, sandbox: Sandbox) -> Self {
        Self { path: path.into(), sandbox }
    }

    /// Moves it to the branch's tip and keeps changes that an unfinished turn left.
    /// Returns false, and stays where it was, if those are in the way.
    pub async fn update(&self, branch: &Branch) -> Result<bool, GitError> {
        let _lock = self.fetch(branch).await?;
        let moved = self.git(["checkout", "--quiet", "-B", LOCAL_NAME, HEAD]).run().await?;
        if moved.status.success() || self.is_checked_out() {
            return Ok(moved.status.success());
        }
        Err(GitError::of(&moved, &self.path))
    }

    /// Moves it to the branch's tip, whatever it holds. Files that git ignores stay.
    pub async fn reset(&self, branch: &Branch) -> Result<(), GitError> {
        let _lock = self.fetch(branch).await?;
        self.run(self.git(["checkout", "--quiet", "--force", "-B", LOCAL_NAME, HEAD])).await?;
        self.run(self.git(["clean", "--quiet", "--force", "-d"])).await.map(drop)
    }

    /// What has changed in it, if anything, and the nested repositories that are left out of that.
    pub async fn change(&self) -> Result<(Option<Change>, Vec<String>), GitError> {
        let _lock = git::lock(&self.path.join(".git")).await;
        // Git would run a nested repository's own hooks and filters to see whether it has changed.
        let untracked = self.run(self.git(["ls-files", "-z", "--others", "--exclude-standard"])).await?;
        let nested: Vec<_> =
            untracked.split(|byte| *byte == 0).filter_map(|path| path.strip_suffix(b"/")).collect();
        let tracked = self.run(self.git(["ls-files", "-z", "--format=%(objectmode) %(path)"])).await?;
        let submodules = tracked.split(|byte| *byte == 0).filter_map(|entry| entry.strip_prefix(b"160000 "));
        let mut paths = b".\0".to_vec();
        for path in nested.iter().copied().chain(submodules) {
            paths.extend([b":(exclude,literal)", path, b"\0"].concat());
        }
        self.run(self.git(["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"]).stdin(paths))
            .await?;

        let nested = nested.iter().map(|path| String::from_utf8_lossy(path).into_owned()).collect();
        let tree = git::trimmed(&self.run(self.git(["write-tree"])).await?);
        let head = git::trimmed(&self.run(self.git(["rev-parse", "HEAD", "HEAD^{tree}"])).await?);
        let (parent, old_tree) = head.split_once('\n').unwrap_or_default();
        if tree == old_tree {
            return Ok((None, nested));
        }
        let wanted = format!("{tree}\n^{old_tree}\n").into_bytes();
        let pack =
            self.run(self.git(["pack-objects", "--quiet", "--revs", "--stdout"]).stdin(wanted)).await?;
        Ok((Some(Change { parent: parent.into(), tree, pack }), nested))
    }

    async fn fetch(&self, branch: &Branch) -> Result<impl Sized + use<>, GitError> {
        let git = self.path.join(".git");
        let lock = git::lock(&git).await;
        let _branch = git::lock(&branch.path).await;
        if !git.exists() {
            Git::clone_local(&branch.path, &git, false).await?;
        }
        let fetch = self
            .git(["fetch", "--quiet", "--prune", "--"])
            .arg(&branch.path)
            .read(&branch.path, &branch.path);
        self.run(fetch.args([&format!("+{HEAD}:{HEAD}"), "+refs/heads/*:refs/remotes/origin/*"])).await?;
        Ok(lock)
    }

    fn is_checked_out(&self) -> bool {
        self.path.join(".git/index").exists()
    }

    fn git<const N: usize>(&self, args: [&str; N]) -> Confined {
        let git = Confined::new("git").args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        let git = git
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", self.path.join(".git"))
            .env("GIT_WORK_TREE", &self.path);
        let git = git.write(&self.path, &self.path).current_dir(&self.path);
        git.time_limit(TIME_LIMIT).output_limit(LARGEST_CHANGE).sandbox(self.sandbox)
    }

    async fn run(&self, git: Confined) -> Result<Vec<u8>, GitError> {
        let output = git.run().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(GitError::of(&output, &self.path)) }
    }
}
