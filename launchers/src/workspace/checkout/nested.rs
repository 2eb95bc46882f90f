//! A checkout's submodules. Each is a checkout of its own, on its repository's mirror.
//!
//! Nothing is committed in a submodule. What an agent edits there stays in place, and comes out as a patch.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::{Checkout, Phase, Position, State};
use crate::workspace::{
    GitError, Mirror,
    git::{self, blocking},
    inside,
    lock::lock,
};

/// What differs in a submodule from a commit that its repository has.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SubmoduleEdit {
    /// The submodule's folder.
    pub path: String,
    /// For `git apply` in that folder. `None` if it cannot be made, as for a very large edit.
    pub patch: Option<Vec<u8>>,
}

impl Checkout {
    /// Checks a submodule out at `path`, which may lie in another submodule.
    /// Returns false, and leaves it as it is, if the agent's edits or files are in the way.
    pub async fn update_submodule(
        &self,
        path: &str,
        mirror: &Mirror,
        commit: &str,
    ) -> Result<bool, GitError> {
        let Some(inner) = self.submodule(path) else { return Ok(false) };
        let _lock = lock(&inner.own).await;
        if State::read(&inner.own).is_none_or(|state| state.source != mirror.path) {
            if !inner.is_empty() && State::read(&inner.own).is_none() {
                return Ok(false);
            }
            let state = State::read(&inner.own)
                .unwrap_or_else(|| State { commit: commit.into(), ..State::default() });
            State { source: mirror.path.clone(), place: path.into(), ..state }.write(&inner.own)?;
        }
        let state = inner.open(&mirror.path, commit).await?;
        if state.commit == commit {
            return Ok(true);
        }
        let is_free = inner.edit(&state).await?.is_none();
        if is_free {
            inner.force(&mirror.path, commit).await?;
        }
        Ok(is_free)
    }

    /// Empties the submodules that are checked out and not among these, unless they hold an edit.
    pub async fn keep_submodules(&self, paths: &[String]) -> Result<(), GitError> {
        let mut edited: Vec<String> = Vec::new();
        // The innermost come first, so that an edit there keeps the outer ones too.
        for (inner, state) in self.submodules().into_iter().rev().filter(|(_, it)| !paths.contains(&it.place))
        {
            // One that was only fetched for another caller has its `.git`. A folder without may be the project's own by now.
            let is_submodule = inside::is_folder(&inner.path, ".git");
            let holds_edit = edited.iter().any(|path| Path::new(path).starts_with(&state.place));
            if holds_edit || (is_submodule && inner.edit(&state).await?.is_some()) {
                edited.push(state.place);
                continue;
            }
            let root = self.path.clone();
            blocking(move || {
                if is_submodule {
                    inside::remove(&root, &state.place)?;
                    inside::make_folder(&root, &state.place)?;
                }
                std::fs::remove_dir_all(inner.own)
            })
            .await?;
        }
        Ok(())
    }

    /// Whether the files name submodules, or any is checked out. This takes no process.
    pub fn may_have_submodules(&self) -> bool {
        inside::metadata(&self.path, ".gitmodules").is_some() || !self.submodules().is_empty()
    }

    /// The submodules that the agent has put at another commit of their repository, and that commit.
    pub(super) async fn moved_submodules(&self) -> Result<Vec<(String, String)>, GitError> {
        let (all, mut moved) = (self.submodules(), Vec::new());
        for (inner, state) in &all {
            let is_nested =
                all.iter().any(|(outer, _)| outer.path != inner.path && inner.path.starts_with(&outer.path));
            let commit = inner.last_known(state).await?;
            moved.extend((!is_nested && commit != state.commit).then(|| (state.place.clone(), commit)));
        }
        Ok(moved)
    }

    pub(super) async fn submodule_edits(&self) -> Result<Vec<SubmoduleEdit>, GitError> {
        let mut edits = Vec::new();
        for (inner, state) in self.submodules() {
            edits.extend(inner.edit(&state).await?);
        }
        Ok(edits)
    }

    /// Those that are checked out, in the order of their paths.
    pub(super) fn submodules(&self) -> Vec<(Self, State)> {
        let folders = std::fs::read_dir(self.own.join("modules")).into_iter().flatten().flatten();
        let states = folders.filter_map(|folder| State::read(&folder.path()));
        let mut all = Vec::from_iter(states.filter_map(|state| Some((self.submodule(&state.place)?, state))));
        all.sort_by(|(one, _), (other, _)| one.path.cmp(&other.path));
        all
    }

    /// `None` unless the path is a real folder. A mount would follow a link out of the workspace.
    fn submodule(&self, path: &str) -> Option<Self> {
        let is_plain = !path.is_empty() && !path.split('/').any(|part| part.eq_ignore_ascii_case(".git"));
        (is_plain && inside::is_folder(&self.path, path)).then(|| Self {
            path: self.path.join(path),
            own: self.own.join("modules").join(hex::encode(Sha256::digest(path))),
            sandbox: self.sandbox,
            patch_limit: self.patch_limit,
            excludes: None,
        })
    }

    /// The submodule's `HEAD` if its repository has that commit, and else the one that it was handed.
    async fn last_known(&self, state: &State) -> Result<String, GitError> {
        match Position::of(&self.path)
            .head
            .filter(|head| *head != state.commit && state.phase == Phase::Whole)
        {
            Some(head) if git::resolve(&state.source, &head).await?.as_ref() == Some(&head) => Ok(head),
            _ => Ok(state.commit.clone()),
        }
    }

    async fn edit(&self, state: &State) -> Result<Option<SubmoduleEdit>, GitError> {
        if state.phase != Phase::Whole || self.is_empty() {
            return Ok(None);
        }
        let (source, commit) = (&state.source, self.last_known(state).await?);
        let patch = async {
            if self.is_untouched(source, &commit).await? {
                return Ok(Vec::new());
            }
            let tree = self.scan(source, &commit, &[], &[]).await?.tree;
            let diff = self.git(source, ["diff-tree", "-p", "--binary", "--find-renames", &commit, &tree]);
            self.run(diff.output_limit(self.patch_limit)).await
        };
        match patch.await {
            Ok(patch) if patch.is_empty() => Ok(None),
            Err(error @ GitError::Sandbox(_)) => Err(error),
            patch => Ok(Some(SubmoduleEdit { path: state.place.clone(), patch: patch.ok() })),
        }
    }
}
