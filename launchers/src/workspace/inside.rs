//! File operations below a folder that an agent has had. None follows a link or opens a pipe or a device.
//!
//! They run only between turns, when nothing of the agent's is left to swap a path after it was checked.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

/// What is at a relative path, if all that leads to it is a real folder.
pub(super) fn metadata(root: &Path, path: impl AsRef<Path>) -> Option<Metadata> {
    let (mut at, mut found) = (root.to_owned(), fs::symlink_metadata(root).ok()?);
    for part in path.as_ref().components() {
        let (Component::Normal(name), true) = (part, found.is_dir()) else { return None };
        at.push(name);
        found = fs::symlink_metadata(&at).ok()?;
    }
    Some(found)
}

pub(super) fn is_folder(root: &Path, path: impl AsRef<Path>) -> bool {
    metadata(root, path).is_some_and(|found| found.is_dir())
}

/// Opens a plain file.
pub(super) fn open(root: &Path, path: impl AsRef<Path>) -> Option<File> {
    metadata(root, &path).filter(Metadata::is_file)?;
    File::open(root.join(path)).ok()
}

/// A plain file of at most `limit` bytes.
pub(super) fn read(root: &Path, path: impl AsRef<Path>, limit: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    open(root, path)?.take(limit + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= limit).then_some(bytes)
}

/// Makes a relative path a real, writable folder, in place of whatever is in the way.
pub(super) fn make_folder(root: &Path, path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let mut at = root.to_owned();
    for part in path.as_ref().components() {
        let Component::Normal(name) = part else { return Err(io::ErrorKind::InvalidInput.into()) };
        at.push(name);
        match fs::symlink_metadata(&at) {
            Ok(found) if found.is_dir() => allow(&at, &found)?,
            Ok(_) => fs::remove_file(&at).and_then(|()| fs::create_dir(&at))?,
            Err(_) => fs::create_dir(&at)?,
        }
    }
    Ok(at)
}

/// Puts a file in place, whole or not at all, unless it is there already.
pub(super) fn write(root: &Path, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let (path, bytes) = (path.as_ref(), bytes.as_ref());
    let is_usable = metadata(root, path).is_some_and(|found| found.permissions().mode() & 0o600 == 0o600);
    if is_usable && read(root, path, bytes.len() as u64).is_some_and(|now| now == bytes) {
        return Ok(());
    }
    replace(root, path, |file| io::Write::write_all(file, bytes))
}

/// Like [`write`], for content that `fill` writes.
pub(super) fn replace(
    root: &Path,
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = make_folder(root, path.parent().unwrap_or(Path::new("")))?;
    // With this ending git does not take it for a ref, and a crash's leftover is cleared as a stale lock.
    let mut new = tempfile::Builder::new().suffix(".lock").tempfile_in(folder)?;
    fill(new.as_file_mut())?;
    if is_folder(root, path) {
        remove(root, path)?;
    }
    new.persist(root.join(path)).map(drop).map_err(|error| error.error)
}

/// Removes whatever is at a relative path.
pub(super) fn remove(root: &Path, path: impl AsRef<Path>) -> io::Result<()> {
    let whole = root.join(&path);
    match metadata(root, path) {
        None => Ok(()),
        Some(found) if found.is_dir() => fs::remove_dir_all(&whole)
            .or_else(|_| allow_all(&whole).and_then(|()| fs::remove_dir_all(&whole))),
        Some(_) => fs::remove_file(whole),
    }
}

/// Gives the owner back all rights on a folder and the folders in it.
pub(super) fn allow_all(folder: &Path) -> io::Result<()> {
    let mut waiting = vec![folder.to_owned()];
    while let Some(next) = waiting.pop() {
        let found = fs::symlink_metadata(&next)?;
        if found.is_dir() {
            allow(&next, &found)?;
            let entries = fs::read_dir(next)?.flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            waiting.extend(folders.map(|entry| entry.path()));
        }
    }
    Ok(())
}

/// Gives the owner back all rights on one real folder.
pub(super) fn allow(folder: &Path, found: &Metadata) -> io::Result<()> {
    match found.permissions().mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700)),
    }
}
