//! Puts a checkout's change, or the base, onto the branch.

use super::{
    Author, Branch, Change, Commit, GitError, Landed,
    branch::{ASIDE, BEFORE, HEAD, LANDED, WITHHELD},
    lock::lock,
    rebuild::Rebuilt,
};

/// What became of a change, and what of it had to be altered.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Landing {
    /// `None` if nothing was left of it.
    pub landed: Option<Landed>,
    /// Whether its commits became one, as they were too many or an earlier one held conflict markers.
    pub is_squashed: bool,
    /// The submodules and nested repositories that it pointed at commits which only the checkout has.
    pub unpinned: Vec<String>,
}

/// How merging the base in came out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Merged {
    /// The branch has all of the base already.
    UpToDate,
    /// The branch has it now.
    Clean(Landed),
    /// These paths conflict, and the branch has not moved.
    Conflict(Vec<String>),
}

impl Branch {
    /// Commits a checkout's change on top of the branch, or beside it if the two conflict.
    pub async fn land(
        &self,
        key: &str,
        change: Change,
        author: &Author,
        message: &str,
    ) -> Result<Landed, GitError> {
        match self.land_commits(key, change, author, message, &str::to_owned).await?.landed {
            Some(landed) => Ok(landed),
            None => {
                let head = self.head().await?;
                self.record(key, LANDED, &head, &head).await
            }
        }
    }

    /// Like [`Branch::land`]. `message` is for what was left uncommitted, and the agent's own go through `clean`.
    pub async fn land_commits(
        &self,
        key: &str,
        change: Change,
        author: &Author,
        message: &str,
        clean: &(dyn Fn(&str) -> String + Sync),
    ) -> Result<Landing, GitError> {
        let _lock = lock(&self.path).await;
        let Rebuilt { tip, commits, is_squashed, unpinned } =
            self.rebuild(&change, author, message, clean).await?;
        let landed = self.place(key, &tip, &commits, &change.handed, change.is_on_branch, author).await?;
        Ok(Landing { landed, is_squashed, unpinned })
    }

    /// Puts commits that were made on `handed`, and end in `tip`, on the branch or beside it. The caller has the lock.
    pub(super) async fn place(
        &self,
        key: &str,
        tip: &str,
        commits: &[Commit],
        handed: &str,
        is_on_branch: bool,
        author: &Author,
    ) -> Result<Option<Landed>, GitError> {
        let head = self.head().await?;
        let holds_removed = self.holds_removed(tip, &head).await?;
        let builds_on_handed = self.contains(tip, handed).await?;
        let is_rewrite = is_on_branch && !builds_on_handed;
        let new_head = if is_rewrite {
            // It stands for the whole branch, so it must not drop what came meanwhile.
            (head == handed && !holds_removed).then(|| tip.to_owned())
        } else if builds_on_handed && !holds_removed && self.contains(tip, &head).await? {
            Some(tip.to_owned())
        } else {
            self.replay(commits, &head, author).await?.map(|replayed| replayed.tip)
        };
        Ok(match new_head {
            _ if tip == handed => None,
            Some(new) if new == head => None,
            Some(new) => Some(self.record(key, LANDED, &new, &head).await?),
            // A rebase copies commits, so a removed one may be in it under another name.
            None if holds_removed || self.holds_removed(handed, &head).await? => {
                Some(self.record(key, WITHHELD, tip, handed).await?)
            }
            None => Some(self.record(key, ASIDE, tip, handed).await?),
        })
    }

    /// Merges the base, as it was last fetched, into the branch. The result is a change under `key`.
    pub async fn merge_base(&self, key: &str, author: &Author, message: &str) -> Result<Merged, GitError> {
        let _lock = lock(&self.path).await;
        let (head, name) = (self.head().await?, self.base().await?);
        let base = self.remote_tip(&name).await?.ok_or(GitError::UnknownRef(name))?;
        if self.contains(&head, &base).await? {
            return Ok(Merged::UpToDate);
        }
        let commit = match self.merge(&head, &base).await? {
            _ if self.contains(&base, &head).await? => base,
            (tree, None) => self.write_commit(&tree, &[head.clone(), base], author, message).await?,
            (_, Some(paths)) => return Ok(Merged::Conflict(paths)),
        };
        Ok(Merged::Clean(self.record(key, LANDED, &commit, &head).await?))
    }

    pub(super) async fn record(
        &self,
        key: &str,
        kind: &str,
        commit: &str,
        before: &str,
    ) -> Result<Landed, GitError> {
        let mut updates = vec![(format!("{kind}{key}"), commit), (format!("{BEFORE}{key}"), before)];
        updates.extend((kind == LANDED).then(|| (HEAD.into(), commit)));
        self.set_refs(&updates).await?;
        Ok(Landed {
            commit: commit.into(),
            aside: kind != LANDED,
            withheld: kind == WITHHELD,
            before: before.into(),
        })
    }
}
