//! Makes commits that have some files of one commit and the rest of another, for a check to run on.

use super::{Branch, GitError, diff, git};

impl Branch {
    /// The id of a commit's tree.
    pub async fn tree(&self, commit: &str) -> Result<String, GitError> {
        self.tree_of(commit).await
    }

    /// The paths in which two commits differ, each after git's letter for it, such as `A`, `D` or `M`.
    pub async fn statuses_between(&self, from: &str, to: &str) -> Result<Vec<(String, String)>, GitError> {
        let changes = self.changes_between(from, to).await?;
        Ok(changes.into_iter().map(|change| (change.status, git::lossy(&change.path))).collect())
    }

    /// A child of `commit` in which the paths that are `taken` are as in `other`, or gone if it lacks them.
    /// It is on no branch.
    pub async fn mix(
        &self,
        commit: &str,
        other: &str,
        taken: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<String, GitError> {
        let mut changes = self.changes_between(commit, other).await?;
        changes.retain(|change| taken(&git::lossy(&change.path)));
        // A file may take the place of a folder, so what goes comes first.
        changes.sort_by_key(|change| change.status != "D");
        let edits = git::joined(changes.iter().map(|change| diff::index_entry(&change.new, &change.path)));
        let folder = tempfile::tempdir_in(&self.path)?;
        let index = folder.path().join("index").to_string_lossy().into_owned();
        let git = |args: &[&str]| self.git(args.iter().copied()).envs([("GIT_INDEX_FILE", &*index)]);
        git(&["read-tree", commit]).text().await?;
        git(&["update-index", "-z", "--index-info"]).input(edits).text().await?;
        self.scratch_commit(&git(&["write-tree"]).text().await?, &[commit]).await
    }
}
