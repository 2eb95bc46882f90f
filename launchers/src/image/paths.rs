//! Follows paths in an image as the sandbox will: `/` is the image's root, and `..` stops there.
//!
//! Invariant: the host's kernel never follows one of an image's links, which could lead anywhere.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The host's path for a path in the image. No part of it is a link, and it need not exist.
pub(crate) fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let (mut real, mut rest, mut links) = (root.to_owned(), path.to_owned(), 0);
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else { return Ok(real) };
        let mut after = components.as_path().to_owned();
        match component {
            Component::RootDir => real = root.to_owned(),
            Component::ParentDir if real != root => _ = real.pop(),
            Component::Normal(name) => match fs::read_link(real.join(name)) {
                Ok(_) if links == MAX_LINKS => return Err(rustix::io::Errno::LOOP.into()),
                Ok(target) => (links, after) = (links + 1, target.join(after)),
                Err(error) if is_no_link(&error) => real.push(name),
                Err(error) => return Err(error),
            },
            Component::Prefix(_) | Component::CurDir | Component::ParentDir => {}
        }
        rest = after;
    }
}

fn is_no_link(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, NotADirectory, NotFound};
    matches!(error.kind(), InvalidInput | NotFound | NotADirectory)
}

/// Like [`resolve`], but a link in the last place is itself what is meant.
pub(super) fn resolve_parent(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidFilename)?;
    Ok(resolve(root, folder)?.join(name))
}

/// Whether the image has something at this path.
pub(crate) fn exists(root: &Path, path: impl AsRef<Path>) -> bool {
    resolve(root, path.as_ref()).is_ok_and(|real| real.exists())
}

/// Removes a file, a link or a folder, if one is there.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
