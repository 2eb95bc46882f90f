//! Reads and writes files in a folder that an agent controls.
//!
//! Invariant: no link is followed. An agent could otherwise point its settings file at a file of the
//! host, and have the gateway read or overwrite that.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::fd::OwnedFd,
    path::Path,
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, mkdirat, open, openat, renameat, unlinkat},
    io::Errno,
};

const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// At most `limit` bytes of a plain file.
pub(super) fn read(root: &Path, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_plain(root, path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// At most the last `limit` bytes of a plain file.
pub(super) fn read_end(root: &Path, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (open_plain(root, path)?, Vec::new());
    let start = file.metadata()?.len().saturating_sub(limit);
    file.seek(SeekFrom::Start(start))?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn open_plain(root: &Path, path: &Path) -> io::Result<File> {
    let (folder, name) = descend(root, path, false)?;
    let file = File::from(openat(folder, name, NO_FOLLOW | OFlags::RDONLY, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// Replaces the file in one step, and any link on the way to it.
pub(super) fn write(root: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (folder, name) = descend(root, path, true)?;
    let draft = format!(".hopgate-{}", uuid::Uuid::new_v4().simple());
    let file = openat(
        &folder,
        &draft,
        NO_FOLLOW | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
        Mode::RUSR | Mode::WUSR,
    )?;
    let written =
        File::from(file).write_all(bytes).and_then(|()| Ok(renameat(&folder, &draft, &folder, name)?));
    if written.is_err() {
        let _ = unlinkat(&folder, &draft, AtFlags::empty());
    }
    written
}

pub(super) fn remove(root: &Path, path: &Path) {
    if let Ok((folder, name)) = descend(root, path, false) {
        let _ = unlinkat(folder, name, AtFlags::empty());
    }
}

/// Opens the folder that holds `path`, one step at a time.
fn descend<'a>(root: &Path, path: &'a Path, create: bool) -> io::Result<(OwnedFd, &'a OsStr)> {
    let mut steps = path.iter();
    let name = steps.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    let mut folder = open(root, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    for step in steps {
        let enter = || openat(&folder, step, NO_FOLLOW | OFlags::DIRECTORY, Mode::empty());
        folder = match enter() {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if create => {
                let _ = unlinkat(&folder, step, AtFlags::empty());
                mkdirat(&folder, step, Mode::RWXU)?;
                enter()?
            }
            entered => entered?,
        };
    }
    Ok((folder, name))
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn links_lead_nowhere() {
        let (home, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let secret = outside.path().join("secret");
        fs::write(&secret, "kept").unwrap();
        symlink(outside.path(), home.path().join("folder")).unwrap();
        symlink(&secret, home.path().join("file")).unwrap();

        for path in ["folder/secret", "file"].map(Path::new) {
            assert!(read(home.path(), path, 100).is_err());
            write(home.path(), path, b"new").unwrap();
            assert_eq!(read(home.path(), path, 100).unwrap(), b"new");
        }
        assert_eq!(fs::read(secret).unwrap(), b"kept");
    }
}
