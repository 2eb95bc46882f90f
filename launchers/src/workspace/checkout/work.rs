//! Takes what an agent has done out of its checkout: its commits, and its files as it left them.

use std::path::PathBuf;

use super::{Checkout, OWN_GIT, Phase, Position, State, SubmoduleEdit, scan::Scan};
use crate::workspace::{Branch, GitError, git, lock::lock};

/// The files whose content git's strict check may refuse, and the word by which it says so.
const CHECKED_FILES: [(&str, &str); 2] = [(".gitmodules", "gitmodules"), (".gitattributes", "gitattributes")];

/// What an agent has changed, ready for [`Branch::land`]. Its objects are in the branch's repository.
#[derive(Debug)]
pub struct Change {
    /// The commit that the checkout was at before.
    pub(crate) handed: String,
    /// The commit that the agent left it at.
    pub(crate) tip: String,
    /// Whether that is on the thread's branch, and not on another of the agent's.
    pub(crate) is_on_branch: bool,
    /// The other side of a merge that the agent has not committed.
    pub(crate) merging: Option<String>,
    pub(crate) is_conflicted: bool,
    /// The files as the agent left them.
    pub(crate) tree: String,
    /// The path and mirror of each submodule that is checked out.
    pub(crate) submodules: Vec<(String, PathBuf)>,
}

/// All that a turn has left in a checkout.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Work {
    /// What can be committed.
    pub change: Option<Change>,
    /// The repositories inside it, which are left out.
    pub nested: Vec<String>,
    /// The paths that are left out because they cannot be read, or git does not allow them.
    pub left_out: Vec<String>,
    /// Why the agent's own commits could not be taken. The change then has only its files.
    pub unread_commits: Option<String>,
    /// What was edited inside submodules, which stays there.
    pub submodule_edits: Vec<SubmoduleEdit>,
    /// Whether the checkout is just as it was handed over, and needs no reset.
    pub is_untouched: bool,
}

impl Checkout {
    /// What has changed in it, if anything, and the nested repositories that are left out of that.
    pub async fn change(&self) -> Result<(Option<Change>, Vec<String>), GitError> {
        let work = self.work(&Branch::at(self.state()?.source)).await?;
        Ok((work.change, work.nested))
    }

    /// What the agent has done since the last update.
    pub async fn work(&self, branch: &Branch) -> Result<Work, GitError> {
        let _lock = lock(&self.own).await;
        let state = self.open(&branch.path, &branch.head().await?).await?;
        let mut work = self.gather(branch, &state).await?;
        work.submodule_edits = self.submodule_edits().await?;
        State { kept: work.left_out.iter().take(1000).cloned().collect(), ..state }.write(&self.own)?;
        Ok(work)
    }

    pub(super) async fn gather(&self, branch: &Branch, state: &State) -> Result<Work, GitError> {
        debug_assert_eq!(state.phase, Phase::Whole);
        let (handed, position) = (&state.commit, Position::of(&self.path));
        if position.is_rebasing {
            return Err(GitError::Unfinished("a rebase is still under way".into()));
        }
        let pins = self.moved_submodules().await?;
        if position.is_at(handed) && pins.is_empty() && self.is_untouched(&branch.path, handed).await? {
            return Ok(Work { is_untouched: true, ..Work::default() });
        }
        let (mut unread_commits, mut change) = (None, None);
        let Position { head, branch: own, mut is_on_branch, mut merging, .. } = position;
        let mut tip = head.unwrap_or_else(|| handed.clone());
        let was_known = !is_on_branch && branch.has_commit(&tip).await?;
        match self.export(branch, handed, [Some(&tip), merging.as_ref()]).await {
            Ok(()) => {}
            Err(error @ GitError::Sandbox(_)) => return Err(error),
            Err(error) => (unread_commits, tip, merging) = (Some(error.to_string()), handed.clone(), None),
        }
        let Scan { mut tree, nested, left_out, is_conflicted } =
            self.export_files(branch, &tip, &pins).await?;

        // An agent that only went to look at another commit has its work on the branch, if it has any.
        if let Some(own) = own.filter(|_| was_known && merging.is_none())
            && tree == branch.tree_of(&tip).await?
            && self.export(branch, handed, [Some(&own), None]).await.is_ok()
        {
            (tree, tip, is_on_branch) = (branch.tree_of(&own).await?, own, true);
        }
        if tip != *handed || merging.is_some() || tree != branch.tree_of(handed).await? {
            branch
                .adopt_lfs([&tip, &tree], handed, [(self.path.clone(), ".git"), (self.own.clone(), OWN_GIT)])
                .await?;
            let submodules =
                self.submodules().into_iter().map(|(_, state)| (state.place, state.source)).collect();
            let handed = handed.clone();
            change = Some(Change { handed, tip, is_on_branch, merging, is_conflicted, tree, submodules });
        }
        Ok(Work { change, nested, left_out, unread_commits, ..Work::default() })
    }

    /// Brings the agent's commits into the branch's repository, where no ref names them.
    async fn export(
        &self,
        branch: &Branch,
        handed: &str,
        tips: [Option<&String>; 2],
    ) -> Result<(), GitError> {
        let [head, _] = tips;
        let tips = Vec::from_iter(tips.into_iter().flatten().filter(|tip| *tip != handed));
        if tips.is_empty() {
            return Ok(());
        }
        let known = branch.all_refs().await?;
        let known = known.values().map(String::as_str).chain([handed]).map(|id| format!("^{id}\n"));
        let wanted: String = tips.iter().map(|tip| format!("{tip}\n")).chain(known).collect();
        // Only its objects are read, and `open` has just replaced their list of alternates.
        let pack = self
            .git(&branch.path, ["pack-objects", "--quiet", "--revs", "--no-use-bitmap-index", "--stdout"]);
        let pack = pack.env("GIT_OBJECT_DIRECTORY", self.path.join(".git/objects")).stdin(wanted.into());
        branch.receive(self.run(pack).await?).await?;
        for tip in tips {
            if !branch.has_commit(tip).await? {
                return Err(GitError::UnknownRef(tip.clone()));
            }
        }
        // As after a `git init` in place of the checkout's own `.git`.
        match head {
            Some(head) if branch.git(["merge-base", head, handed]).answer().await?.is_none() => {
                Err(GitError::Unsupported("they share no history with the branch".into()))
            }
            _ => Ok(()),
        }
    }

    /// Brings the working folder's files there too, as a tree.
    async fn export_files(
        &self,
        branch: &Branch,
        tip: &str,
        pins: &[(String, String)],
    ) -> Result<Scan, GitError> {
        let (old_tree, mut refused) = (branch.tree_of(tip).await?, Vec::new());
        loop {
            let scan = self.scan(&branch.path, tip, pins, &refused).await?;
            if scan.tree == old_tree {
                return Ok(scan);
            }
            if !git::is_id(&scan.tree) {
                return Err(GitError::Failed("it wrote no tree".into()));
            }
            let pack = self.git(&branch.path, ["pack-objects", "--quiet", "--revs", "--stdout"]);
            let pack = self.run(pack.stdin(format!("{}\n^{old_tree}\n", scan.tree).into())).await?;
            let Err(error) = branch.receive(pack).await else { return Ok(scan) };
            let is_cause =
                |(name, word): &(&str, &str)| error.to_string().contains(word) && !refused.contains(name);
            refused.push(CHECKED_FILES.into_iter().find(is_cause).ok_or(error)?.0);
        }
    }
}
