//! One agent's working folder. Every git command here runs in a sandbox, as the agent chose the files.
//!
//! Beside the folder `NAME` lies `NAME.gateway`, with the checkout's [`State`] and a git folder of the gateway's own.
//! So no setting, hook, filter, graft or replaced object of the agent's `.git` counts for the gateway's git.
//!
//! Invariant: a checkout is whole, or is made again. One that was cut short is never read as a change.

mod git_folder;
mod nested;
mod scan;
mod state;
mod work;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use self::{
    git_folder::Position,
    state::{Phase, State},
};
pub use self::{
    nested::SubmoduleEdit,
    work::{Change, Work},
};
use super::{
    Author, Branch, GitError, Mirror,
    git::{self, SETTINGS, blocking},
    inside,
    lock::lock,
    store,
    unfinished::Unfinished,
};
use crate::{Sandbox, sandbox::Confined};

const TIME_LIMIT: Duration = Duration::from_mins(15);
const LARGEST_CHANGE: usize = 256 << 20;
/// The gateway's git folder, within its own.
const OWN_GIT: &str = "git";
/// An agent's objects are read as they are, and not through an index of its making.
const CHECKOUT_SETTINGS: [&str; 4] =
    ["checkout.workers=0", "core.commitGraph=false", "core.multiPackIndex=false", "core.fsync=none"];

/// A working folder on a thread's branch.
#[derive(Debug, Clone)]
pub struct Checkout {
    path: PathBuf,
    /// The gateway's own folder.
    own: PathBuf,
    sandbox: Sandbox,
    excludes: Option<PathBuf>,
    patch_limit: usize,
}

impl Checkout {
    /// The checkout at this path, which the first update makes, along with the folder `PATH.gateway`.
    pub fn at(path: impl Into<PathBuf>, sandbox: Sandbox) -> Self {
        let path: PathBuf = path.into();
        Self {
            own: path.with_added_extension("gateway"),
            path,
            sandbox,
            excludes: None,
            patch_limit: LARGEST_CHANGE,
        }
    }

    /// The same checkout, which neither commits nor removes what this file lists in `.gitignore` syntax.
    /// The file need not exist.
    pub fn excluding(self, file: impl Into<PathBuf>) -> Self {
        Self { excludes: Some(file.into()), ..self }
    }

    /// The same checkout, which reads no more than this of a submodule's patch, and then gives none.
    pub fn with_patch_limit(self, patch_limit: usize) -> Self {
        Self { patch_limit, ..self }
    }

    /// Tells the agent's git of the file of [`Checkout::excluding`] as it is now.
    pub async fn exclude(&self) -> Result<(), GitError> {
        self.configure(&self.state()?.source).await
    }

    /// The commit that the agent was handed.
    pub fn commit(&self) -> Result<String, GitError> {
        Ok(self.state()?.commit)
    }

    /// Whether a merge or a rebase is under way in it.
    pub fn is_unfinished(&self) -> bool {
        let position = Position::of(&self.path);
        position.merging.is_some() || position.is_rebasing
    }

    /// Moves it to the branch's tip and keeps changes that an unfinished turn left.
    /// Returns false, and stays where it was, if those are in the way.
    pub async fn update(&self, branch: &Branch) -> Result<bool, GitError> {
        let _lock = lock(&self.own).await;
        let head = branch.head().await?;
        let state = self.open(&branch.path, &head).await?;
        if state.commit == head {
            return Ok(true);
        }
        if !Position::of(&self.path).is_at(&state.commit) {
            return Ok(false);
        }
        let (phase, kept) = match self.gather(branch, &state).await {
            Ok(Work { change: None, left_out, .. }) => (Phase::Moving, left_out),
            Ok(Work { change: Some(change), left_out, .. }) => {
                let Some(tree) = branch.apply(&state.commit, &change.tree, &head).await? else {
                    return Ok(false);
                };
                (Phase::Carrying(tree), left_out)
            }
            Err(error @ GitError::Sandbox(_)) => return Err(error),
            // The agent needs its turn to repair that.
            Err(_) => return Ok(false),
        };
        self.complete(State { commit: head, phase, kept, ..state }).await.map(|_| true)
    }

