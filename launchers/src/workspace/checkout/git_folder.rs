//! Writes a checkout's two git folders: the agent's `.git`, and the one that the gateway's git uses in its place.
//!
//! Neither holds the history. Both borrow it from the gateway's repository, which a sandbox sees read-only.
//! All here is plain file work that follows no link, as git must not be run on what an agent wrote.

use std::{fs, io, os::unix::ffi::OsStrExt, path::Path};

use crate::workspace::{
    git::{is_id, lossy},
    inside, lfs,
    lock::remove_stale_locks,
    refs::{self, Refs},
};

/// What the branch is called inside a checkout.
const BRANCH: &str = "refs/heads/hopgate";
const REBASE_FOLDERS: [&str; 2] = ["rebase-merge", "rebase-apply"];
/// What git keeps of an operation that is under way, and what would make history look other than it is.
const LEFTOVERS: [&str; 15] = [
    "AUTO_MERGE",
    "BISECT_LOG",
    "BISECT_START",
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "SQUASH_MSG",
    "info/grafts",
    "rebase-apply",
    "rebase-merge",
    "refs/replace",
    "sequencer",
];

/// Where an agent has left its `.git`. The ids are its own claims, and may name anything.
#[derive(Debug, Default)]
pub(super) struct Position {
    pub(super) head: Option<String>,
    /// The tip of the thread's branch, and whether `HEAD` is on it.
    pub(super) branch: Option<String>,
    pub(super) is_on_branch: bool,
    /// The other side of a merge that is under way.
    pub(super) merging: Option<String>,
    pub(super) is_rebasing: bool,
}

impl Position {
    pub(super) fn of(workspace: &Path) -> Self {
        let git = workspace.join(".git");
        let head = lossy(&inside::read(&git, "HEAD", 4096).unwrap_or_default());
        let name = head.trim().strip_prefix("ref: ");
        Self {
            head: name.map_or_else(
                || Some(head.trim().to_owned()).filter(|id| is_id(id)),
                |name| refs::one(&git, name),
            ),
            branch: refs::one(&git, BRANCH),
            is_on_branch: name == Some(BRANCH),
            merging: refs::one(&git, "MERGE_HEAD"),
            is_rebasing: REBASE_FOLDERS.iter().any(|folder| inside::is_folder(&git, folder)),
        }
    }

    /// Whether it is as the gateway left it at this commit.
    pub(super) fn is_at(&self, commit: &str) -> bool {
        self.is_on_branch
            && self.head.as_deref() == Some(commit)
            && self.merging.is_none()
            && !self.is_rebasing
    }
}

/// Makes `root/name` a git folder on the objects of `source`, with the gateway's settings.
pub(super) fn configure(root: &Path, name: &str, source: &Path, exclude: &[u8]) -> io::Result<()> {
    let git = inside::make_folder(root, name)?;
    inside::make_folder(&git, "refs")?;
    ["commondir", "hooks", "info/attributes"].iter().try_for_each(|name| inside::remove(&git, name))?;
    inside::write(&git, "config", config(source))?;
    inside::write(&git, "info/exclude", exclude)?;
    borrow_objects(&git, source)?;
    match fs::read(source.join("shallow")) {
        Ok(roots) => inside::write(&git, "shallow", roots)?,
        Err(_) => inside::remove(&git, "shallow")?,
    }
    remove_stale_locks(&git);
    Ok(())
}

pub(super) fn borrow_objects(git: &Path, source: &Path) -> io::Result<()> {
    inside::write(
        git,
        "objects/info/alternates",
        [source.join("objects").as_os_str().as_bytes(), b"\n"].concat(),
    )
}

/// Gives the agent the remote's branches, as `origin/NAME`, and its tags.
pub(super) fn show_remote(workspace: &Path, source: &Path) -> io::Result<()> {
    let rename = |(name, id): (String, String)| match name.strip_prefix("refs/heads/") {
        Some(branch) => Some((format!("refs/remotes/origin/{branch}"), id)),
        None => name.starts_with("refs/tags/").then_some((name, id)),
    };
    let theirs: Refs = refs::all(source).into_iter().filter_map(rename).collect();
    refs::replace(&inside::make_folder(workspace, ".git")?, &["refs/remotes/origin"], &theirs)
}

/// Puts the agent's `.git` on the branch at this commit. Its other branches, its stash and its objects stay.
pub(super) fn point_at(workspace: &Path, commit: &str, index: &Path) -> io::Result<()> {
    let git = inside::make_folder(workspace, ".git")?;
    LEFTOVERS.iter().try_for_each(|name| inside::remove(&git, name))?;
    inside::write(&git, BRANCH, format!("{commit}\n"))?;
    inside::write(&git, "HEAD", format!("ref: {BRANCH}\n"))?;
    let mut index = inside::open(index, "index").ok_or(io::ErrorKind::NotFound)?;
    inside::replace(&git, Path::new("index"), |copy| {
        io::copy(&mut index, copy)?;
        // Git trusts only those entries that are older than the index.
        copy.set_modified(index.metadata()?.modified()?)
    })
}

fn config(source: &Path) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let filter = |verb: &str| quoted(&format!("{} {verb}", lfs::filter_command(source)));
    format!(
        "# hopgate writes this file anew for each turn.\n\
         [core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\teditor = true\n\
         [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n[submodule]\n\tactive = .\n\
         [remote \"origin\"]\n\turl = {}\n\tpushurl = /the-gateway-pushes-when-the-turn-ends\n\
         \tfetch = +refs/heads/*:refs/remotes/origin/*\n\
         [filter \"lfs\"]\n\tclean = {}\n\tsmudge = {}\n\trequired = true\n",
        quoted(&source.to_string_lossy()),
        filter("clean"),
        filter("smudge"),
    )
}
