//! Turns what set-up has left into a snapshot: the repository's own files go, and what was added is listed.
//!
//! Nothing of set-up runs any more, and no link is followed.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::files::remove_all;

pub(super) const WORKSPACE: &str = "workspace";
pub(super) const HOME: &str = "home";
pub(super) const ENV: &str = "env";
/// A new folder with more entries is set-up's as a whole. In a smaller one, an agent may add files of its own.
const SMALL_FOLDER: usize = 200;
/// Folders of a home that package managers share with the CLIs' sessions.
const SHARED_IN_HOME: [&str; 5] = [".cache", ".config", ".local", ".local/share", ".local/state"];

/// A checkout's files and folders before set-up.
pub(super) struct Original(HashMap<PathBuf, Metadata>);

/// What [`Original::finish`] found.
pub(super) struct Contents {
    pub(super) size: u64,
    /// The repository's own files that set-up wrote to. Turns have them as they are committed.
    pub(super) changed: Vec<PathBuf>,
}

impl Original {
    pub(super) fn list(snapshot: &Path) -> io::Result<Self> {
        let workspace = snapshot.join(WORKSPACE);
        let walk = WalkDir::new(&workspace).min_depth(1).into_iter();
        let entries = walk.filter_entry(|entry| entry.file_name() != ".git").map(|entry| {
            let entry = entry?;
            Ok((entry.path().strip_prefix(&workspace).unwrap_or(entry.path()).to_owned(), entry.metadata()?))
        });
        entries.collect::<io::Result<_>>().map(Self)
    }

    pub(super) fn finish(&self, snapshot: &Path) -> io::Result<Contents> {
        let (workspace, mut changed) = (snapshot.join(WORKSPACE), Vec::new());
        remove(&workspace.join(".git"))?;
        measure(snapshot)?;
        self.strip(&workspace, Path::new(""), &mut changed)?;
        let in_workspace = added(&workspace, |folder| self.0.contains_key(folder))?;
        let in_home =
            added(&snapshot.join(HOME), |folder| SHARED_IN_HOME.iter().any(|it| folder == Path::new(it)))?;
        write_paths(snapshot, WORKSPACE, &in_workspace)?;
        write_paths(snapshot, HOME, &in_home)?;
        changed.sort();
        Ok(Contents { size: measure(snapshot)?, changed })
    }

    fn strip(&self, workspace: &Path, folder: &Path, changed: &mut Vec<PathBuf>) -> io::Result<()> {
        for entry in fs::read_dir(workspace.join(folder))? {
            let entry = entry?;
            let (path, now) = (folder.join(entry.file_name()), entry.metadata()?);
            match self.0.get(&path) {
                Some(before) if before.is_dir() && now.is_dir() => {
                    self.strip(workspace, &path, changed)?;
                    // It stays if set-up has put something into it.
                    let _ = fs::remove_dir(entry.path());
                }
                Some(before) => {
                    if (before.len(), before.modified()?) != (now.len(), now.modified()?) {
                        changed.push(path);
                    }
                    remove(&entry.path())?;
                }
                None if entry.file_name() == ".git" => remove(&entry.path())?,
                None => {}
            }
        }
        Ok(())
    }
}

/// The bytes that a folder takes. It also gives the gateway the right to read all of it.
fn measure(root: &Path) -> io::Result<u64> {
    let (mut size, mut paths) = (0, vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let file = path.symlink_metadata()?;
        let needed = if file.is_dir() { 0o500 } else { 0o400 };
        if file.mode() & needed != needed && !file.is_symlink() {
            fs::set_permissions(&path, fs::Permissions::from_mode(file.mode() | needed))?;
        }
        if file.is_dir() {
            paths.extend(fs::read_dir(&path)?.flatten().map(|entry| entry.path()));
        }
        size += file.blocks() * 512 / if file.is_dir() { 1 } else { file.nlink().max(1) };
    }
    Ok(size)
}

/// The files, and the large folders, under `root`. A shared folder is never listed as a whole.
fn added(root: &Path, is_shared: impl Fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut walk) = (Vec::new(), WalkDir::new(root).min_depth(1).into_iter());
    while let Some(entry) = walk.next().transpose()? {
        let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
        if !entry.file_type().is_dir() {
            found.push(path.to_owned());
        } else if !is_shared(path) && WalkDir::new(entry.path()).into_iter().nth(SMALL_FOLDER).is_some() {
            found.push(path.to_owned());
            walk.skip_current_dir();
        }
    }
    Ok(found)
}

/// Stores which paths of one part came from set-up.
pub(super) fn write_paths(folder: &Path, part: &str, paths: &[PathBuf]) -> io::Result<()> {
    let paths: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
    replace(&folder.join(format!("{part}.paths")), &paths.join(&0))
}

pub(super) fn read_paths(folder: &Path, part: &str) -> io::Result<Vec<PathBuf>> {
    let listed = match fs::read(folder.join(format!("{part}.paths"))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let paths = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
}

/// Writes a file whole or not at all.
pub(super) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    fs::write(&draft, content)?;
    fs::rename(draft, path)
}

/// Removes a file, a link or a folder. A missing one is not an error.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => remove_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