    /// Moves it to the branch's tip, whatever it holds. Files that git ignores stay, and so does what the last
    /// commit left out.
    pub async fn reset(&self, branch: &Branch) -> Result<(), GitError> {
        let _lock = lock(&self.own).await;
        self.force(&branch.path, &branch.head().await?).await
    }

    /// Keeps what a turn has left in it under `key`, off the branch, and moves it to the branch's tip. Safe to repeat.
    pub async fn set_aside(&self, branch: &Branch, key: &str) -> Result<(), GitError> {
        let work = self.work(branch).await?;
        if let Some(change) = &work.change {
            branch.keep_unfinished(key, change).await?;
        }
        if work.is_untouched { Ok(()) } else { self.reset(branch).await }
    }

    /// Gives it the files and commits that were set aside under `key`, in place of whatever it holds.
    pub async fn resume(&self, branch: &Branch, key: &str) -> Result<(), GitError> {
        let Some(Unfinished { handed, tip, tree }) = branch.unfinished(key).await? else { return Ok(()) };
        let _lock = lock(&self.own).await;
        let mut state = State::read(&self.own).unwrap_or_default();
        (state.source, state.commit, state.phase) =
            (branch.path.clone(), handed, Phase::Resuming { tip, tree });
        self.complete(state).await.map(drop)
    }

