//! Turns a working folder into a tree: a commit's files, with what the agent has changed of them.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io::{BufRead, BufReader},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt},
    },
    path::Path,
};

use super::{Checkout, OWN_GIT};
use crate::workspace::{
    GitError,
    diff::{self, Changed},
    git::{self, blocking},
    inside,
    store::GITLINK,
};

/// How many paths git may fail on before the whole scan does.
const MOST_FAILURES: usize = 20;

type Paths = BTreeSet<Vec<u8>>;

#[derive(Debug, Default)]
pub(super) struct Scan {
    pub(super) tree: String,
    /// Repositories inside this one.
    pub(super) nested: Vec<String>,
    /// What cannot be read, or has a name or kind that git does not allow.
    pub(super) left_out: Vec<String>,
    /// Whether the agent's index has a conflict in it.
    pub(super) is_conflicted: bool,
}

impl Checkout {
    /// The quick look for the usual case: whether the files and the agent's index are all those of a commit.
    pub(super) async fn is_untouched(&self, source: &Path, commit: &str) -> Result<bool, GitError> {
        inside::write(&self.own.join(OWN_GIT), "HEAD", format!("{commit}\n"))?;
        let status =
            self.git(source, ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"]);
        let (status, staged) = tokio::join!(status.run(), self.staged(source, commit));
        let status = status?;
        Ok(status.status.success()
            && status.stdout.is_empty()
            && status.stderr.is_empty()
            && staged?.is_empty())
    }

    /// `pins` are the submodules that are at another commit now. Files with a name in `refused` are left out.
    pub(super) async fn scan(
        &self,
        source: &Path,
        commit: &str,
        pins: &[(String, String)],
        refused: &[&str],
    ) -> Result<Scan, GitError> {
        self.read_tree(source, commit).await?;
        self.git(source, ["update-index", "-q", "--ignore-submodules", "--refresh"]).run().await?;
        let (mut scan, mut edits, mut added) = (Scan::default(), Vec::new(), Paths::new());

        // Files can show neither `git add --force` nor `git rm --cached`, nor a submodule's new commit.
        for change in self.staged(source, commit).await? {
            match &*change.status {
                "U" => scan.is_conflicted = true,
                "D" => edits.push(diff::removal(&change.path)),
                _ if change.new.0 == GITLINK => edits.push(diff::index_entry(&change.new, &change.path)),
                "A" => drop(added.insert(change.path)),
                _ => {}
            }
        }
        edits.extend(
            pins.iter().map(|(path, id)| diff::index_entry(&(GITLINK.into(), id.clone()), path.as_bytes())),
        );
        self.edit_index(source, edits).await?;

        let differing =
            self.run(self.git(source, ["diff-files", "-z", "--raw", "--ignore-submodules=all"])).await?;
        let (gone, modified): (Vec<_>, Vec<_>) = diff::parse(&differing).into_iter().partition(|change| {
            // An overlay marks a deleted file with this device.
            let found = inside::metadata(&self.path, path_of(&change.path));
            change.status == "D" || found.is_some_and(|it| it.file_type().is_char_device() && it.rdev() == 0)
        });
        self.remove_from_index(source, gone).await?;

        let untracked = self.git(source, ["ls-files", "-z", "--others", "--exclude-standard"]).run().await?;
        if !untracked.status.success() {
            return Err(GitError::of(&untracked, &self.path));
        }
        let warnings = git::lossy(&untracked.stderr);
        let closed =
            warnings.lines().filter_map(|line| line.split_once("open directory '")?.1.rsplit_once("/'"));
        scan.left_out.extend(closed.map(|(folder, _)| folder.to_owned()));
        for path in git::fields(&untracked.stdout) {
            match path.strip_suffix(b"/") {
                Some(repository) => scan.nested.push(git::lossy(repository)),
                None => drop(added.insert(path.into())),
            }
        }
        added.extend(self.really_changed(source, modified).await?);
        added.retain(|path| {
            let Some(found) = inside::metadata(&self.path, path_of(path)).filter(|it| !it.is_dir()) else {
                return false;
            };
            let is_readable = found.is_symlink() || (found.is_file() && found.mode() & 0o400 != 0);
            let is_fit = is_readable && !refused.iter().any(|name| path_of(path).ends_with(name));
            scan.left_out.extend((!is_fit).then(|| git::lossy(path)));
            is_fit
        });
        scan.left_out.extend(self.add(source, added).await?);
        scan.tree = git::trimmed(&self.run(self.git(source, ["write-tree"])).await?);
        Ok(scan)
    }

    /// What the agent's index changes against a commit. Nothing, if it cannot be read.
    async fn staged(&self, source: &Path, commit: &str) -> Result<Vec<Changed>, GitError> {
        let diff =
            ["diff-index", "--cached", "-z", "--raw", "--no-renames", "--ignore-submodules=none", commit];
        let output = self.on_agents_index(source, diff).run().await?;
        Ok(if output.status.success() { diff::parse(&output.stdout) } else { Vec::new() })
    }

    async fn remove_from_index(&self, source: &Path, gone: Vec<Changed>) -> Result<(), GitError> {
        if gone.is_empty() {
            return Ok(());
        }
        // A sparse checkout leaves files out without deleting them.
        let tags = self.on_agents_index(source, ["ls-files", "-z", "-t"]).run().await?.stdout;
        let sparse: BTreeSet<_> = git::fields(&tags).filter_map(|entry| entry.strip_prefix(b"S ")).collect();
        let gone = gone.iter().filter(|change| !sparse.contains(change.path.as_slice()));
        self.edit_index(source, gone.map(|change| diff::removal(&change.path)).collect()).await
    }

    async fn edit_index(&self, source: &Path, edits: Vec<Vec<u8>>) -> Result<(), GitError> {
        if !edits.is_empty() {
            let edit = self.git(source, ["update-index", "--add", "--replace", "-z", "--index-info"]);
            self.run(edit.stdin(git::joined(edits))).await?;
        }
        Ok(())
    }

    /// Leaves out the files that are byte for byte as they were checked out. Git calls those modified where an
    /// attribute, such as `eol` or `filter`, came after the file.
    async fn really_changed(&self, source: &Path, modified: Vec<Changed>) -> Result<Paths, GitError> {
        const ORIGINALS: &str = "originals";
        let is_comparable =
            |change: &Changed| change.old.0 == change.new.0 && change.old.0.starts_with("100");
        let (comparable, others): (Vec<_>, Vec<_>) = modified.into_iter().partition(is_comparable);
        let mut changed: Paths = others.into_iter().map(|change| change.path).collect();
        if comparable.is_empty() {
            return Ok(changed);
        }
        let (own, workspace) = (self.own.join(OWN_GIT), self.path.clone());
        let prefix = format!("--prefix={}/", own.join(ORIGINALS).display());
        let write = self.git(source, ["checkout-index", "--force", &prefix, "-z", "--stdin"]);
        // A file that is not written counts as changed.
        write.stdin(git::joined(comparable.iter().map(|change| &change.path))).run().await?;
        blocking(move || {
            let differs =
                |path: &Vec<u8>| !is_same(&own.join(ORIGINALS), &workspace, path_of(path)).unwrap_or(false);
            changed.extend(comparable.into_iter().map(|change| change.path).filter(differs));
            inside::remove(&own, ORIGINALS).map(|()| changed)
        })
        .await
    }

    /// Adds files to the index, and returns those that git would not take.
    async fn add(&self, source: &Path, mut paths: Paths) -> Result<Vec<String>, GitError> {
        let mut refused = Vec::new();
        while !paths.is_empty() {
            let add = self.git(source, ["update-index", "--add", "--replace", "-z", "--stdin"]);
            let output = add.stdin(git::joined(&paths)).run().await?;
            let said = git::lossy(&output.stderr);
            if output.status.success() {
                refused.extend(
                    said.lines().filter_map(|line| line.strip_prefix("Ignoring path ")).map(Into::into),
                );
                break;
            }
            let is_named = |path: &&Vec<u8>| {
                let path = git::lossy(path);
                [format!("process path {path}\n"), format!("'{path}'")]
                    .iter()
                    .any(|words| said.contains(words))
            };
            // A full disk fails on a path too, which is no reason to leave that one out.
            let is_ours = ["No space left", "quota exceeded", "unable to write", "unable to create"];
            let may_go_on =
                refused.len() < MOST_FAILURES && !is_ours.iter().any(|words| said.contains(words));
            let culprit = paths.iter().find(is_named).filter(|_| may_go_on).cloned();
            let culprit = culprit.ok_or_else(|| GitError::of(&output, &self.path))?;
            refused.push(git::lossy(&culprit));
            paths.remove(&culprit);
        }
        Ok(refused)
    }
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Whether a file has the same bytes below both folders.
fn is_same(one: &Path, other: &Path, path: &Path) -> Option<bool> {
    let (one, other) = (inside::open(one, path)?, inside::open(other, path)?);
    if one.metadata().ok()?.len() != other.metadata().ok()?.len() {
        return Some(false);
    }
    let (mut one, mut other) = (BufReader::new(one), BufReader::new(other));
    loop {
        let (left, right) = (one.fill_buf().ok()?, other.fill_buf().ok()?);
        let size = left.len().min(right.len());
        if size == 0 || left.get(..size) != right.get(..size) {
            return Some(size == 0);
        }
        one.consume(size);
        other.consume(size);
    }
}
