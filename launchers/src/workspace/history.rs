//! Shows what commits change, for policy and for people. A push is judged by every commit in it.

use std::collections::BTreeSet;

use super::{
    Branch, Commit, GitError,
    branch::PUBLISHED,
    diff::{self, Changed},
    git,
};

/// A file is searched for conflict markers up to this size.
const LARGEST_SEARCHED: usize = 64 << 20;

impl Branch {
    /// The difference between two commits as `git apply` takes it, with binary files, renames and modes.
    pub async fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>, GitError> {
        self.patch_within(from, to, usize::MAX).await
    }

    /// Like [`Branch::patch`]. More than `limit` bytes is [`GitError::TooLarge`].
    pub async fn patch_within(&self, from: &str, to: &str, limit: usize) -> Result<Vec<u8>, GitError> {
        let diff = ["diff-tree", "-p", "--binary", "--find-renames", "--end-of-options", from, to];
        self.git(diff).limit(limit).bytes().await
    }

    /// The paths that pushing a commit would change, in the end or in any commit on the way.
    /// What is merged in from the base as it stands there does not count.
    pub async fn unpublished_paths(&self, commit: &str) -> Result<Vec<String>, GitError> {
        let base = self.remote_tip(&self.base().await?).await?;
        let mut paths = self.paths_since(PUBLISHED, commit).await?;
        if let Some(base) = &base {
            let own = self.paths_since(base, commit).await?;
            paths.retain(|path| own.contains(path));
        }
        let changes = self.changes_in(&self.unpublished(commit).await?, &[]).await?;
        paths.extend(changes.iter().map(|change| git::lossy(&change.path)));
        Ok(paths.into_iter().collect())
    }

    /// The lines that each unpushed commit up to this one adds and removes, in at most `limit` bytes.
    pub async fn unpublished_lines(&self, commit: &str, limit: usize) -> Result<Vec<u8>, GitError> {
        let mut lines = Vec::new();
        self.read_unpublished_lines(commit, limit, |piece| lines.extend_from_slice(piece)).await?;
        Ok(lines)
    }

    /// Like [`Branch::unpublished_lines`], in pieces that may end anywhere.
    pub async fn read_unpublished_lines(
        &self,
        commit: &str,
        limit: usize,
        visit: impl FnMut(&[u8]),
    ) -> Result<(), GitError> {
        let diff = ["diff-tree", "--stdin", "--root", "-p", "-c", "--unified=0", "--find-renames"];
        self.git(diff).input(self.unpublished(commit).await?).limit(limit).each_piece(visit).await
    }

    /// The pushed commits that would be gone if the remote's branch were set to this one.
    pub async fn dropped_by(&self, commit: &str) -> Result<Vec<Commit>, GitError> {
        let base = self.remote_tip(&self.base().await?).await?;
        self.log([PUBLISHED, "--not", commit].into_iter().chain(base.as_deref())).await
    }

    /// The files to which any of these commits adds a conflict marker.
    pub(super) async fn marked_files(&self, commits: &[Commit]) -> Result<Vec<String>, GitError> {
        let mut marked = BTreeSet::new();
        for change in self.changes_in(&ids(commits), &["-G^(<{7}|={7}|>{7})"]).await? {
            let mut before = Vec::new();
            for parent in &change.parents {
                before.push(self.count_markers(parent).await?);
            }
            let (ends, middles) = self.count_markers(&change.new.1).await?;
            // A line of `=` also underlines a heading, so it counts only in a merge, and if neither side has it.
            let adds_middle = before.len() > 1 && middles > before.iter().map(|it| it.1).sum();
            if adds_middle || before.iter().all(|it| ends > it.0) {
                marked.insert(git::lossy(&change.path));
            }
        }
        Ok(marked.into_iter().collect())
    }

    /// How many lines of a blob open or close a conflict, and how many part its sides.
    async fn count_markers(&self, blob: &str) -> Result<(usize, usize), GitError> {
        let text = match self.as_mirror().blob(blob, LARGEST_SEARCHED).await {
            Err(GitError::TooLarge(_)) => None,
            text => text?,
        };
        let text = text.unwrap_or_default();
        let count = |marker: &[u8]| {
            let rests = text.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(marker));
            rests.filter(|rest| rest.first().is_none_or(u8::is_ascii_whitespace)).count()
        };
        Ok((count(b"<<<<<<<") + count(b">>>>>>>"), count(b"=======")))
    }

    /// What each commit changes against all of its parents. `commits` has one id on each line.
    pub(super) async fn changes_in(&self, commits: &str, flags: &[&str]) -> Result<Vec<Changed>, GitError> {
        let diff = ["diff-tree", "--stdin", "--root", "-r", "-c", "-z", "--raw", "--no-renames"];
        Ok(diff::parse(&self.git(diff.iter().chain(flags).copied()).input(commits).bytes().await?))
    }

    async fn unpublished(&self, commit: &str) -> Result<String, GitError> {
        let base = self.remote_tip(&self.base().await?).await?;
        let list = ["rev-list", commit, "--not", PUBLISHED].into_iter().chain(base.as_deref());
        Ok(git::lossy(&self.git(list).bytes().await?))
    }

    /// The paths in which `commit` differs from where it leaves `other`.
    async fn paths_since(&self, other: &str, commit: &str) -> Result<BTreeSet<String>, GitError> {
        let fork = self.git(["merge-base", other, commit]).answer().await?;
        let diff = [
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
            fork.as_deref().unwrap_or(other),
            commit,
        ];
        Ok(git::fields(&self.git(diff).bytes().await?).map(git::lossy).collect())
    }
}

pub(super) fn ids(commits: &[Commit]) -> String {
    commits.iter().map(|commit| format!("{}\n", commit.id)).collect()
}