    /// Copies another agent's folder over this one, where neither is a repository's. Links stay links, and a file that
    /// is newer here stays: this agent may have worked on since an earlier hand-over.
    pub async fn copy_from(&self, folder: &Path) -> Result<(), GitError> {
        let copy =
            Confined::new("sh").args(["-c", r#"exec cp -RPpu --remove-destination "$0/." ."#]).arg(folder);
        let copy = copy.read(folder, folder).write(&self.path, &self.path).current_dir(&self.path);
        self.run(copy.time_limit(TIME_LIMIT).sandbox(self.sandbox)).await.map(drop)
    }

    /// Makes it a commit of the mirror, whatever it holds. Nothing can be committed from such a checkout.
    pub async fn reset_to(&self, mirror: &Mirror, commit: &str) -> Result<(), GitError> {
        let _lock = lock(&self.own).await;
        self.force(&mirror.path, commit).await
    }

    /// Starts to merge `origin/BASE` in, unless a merge is under way, and leaves the conflicts for the agent.
    pub async fn start_merge(&self, base: &str, author: &Author) -> Result<(), GitError> {
        let _lock = lock(&self.own).await;
        let (mut state, position) = (self.state()?, Position::of(&self.path));
        if self.is_unfinished() {
            return Ok(());
        }
        if state.is_masked {
            self.mark_hidden(&state.source, "--no-skip-worktree", &[]).await?;
            state.is_masked = false;
        }
        // With nothing of the agent's to lose, a merge that is cut short is undone.
        if position.is_at(&state.commit) && self.is_untouched(&state.source, &state.commit).await? {
            State { phase: Phase::Moving, ..state.clone() }.write(&self.own)?;
        }
        // This is the agent's own merge, on its `.git`, whose settings `update` has just written.
        let merge = ["merge", "--quiet", "--no-commit", "--no-ff", "--allow-unrelated-histories"];
        let merge = self
            .git(&state.source, merge)
            .arg(format!("origin/{base}"))
            .env("GIT_DIR", self.path.join(".git"));
        let output =
            author.variables().iter().fold(merge, |git, (name, value)| git.env(name, value)).run().await?;
        if !output.status.success() && Position::of(&self.path).merging.is_none() {
            return Err(GitError::of(&output, &self.path));
        }
        Ok(state.write(&self.own)?)
    }

    /// Has the agent's git pass over these paths, which its sandbox hides. It would else commit them as emptied.
    pub async fn hide(&self, paths: &[String]) -> Result<(), GitError> {
        let present =
            Vec::from_iter(paths.iter().filter(|path| inside::metadata(&self.path, path).is_some()));
        let state = self.state()?;
        if state.is_masked || present.is_empty() {
            return Ok(());
        }
        self.mark_hidden(&state.source, "--skip-worktree", &present).await?;
        Ok(State { is_masked: true, ..state }.write(&self.own)?)
    }

    /// With no paths, this unmarks all.
    async fn mark_hidden(&self, source: &Path, flag: &str, paths: &[&String]) -> Result<(), GitError> {
        // An index that the agent has broken is its own to repair.
        let listed =
            self.on_agents_index(source, ["ls-files", "-z", "-t", "--"]).args(paths).run().await?.stdout;
        let tag = if paths.is_empty() { b"S " } else { b"H " };
        let files = git::joined(git::fields(&listed).filter_map(|entry| entry.strip_prefix(tag)));
        self.on_agents_index(source, ["update-index", flag, "-z", "--stdin"]).stdin(files).run().await?;
        Ok(())
    }

    /// Makes the checkout whole: at `wanted` if it is new, and else at the commit that it was last given.
    async fn open(&self, source: &Path, wanted: &str) -> Result<State, GitError> {
        let position = Position::of(&self.path);
        let fresh = State { commit: wanted.into(), ..State::default() };
        let mut state = match (State::read(&self.own), position.head.clone()) {
            (Some(state), _) if position.head.is_none() && self.is_empty() => {
                State { place: state.place, ..fresh }
            }
            (Some(state), None) if state.phase == Phase::Whole => State { phase: Phase::Converting, ..state },
            (Some(state), _) => state,
            // An earlier version made it, and kept its `.git` read-only. It has an index once it is checked out.
            (None, Some(commit)) if inside::open(&self.path, ".git/index").is_some() => {
                State { commit, phase: Phase::Converting, ..fresh }
            }
            (None, _) => fresh,
        };
        // The repository may have been made anew since, without the commit.
        if state.commit != wanted && git::resolve(source, &state.commit).await?.is_none() {
            (state.commit, state.phase) = (wanted.into(), Phase::Moving);
        }
        state.source = source.into();
        self.complete(state).await
    }

    async fn force(&self, source: &Path, commit: &str) -> Result<(), GitError> {
        let mut state = State::read(&self.own).unwrap_or_default();
        (state.source, state.commit, state.phase) = (source.into(), commit.into(), Phase::Moving);
        self.complete(state).await.map(drop)
    }

    /// Records a state, and does what its phase says is left to do.
    async fn complete(&self, mut state: State) -> Result<State, GitError> {
        let (is_new, is_first) = (self.is_empty(), !self.own.join(OWN_GIT).exists());
        state.write(&self.own)?;
        if state.phase == Phase::Converting || is_first {
            // An earlier version's objects are hard links, through which an agent could write to the mirror.
            let path = self.path.clone();
            blocking(move || inside::remove(&path, ".git")).await?;
        }
        self.configure(&state.source).await?;
        let (source, mut commit) = (state.source.clone(), state.commit.clone());
        match &state.phase {
            Phase::Whole => return Ok(state),
            Phase::Moving => self.write_files(&state, &commit, is_new).await?,
            Phase::Carrying(tree) => {
                self.write_files(&state, tree, is_new).await?;
                self.read_tree(&source, &commit).await?;
            }
            Phase::Resuming { tip, tree } => {
                self.write_files(&state, tree, is_new).await?;
                self.read_tree(&source, tip).await?;
                commit.clone_from(tip);
            }
            Phase::Converting => {
                self.read_tree(&source, &commit).await?;
                self.git(&source, ["update-index", "-q", "--ignore-submodules", "--refresh"]).run().await?;
            }
        }
        let (path, own) = (self.path.clone(), self.own.join(OWN_GIT));
        blocking(move || {
            git_folder::point_at(&path, &commit, &own)?;
            // What the gateway's git wrote while it looked for a change is in the branch by now.
            ["objects", "lfs"].iter().try_for_each(|name| inside::remove(&own, name))?;
            git_folder::borrow_objects(&own, &source)
        })
        .await?;
        if matches!(state.phase, Phase::Resuming { .. }) {
            self.read_tree(&state.source, &state.commit).await?;
        }
        (state.phase, state.is_masked) = (Phase::Whole, false);
        state.write(&self.own)?;
        Ok(state)
    }

    async fn write_files(&self, state: &State, tree: &str, is_new: bool) -> Result<(), GitError> {
        let write = || self.git(&state.source, ["read-tree", "--reset", "-u", tree]);
        if !write().run().await?.status.success() {
            // The agent may have locked a folder, or a crash may have damaged the index.
            let (path, own) = (self.path.clone(), self.own.join(OWN_GIT));
            blocking(move || inside::allow_all(&path).and_then(|()| inside::remove(&own, "index"))).await?;
            self.run(write()).await?;
        }
        if !is_new {
            let kept = state.kept.iter().map(|path| format!("--exclude=/{}", escape_pattern(path)));
            let clean = || self.git(&state.source, ["clean", "--quiet", "--force", "-d"]).args(kept.clone());
            if !clean().run().await?.status.success() {
                let path = self.path.clone();
                blocking(move || inside::allow_all(&path)).await?;
                self.run(clean()).await?;
            }
        }
        Ok(())
    }

    /// Makes the gateway's index that of a commit. It keeps what it knows of the files that are the same.
    async fn read_tree(&self, source: &Path, commit: &str) -> Result<(), GitError> {
        if self.run(self.git(source, ["read-tree", "--reset", commit])).await.is_err() {
            inside::remove(&self.own.join(OWN_GIT), "index")?;
            self.run(self.git(source, ["read-tree", "--reset", commit])).await?;
        }
        Ok(())
    }

    /// Writes the settings of both git folders, and the remote's refs.
    async fn configure(&self, source: &Path) -> Result<(), GitError> {
        let (Self { path, own, excludes, .. }, source) = (self.clone(), source.to_owned());
        blocking(move || {
            std::fs::create_dir_all(&path)?;
            inside::allow(&path, &std::fs::metadata(&path)?)?;
            store::create(&source)?;
            let exclude = excludes.and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
            git_folder::configure(&own, OWN_GIT, &source, &exclude)?;
            if !own.join(OWN_GIT).join("HEAD").exists() {
                inside::write(&own.join(OWN_GIT), "HEAD", "ref: refs/heads/unborn\n")?;
            }
            git_folder::configure(&path, ".git", &source, &exclude)?;
            git_folder::show_remote(&path, &source)
        })
        .await
    }

    fn state(&self) -> Result<State, GitError> {
        State::read(&self.own).ok_or_else(|| GitError::Failed("the checkout has not been made yet".into()))
    }

    fn is_empty(&self) -> bool {
        match std::fs::read_dir(&self.path) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }
    }

    /// Git on the working folder, with the gateway's own git folder.
    fn git<const N: usize>(&self, source: &Path, args: [&str; N]) -> Confined {
        let settings = SETTINGS.iter().chain(&CHECKOUT_SETTINGS).flat_map(|setting| ["-c", setting]);
        let own = self.own.join(OWN_GIT);
        let git = Confined::new("git").args(settings).args(args);
        let git = git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", &own).env("GIT_WORK_TREE", &self.path);
        let git = git.read(source, source).write(&own, &own).write(&self.path, &self.path);
        git.current_dir(&self.path).time_limit(TIME_LIMIT).output_limit(LARGEST_CHANGE).sandbox(self.sandbox)
    }

    fn on_agents_index<const N: usize>(&self, source: &Path, args: [&str; N]) -> Confined {
        let git = self.git(source, args).env("GIT_LITERAL_PATHSPECS", "1");
        let is_plain = inside::open(&self.path, ".git/index").is_some();
        git.env("GIT_INDEX_FILE", if is_plain { self.path.join(".git/index") } else { "/dev/null".into() })
    }

    async fn run(&self, git: Confined) -> Result<Vec<u8>, GitError> {
        let output = git.run().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(GitError::of(&output, &self.path)) }
    }
}

/// A path as a `.gitignore` pattern that matches only itself.
fn escape_pattern(path: &str) -> String {
    path.chars().flat_map(|c| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
