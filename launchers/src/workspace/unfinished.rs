//! Keeps the edits of a turn that did not finish beside the branch, where no push takes them along.

use super::{Branch, Change, GitError, git};

/// By key: the files as they were left, in a commit on top of the agent's own; and the commit that it was handed.
const FILES: &str = "refs/hopgate/unfinished/";
const HANDED: &str = "refs/hopgate/handed/";

/// A checkout as a turn left it.
pub(super) struct Unfinished {
    pub(super) handed: String,
    pub(super) tip: String,
    pub(super) tree: String,
}

impl Branch {
    pub(super) async fn keep_unfinished(&self, key: &str, change: &Change) -> Result<(), GitError> {
        // Half a merge cannot be taken up again, so only its files are kept.
        let tip = if change.is_on_branch && change.merging.is_none() { &change.tip } else { &change.handed };
        let files = self.scratch_commit(&change.tree, &[tip]).await?;
        self.set_refs(&[(format!("{FILES}{key}"), &files), (format!("{HANDED}{key}"), &change.handed)]).await
    }

    /// What was set aside under a key, or else the files of a change that was taken off the branch.
    pub(super) async fn unfinished(&self, key: &str) -> Result<Option<Unfinished>, GitError> {
        let (files, handed, tip) = match self.find(&format!("{FILES}{key}")).await? {
            Some(files) => {
                (files.clone(), self.commit(&format!("{HANDED}{key}")).await?, format!("{files}^"))
            }
            None => match self.landed(key).await?.filter(|landed| landed.withheld) {
                Some(landed) => (landed.commit, landed.before.clone(), landed.before),
                None => return Ok(None),
            },
        };
        let (handed, tip) = (git::resolve(&self.path, &handed).await?, git::resolve(&self.path, &tip).await?);
        let tree = self.tree_of(&files).await?;
        Ok(handed.zip(tip).map(|(handed, tip)| Unfinished { handed, tip, tree }))
    }

    /// Drops the edits kept under this key.
    pub async fn forget_unfinished(&self, key: &str) -> Result<(), GitError> {
        self.set_refs(&[(format!("{FILES}{key}"), ""), (format!("{HANDED}{key}"), "")]).await
    }

    /// The paths that the edits kept under this key change. `None` if there are no such edits.
    pub async fn unfinished_paths(&self, key: &str) -> Result<Option<Vec<String>>, GitError> {
        match self.unfinished(key).await? {
            Some(Unfinished { handed, tree, .. }) => self.paths_between(&handed, &tree).await.map(Some),
            None => Ok(None),
        }
    }
}
