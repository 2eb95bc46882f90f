//! Finds out whether two commits of a remote would merge, and changes nothing.

use super::{
    error::GitError,
    git::{self, Git},
    mirror::Mirror,
};

impl Mirror {
    /// The paths in which two of its commits conflict. `None` if they merge.
    pub async fn conflicts(&self, ours: &str, theirs: &str) -> Result<Option<Vec<String>>, GitError> {
        if let Some(name) = [ours, theirs].into_iter().find(|name| !git::is_id(name)) {
            return Err(GitError::UnknownRef(name.into()));
        }
        // What the merge writes is not the remote's, so it stays out of the mirror.
        let scratch = tempfile::Builder::new().prefix("merge-").tempdir_in(&self.path)?;
        std::fs::create_dir(scratch.path().join("info"))?;
        std::fs::write(scratch.path().join("info/alternates"), "../objects\n")?;
        let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
        let objects = scratch.path().to_string_lossy();
        let output = Git::new(&self.path, merge).envs([("GIT_OBJECT_DIRECTORY", &*objects)]).output().await?;
        let mut fields = git::fields(&output.stdout).map(git::lossy);
        match (output.status.code(), fields.next()) {
            (Some(0), Some(_)) => Ok(None),
            (Some(1), Some(_)) => Ok(Some(fields.collect())),
            _ => Err(GitError::of(&output, &self.path)),
        }
    }
}
