//! Writes an agent's commits anew, so that nothing in them but files, messages and order is the agent's choice.

use std::collections::HashMap;

use super::{
    Author, Branch, Change, Commit, GitError,
    branch::HEAD,
    diff::{self, Changed},
    git, history,
    replay::EXCLUDE_REMOTE,
    store::{self, GITLINK},
};

/// More commits in one turn become one.
const MOST_COMMITS: usize = 250;
const LONGEST_MESSAGE: usize = 64 << 10;

/// An agent's commits as the gateway has written them.
pub(super) struct Rebuilt {
    pub(super) tip: String,
    /// Parents first. There are none if the agent only moved to a commit that exists.
    pub(super) commits: Vec<Commit>,
    /// Whether several commits had to become one.
    pub(super) is_squashed: bool,
    /// The paths of submodules and nested repositories whose new commit exists only in the checkout.
    pub(super) unpinned: Vec<String>,
}

impl Branch {
    /// `message` is for what the agent left uncommitted, and `clean` makes one of its own messages fit to push.
    pub(super) async fn rebuild(
        &self,
        change: &Change,
        author: &Author,
        message: &str,
        clean: &(dyn Fn(&str) -> String + Sync),
    ) -> Result<Rebuilt, GitError> {
        let mut tip = change.tip.clone();
        if change.merging.is_some() || change.tree != self.tree_of(&tip).await? {
            let parents = Vec::from_iter([&*tip].into_iter().chain(change.merging.as_deref()));
            tip = self.scratch_commit(&change.tree, &parents).await?;
        }
        let own = async |tip: &str| {
            self.log([tip].into_iter().chain(EXCLUDE_REMOTE).chain([HEAD, &change.handed])).await
        };
        let mut commits = own(&tip).await?;
        for commit in &mut commits {
            let is_rest = commit.id == tip && tip != change.tip;
            commit.message = if is_rest { message.into() } else { clean(&commit.message) };
        }

        let may_have_markers = change.is_conflicted
            || commits.iter().any(|commit| commit.parents.len() > 1)
            || !self.contains(&tip, &change.handed).await?;
        let mut is_squashed = commits.len() > MOST_COMMITS;
        is_squashed = is_squashed || (may_have_markers && !self.marked_files(&commits).await?.is_empty());
        if is_squashed {
            let one = self.squash(&commits, &change.tree).await?;
            (tip, commits) = (one.id.clone(), vec![one]);
            let marked = if may_have_markers { self.marked_files(&commits).await? } else { Vec::new() };
            if !marked.is_empty() {
                let names = Vec::from_iter(marked.iter().take(20).map(|path| format!("{path:?}"))).join(", ");
                return Err(GitError::Unfinished(format!("conflict markers are left in {names}")));
            }
        }

        let unknown = self.unknown_pins(&commits, change).await?;
        let mut new: HashMap<String, String> = HashMap::new();
        for commit in &mut commits {
            commit.tree = self.without_pins(&commit.tree, &unknown).await?;
            for parent in &mut commit.parents {
                *parent = new.get(parent).unwrap_or(parent).clone();
            }
            commit.message.truncate(commit.message.floor_char_boundary(LONGEST_MESSAGE));
            (commit.author_name, commit.author_email) = (author.name.clone(), author.email.clone());
            let id = match commit.parents.as_slice() {
                [parent] if !unknown.is_empty() && commit.tree == self.tree_of(parent).await? => {
                    parent.clone()
                }
                parents => self.write_commit(&commit.tree, parents, author, &commit.message).await?,
            };
            new.insert(std::mem::replace(&mut commit.id, id.clone()), id);
        }
        commits.retain(|commit| !commit.parents.contains(&commit.id));
        let mut unpinned = Vec::from_iter(unknown.iter().map(|pin| git::lossy(&pin.path)));
        unpinned.sort();
        unpinned.dedup();
        Ok(Rebuilt { tip: new.remove(&tip).unwrap_or(tip), commits, is_squashed, unpinned })
    }

    /// One commit with the last tree and all messages, on the commits that these were made on.
    async fn squash(&self, commits: &[Commit], tree: &str) -> Result<Commit, GitError> {
        let own: std::collections::HashSet<_> = commits.iter().map(|commit| &commit.id).collect();
        let mut parents: Vec<&str> = Vec::new();
        for parent in commits.iter().flat_map(|commit| &commit.parents).filter(|parent| !own.contains(parent))
        {
            if !parents.contains(&parent.as_str()) && parents.len() < MOST_COMMITS {
                parents.push(parent);
            }
        }
        Ok(Commit {
            id: self.scratch_commit(tree, &parents).await?,
            tree: tree.into(),
            parents: parents.into_iter().map(Into::into).collect(),
            message: Vec::from_iter(commits.iter().map(|commit| commit.message.trim())).join("\n\n"),
            ..Commit::default()
        })
    }

    /// Where these commits point a submodule at a commit that nobody else could fetch.
    async fn unknown_pins(&self, commits: &[Commit], change: &Change) -> Result<Vec<Changed>, GitError> {
        let mut unknown: Vec<Changed> = Vec::new();
        for mut pin in self.changes_in(&history::ids(commits), &[]).await? {
            if pin.new.0 != GITLINK {
                continue;
            }
            let path = git::lossy(&pin.path);
            let handed = store::list(&self.path, [&change.handed, "--", &path]).await?;
            let mut is_known = handed.iter().any(|entry| entry.id == pin.new.1);
            if let Some((_, mirror)) = change.submodules.iter().find(|(at, _)| *at == path) {
                is_known = is_known || git::resolve(mirror, &pin.new.1).await?.is_some();
            }
            if !is_known {
                if let Some(earlier) = unknown.iter().find(|it| it.path == pin.path && it.new == pin.old) {
                    pin.old = earlier.old.clone();
                }
                unknown.push(pin);
            }
        }
        Ok(unknown)
    }

    /// The tree with each of these pins as it was before.
    async fn without_pins(&self, tree: &str, pins: &[Changed]) -> Result<String, GitError> {
        if pins.is_empty() {
            return Ok(tree.into());
        }
        let entries = store::list(&self.path, ["-r", tree]).await?;
        let held =
            pins.iter().filter(|pin| entries.iter().any(|it| it.path == pin.path && it.id == pin.new.1));
        let edits = git::joined(held.map(|pin| diff::index_entry(&pin.old, &pin.path)));
        let folder = tempfile::tempdir_in(&self.path)?;
        let index = folder.path().join("index").to_string_lossy().into_owned();
        let git = |args: &[&str]| self.git(args.iter().copied()).envs([("GIT_INDEX_FILE", &*index)]);
        git(&["read-tree", tree]).text().await?;
        git(&["update-index", "-z", "--index-info"]).input(edits).text().await?;
        git(&["write-tree"]).text().await
    }
}
