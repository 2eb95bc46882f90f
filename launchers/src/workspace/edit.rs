//! Commits new contents of a branch's files, with no checkout.

use super::{
    branch::{Branch, LANDED, Landed},
    commit::Author,
    diff,
    error::GitError,
    git,
    lock::lock,
    store,
};

impl Branch {
    /// A plain file at the branch's tip. `None` if there is none, or it has more than `limit` bytes.
    pub async fn plain_file(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>, GitError> {
        let Some((_, id)) = self.mode_and_id(&self.head().await?, path).await? else { return Ok(None) };
        match store::blob(&self.path, &id, limit).await {
            Err(GitError::TooLarge(_)) => Ok(None),
            content => content,
        }
    }

    /// Replaces the contents of plain files, which keep their modes, in one commit. That is a change under `key`.
    pub async fn replace_files(
        &self,
        key: &str,
        files: &[(String, Vec<u8>)],
        author: &Author,
        message: &str,
    ) -> Result<Landed, GitError> {
        let _lock = lock(&self.path).await;
        let (head, mut entries) = (self.head().await?, Vec::new());
        for (path, content) in files {
            let missing = || GitError::Failed(format!("the branch has no plain file {path:?}"));
            let (mode, _) = self.mode_and_id(&head, path).await?.ok_or_else(missing)?;
            let id = self.git(["hash-object", "-w", "--stdin"]).input(content.clone()).text().await?;
            entries.push(diff::index_entry(&(mode, id), path.as_bytes()));
        }
        let folder = tempfile::tempdir_in(&self.path)?;
        let index = folder.path().join("index").to_string_lossy().into_owned();
        let indexed = |args: &[&str]| self.git(args.iter().copied()).envs([("GIT_INDEX_FILE", &*index)]);
        indexed(&["read-tree", &head]).text().await?;
        indexed(&["update-index", "-z", "--index-info"]).input(git::joined(entries)).text().await?;
        let tree = indexed(&["write-tree"]).text().await?;
        let commit = self.write_commit(&tree, std::slice::from_ref(&head), author, message).await?;
        self.record(key, LANDED, &commit, &head).await
    }

    async fn mode_and_id(&self, commit: &str, path: &str) -> Result<Option<(String, String)>, GitError> {
        let entries = store::list(&self.path, [commit, "--", path]).await?;
        let file = entries.into_iter().find(|entry| entry.is_file() && entry.path == path.as_bytes());
        Ok(file.map(|entry| (entry.mode, entry.id)))
    }

    /// The start of the difference between two commits, for reading, and whether that is all of it.
    pub async fn diff_start(&self, from: &str, to: &str, limit: usize) -> Result<(String, bool), GitError> {
        let (mut start, args) =
            (Vec::new(), ["diff-tree", "-p", "--find-renames", "--end-of-options", from, to]);
        // A piece that crosses the limit is not shown, so there is room for one more.
        let diff = self.git(args).limit(limit.saturating_add(git::PIECE));
        match diff.each_piece(|piece| start.extend_from_slice(piece)).await {
            Ok(()) if start.len() <= limit => Ok((git::lossy(&start), true)),
            Ok(()) | Err(GitError::TooLarge(_)) => {
                Ok((git::lossy(start.get(..limit).unwrap_or(&start)), false))
            }
            Err(error) => Err(error),
        }
    }
}
