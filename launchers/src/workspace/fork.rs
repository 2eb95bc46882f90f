//! A private branch beside a thread's, in a repository of its own, and how its commits come back.
//!
//! Invariant: objects go from the thread's repository to a fork. They go back only by [`Branch::adopt`].

use std::{io, path::Path};

use super::{
    Author, Branch, GitError, Landed,
    branch::HEAD,
    git::{self, blocking},
    lock::lock,
    replay::EXCLUDE_REMOTE,
    store,
};

/// How much a branch has changed since it started.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffSize {
    /// The files that differ.
    pub files: u64,
    /// The lines that are added and removed. A binary file counts as one.
    pub lines: u64,
    /// The start of the diff.
    pub diff: String,
}

impl Branch {
    /// Starts it at another branch's tip, unless it exists, and gives it that one's LFS files.
    pub async fn fork(&self, from: &Self) -> Result<(), GitError> {
        self.start(&from.as_mirror(), &from.head().await?, &from.base().await?).await?;
        self.link_lfs(from).await
    }

    /// Lands what a fork of this branch has added, under `key`. The commits keep their ids unless this branch has moved.
    /// `None` if nothing is left of them.
    pub async fn adopt(&self, key: &str, fork: &Self, author: &Author) -> Result<Option<Landed>, GitError> {
        let _lock = lock(&self.path).await;
        let (tip, start) = (fork.head().await?, fork.first().await?);
        let pack =
            fork.git(["pack-objects", "--quiet", "--revs", "--stdout"]).input(format!("{tip}\n^{start}\n"));
        // What an agent wrote was checked strictly when the fork took it.
        self.git(["index-pack", "--stdin"]).input(pack.bytes().await?).text().await?;
        self.link_lfs(fork).await?;
        let commits = self.log([&*tip].into_iter().chain(EXCLUDE_REMOTE).chain([HEAD, &start])).await?;
        self.place(key, &tip, &commits, &start, true, author).await
    }

    /// What it changes, with up to `limit` bytes of the diff. What it has merged in from its base does not count.
    pub async fn diff_size(&self, limit: usize) -> Result<DiffSize, GitError> {
        let (head, start) = (self.head().await?, self.first().await?);
        let fork_point = self.fork_point(&head).await?;
        let from = match self.contains(&start, &fork_point).await? {
            true => start,
            false => self.merge(&start, &fork_point).await?.0,
        };
        let diff = |format| {
            self.git(["diff-tree", "-r", "--find-renames", format, "--end-of-options", &from, &head])
        };
        let mut size = DiffSize::default();
        for line in git::lossy(&diff("--numstat").bytes().await?).lines() {
            let counts = line.split('\t').take(2).map(|count| count.parse::<u64>().ok());
            size.files += 1;
            size.lines += counts.sum::<Option<u64>>().unwrap_or(1);
        }
        let mut start = Vec::new();
        let read = diff("-p").limit(limit).each_piece(|piece| start.extend_from_slice(piece)).await;
        match read {
            Ok(()) => {}
            Err(GitError::TooLarge(_)) => start.extend_from_slice(b"\n[The rest of the diff is left out.]\n"),
            Err(error) => return Err(error),
        }
        size.diff = git::lossy(&start).replace('\0', "");
        Ok(size)
    }

    async fn link_lfs(&self, from: &Self) -> Result<(), GitError> {
        let (from, to) = (from.path.clone(), self.path.clone());
        blocking(move || link_lfs(&from, &to)).await
    }
}

fn link_lfs(from: &Path, to: &Path) -> io::Result<()> {
    // A file that is still being written has a temporary name.
    let is_whole = |entry: &walkdir::DirEntry| entry.file_type().is_file() && entry.file_name().len() == 64;
    for entry in walkdir::WalkDir::new(from.join("lfs/objects")).into_iter().flatten().filter(is_whole) {
        store::link(from, to, entry.path().strip_prefix(from).map_err(io::Error::other)?)?;
    }
    Ok(())
}
