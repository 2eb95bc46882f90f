//! Moves commits onto another commit, which is how a change leaves behind history that was removed.

use std::collections::HashMap;

use super::{
    Author, Branch, Commit, GitError,
    branch::{BEFORE, HEAD, LANDED, PUBLISHED, REMOVED, WITHHELD},
    git,
    lock::lock,
};

/// Arguments for `rev-list` that leave out what the remote has or had.
pub(super) const EXCLUDE_REMOTE: [&str; 5] =
    ["--not", PUBLISHED, "--branches", "--tags", "--glob=refs/hopgate/removed"];

/// Ref names and their new commits, for one transaction.
pub(super) type Updates = Vec<(String, String)>;

/// Commits that were moved.
pub(super) struct Replayed {
    pub(super) tip: String,
    /// What each commit has become.
    new: HashMap<String, String>,
}

impl Branch {
    /// The keys of the changes that are on the branch and not pushed.
    pub async fn unpublished_keys(&self) -> Result<Vec<String>, GitError> {
        if self.head().await? == self.commit(PUBLISHED).await? {
            return Ok(Vec::new());
        }
        let waiting = self.git(["rev-list", HEAD, "--not", PUBLISHED]).text().await?;
        let refs = self.all_refs().await?.into_iter().filter(|(_, commit)| waiting.contains(commit));
        Ok(refs.filter_map(|(name, _)| Some(name.strip_prefix(LANDED)?.to_owned())).collect())
    }

    /// Takes an unpushed change off the branch. Later changes stay, unless they cannot do without it.
    /// Returns whether they could.
    pub async fn withdraw(&self, key: &str, author: &Author) -> Result<bool, GitError> {
        let _lock = lock(&self.path).await;
        let Some(landed) = self.landed(key).await?.filter(|landed| !landed.aside) else { return Ok(true) };
        let published = self.commit(PUBLISHED).await?;
        let mut onto = git::resolve(&self.path, &landed.before).await?.unwrap_or_else(|| published.clone());
        if self.contains(&published, &onto).await? {
            onto = published;
        }
        self.mark_removed(&landed.commit).await?;
        let (updates, is_whole) = self.move_unpublished(&onto, author).await?;
        let mut updates: HashMap<_, _> = updates.into_iter().collect();
        updates
            .extend([(format!("{LANDED}{key}"), String::new()), (format!("{WITHHELD}{key}"), landed.commit)]);
        self.set_refs(&Vec::from_iter(updates)).await.map(|()| is_whole)
    }

    pub(super) async fn mark_removed(&self, tip: &str) -> Result<(), GitError> {
        self.set_refs(&[(format!("{REMOVED}{tip}"), tip)]).await
    }

    /// Whether `commit` comes after a removed commit that neither `kept` nor the base has.
    pub(super) async fn holds_removed(&self, commit: &str, kept: &str) -> Result<bool, GitError> {
        if !self.all_refs().await?.keys().any(|name| name.starts_with(REMOVED)) {
            return Ok(false);
        }
        let base = self.remote_tip(&self.base().await?).await?;
        let count = ["rev-list", "--count", commit, "--not", kept].into_iter().chain(base.as_deref());
        let all = self.git(count.clone()).text().await?;
        Ok(all != self.git(count.chain(["--glob=refs/hopgate/removed"])).text().await?)
    }

    /// The updates that make the branch `onto` with the unpushed commits after it, and whether those fit there.
    /// If they do not, their changes are withheld.
    pub(super) async fn move_unpublished(
        &self,
        onto: &str,
        author: &Author,
    ) -> Result<(Updates, bool), GitError> {
        let commits = self.log([HEAD].into_iter().chain(EXCLUDE_REMOTE).chain([onto])).await?;
        // A rewrite that waits for its push holds copies of the old commits, which cannot be told from new ones.
        let is_rewrite = !self.contains(HEAD, PUBLISHED).await? && !self.contains(HEAD, onto).await?;
        let replayed = if is_rewrite { None } else { self.replay(&commits, onto, author).await? };
        let mut updates = vec![(HEAD.to_owned(), replayed.as_ref().map_or(onto, |it| &it.tip).to_owned())];
        let refs = self.all_refs().await?;
        for (name, old) in refs.iter().filter(|(_, old)| commits.iter().any(|commit| commit.id == **old)) {
            let Some(key) = name.strip_prefix(LANDED) else { continue };
            let Some(Replayed { new, .. }) = &replayed else {
                updates.extend([(name.clone(), String::new()), (format!("{WITHHELD}{key}"), old.clone())]);
                continue;
            };
            let before = format!("{BEFORE}{key}");
            let moved =
                |old: Option<&String>| old.and_then(|old| new.get(old)).map_or(onto, |new| new).to_owned();
            updates.extend([(name.clone(), moved(Some(old))), (before.clone(), moved(refs.get(&before)))]);
        }
        Ok((updates, replayed.is_some() || commits.is_empty()))
    }

    /// Applies each commit's own change on `onto`, in order. `None` if one conflicts.
    ///
    /// A merge stays one only where it brings in commits from elsewhere that were not removed.
    pub(super) async fn replay(
        &self,
        commits: &[Commit],
        onto: &str,
        author: &Author,
    ) -> Result<Option<Replayed>, GitError> {
        let (mut tip, mut new) = (onto.to_owned(), HashMap::new());
        for commit in commits {
            let Some((first, others)) = commit.parents.split_first() else { return Ok(None) };
            let mut parents = vec![tip.clone()];
            for other in others {
                let is_from_elsewhere = !new.contains_key(other) && !self.contains(&tip, other).await?;
                if is_from_elsewhere && !self.holds_removed(other, onto).await? {
                    parents.push(other.clone());
                }
            }
            let from = match others {
                _ if parents.len() == commit.parents.len() => first.clone(),
                // All that is left of such a merge is what it changed beyond merging.
                [other] => self.scratch_commit(&self.merge(first, other).await?.0, &[]).await?,
                _ => return Ok(None),
            };
            let Some(tree) = self.apply(&from, &commit.tree, &tip).await? else { return Ok(None) };
            if parents.len() > 1 || tree != self.tree_of(&tip).await? {
                tip =
                    self.write_commit(&tree, &parents, &author.standing_for(commit), &commit.message).await?;
            }
            new.insert(commit.id.clone(), tip.clone());
        }
        Ok(Some(Replayed { tip, new }))
    }

    /// The tree of `onto` with the change from the commit `from` to the tree `to`. `None` if they conflict.
    pub(super) async fn apply(&self, from: &str, to: &str, onto: &str) -> Result<Option<String>, GitError> {
        // Git before 2.40 cannot be told the merge base, so both sides are made its children.
        let (ours, theirs) =
            (self.scratch_commit(onto, &[from]).await?, self.scratch_commit(to, &[from]).await?);
        let (tree, conflicts) = self.merge(&ours, &theirs).await?;
        Ok(conflicts.is_none().then_some(tree))
    }

    /// The merged tree, and if there are conflicts their paths.
    pub(super) async fn merge(
        &self,
        ours: &str,
        theirs: &str,
    ) -> Result<(String, Option<Vec<String>>), GitError> {
        let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
        let output =
            self.git(merge.into_iter().chain(["--allow-unrelated-histories", ours, theirs])).output().await?;
        let mut fields = git::fields(&output.stdout).map(git::lossy);
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => Ok((tree, None)),
            (Some(1), Some(tree)) => Ok((tree, Some(fields.collect()))),
            _ => Err(GitError::of(&output, &self.path)),
        }
    }
}
