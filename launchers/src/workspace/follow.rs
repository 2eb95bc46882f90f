//! Keeps a branch in step with the remote: with what others push to it, take from it, or merge.

use super::{
    Author, Branch, GitError, Mirror,
    branch::{HEAD, PUBLISHED, SEEN_BASE, START},
    lock::lock,
};

/// How the branch took up what others pushed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Followed {
    /// It has all of it.
    Yes,
    /// It conflicts with commits that are not pushed yet, so the branch stays as it was.
    Conflict,
    /// The remote's branch was merged or deleted, so it has started again from the base.
    Restarted,
    /// History was replaced, and the commits that were not pushed yet do not fit on it. They are withheld.
    Dropped,
}

/// What a branch follows. Start from [`Following::default`] and set the fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Following {
    /// The full ref of the mirror that holds the branch as the remote has it.
    pub tracked: Option<String>,
    /// Whether it moves with its base while it has no change of its own, and starts again there once it is deleted.
    pub base: bool,
    /// The last commit of its pull request, if that has been merged. It then starts again from the base.
    pub merged: Option<String>,
}

impl Branch {
    /// Copies the mirror's branches, and takes up what others have pushed to `tracked`, a full ref of the mirror.
    pub async fn follow(
        &self,
        mirror: &Mirror,
        tracked: Option<&str>,
        author: &Author,
    ) -> Result<Followed, GitError> {
        self.catch_up(mirror, &Following { tracked: tracked.map(Into::into), ..Following::default() }, author)
            .await
    }

    /// Like [`Branch::follow`], and with the base too.
    pub async fn catch_up(
        &self,
        mirror: &Mirror,
        following: &Following,
        author: &Author,
    ) -> Result<Followed, GitError> {
        let _lock = lock(&self.path).await;
        let [before, refs] = self.copy_refs(mirror, following.tracked.as_deref()).await?;
        let base = refs.get(&format!("refs/heads/{}", self.base().await?));
        let (published, start) = (self.commit(PUBLISHED).await?, self.first().await?);
        let seen = refs.get(SEEN_BASE).unwrap_or(&start);
        let moved_base = base.filter(|base| *base != seen);
        if let (Some(base), true) = (moved_base, refs.contains_key(SEEN_BASE))
            && !self.contains(base, seen).await?
        {
            self.mark_removed(seen).await?;
        }

        let tracked = following.tracked.as_ref();
        let was_there = published != start || tracked.is_some_and(|name| before.contains_key(name));
        let followed = match (tracked.and_then(|name| refs.get(name)), base, &following.merged) {
            (_, Some(base), Some(merged)) => {
                if self.has_commit(merged).await? {
                    self.mark_removed(merged).await?;
                }
                self.start_again(base, author).await?
            }
            (Some(theirs), ..) if *theirs != published => self.take(theirs, was_there, author).await?,
            (None, Some(base), _) if following.base && was_there && tracked.is_some() => {
                self.start_again(base, author).await?
            }
            _ => Followed::Yes,
        };
        if let (Some(base), true) = (base, following.base) {
            let is_unpushed = !was_there && tracked.is_none_or(|name| !refs.contains_key(name));
            let head = self.head().await?;
            if is_unpushed && head == start && head != *base {
                self.set_refs(&[(HEAD, base), (START, base), (PUBLISHED, base)]).await?;
            } else if moved_base.is_some() && is_unpushed && !self.contains(base, &start).await? {
                if self.start_again(base, author).await? == Followed::Dropped {
                    return Ok(Followed::Dropped);
                }
            } else if moved_base.is_some() && self.contains(base, &head).await? {
                self.set_refs(&[(HEAD, base)]).await?;
            }
        }
        if let Some(base) = base.filter(|base| refs.get(SEEN_BASE) != Some(base)) {
            self.set_refs(&[(SEEN_BASE, base)]).await?;
        }
        Ok(followed)
    }

    /// Takes up the remote branch's new tip. `was_there` if the remote is known to have had the branch before.
    async fn take(&self, theirs: &str, was_there: bool, author: &Author) -> Result<Followed, GitError> {
        let (ours, published) = (self.head().await?, self.commit(PUBLISHED).await?);
        // A rewrite of ours may have arrived although its answer did not.
        let is_ours = self.contains(&ours, theirs).await? && !self.contains(&published, theirs).await?;
        if was_there && !is_ours && !self.contains(theirs, &published).await? {
            self.mark_removed(&published).await?;
            let (mut updates, is_whole) = self.move_unpublished(theirs, author).await?;
            updates.push((PUBLISHED.into(), theirs.into()));
            if !self.contains(theirs, START).await? {
                let common = self.git(["merge-base", theirs, START]).answer().await?;
                updates.push((START.into(), common.unwrap_or_else(|| theirs.into())));
            }
            self.set_refs(&updates).await?;
            return Ok(if is_whole { Followed::Yes } else { Followed::Dropped });
        }
        let head = if ours == published || self.contains(theirs, &ours).await? {
            theirs.to_owned()
        } else if self.contains(&ours, theirs).await? {
            ours
        } else if let (tree, None) = self.merge(&ours, theirs).await? {
            self.write_commit(&tree, &[ours, theirs.into()], author, "Merge what was pushed meanwhile")
                .await?
        } else {
            return Ok(Followed::Conflict);
        };
        self.set_refs(&[(HEAD, &*head), (PUBLISHED, theirs)]).await.map(|()| Followed::Yes)
    }

    /// Leaves what was pushed behind, and keeps what was not.
    async fn start_again(&self, base: &str, author: &Author) -> Result<Followed, GitError> {
        self.mark_removed(&self.commit(PUBLISHED).await?).await?;
        let (mut updates, is_whole) = self.move_unpublished(base, author).await?;
        updates.extend([START, PUBLISHED].map(|name| (name.to_owned(), base.to_owned())));
        self.set_refs(&updates).await?;
        Ok(if is_whole { Followed::Restarted } else { Followed::Dropped })
    }
}
