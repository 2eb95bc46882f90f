//! A folder of folders that appear whole and are not removed while they are in use.
//!
//! Use is a shared `flock` on the folder, so it ends with its process, however that ends.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

#[derive(Debug, Clone)]
pub(crate) struct Store(PathBuf);

/// A folder that is in use.
#[derive(Debug)]
pub(crate) struct Held {
    path: PathBuf,
    lock: File,
}

/// A folder that is being filled. Dropping it removes it, unless it was published.
pub(crate) struct Draft {
    store: Store,
    held: Held,
}

impl Store {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub(crate) fn open(&self, name: &str) -> Option<Held> {
        let path = self.0.join(name);
        let lock = File::open(&path).ok().filter(|_| !name.is_empty())?;
        lock.lock_shared().ok()?;
        let _ = lock.set_modified(SystemTime::now());
        // It may have been removed before the lock was taken.
        (path.metadata().ok()?.ino() == lock.metadata().ok()?.ino()).then_some(Held { path, lock })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn draft(&self) -> io::Result<Draft> {
        // Until it is locked, it looks like what a crash left.
        for _ in 0..3 {
            let name = hidden_name();
            DirBuilder::new().recursive(true).mode(0o700).create(self.0.join(&name))?;
            if let Some(held) = self.open(&name) {
                return Ok(Draft { store: self.clone(), held });
            }
        }
        Err(io::Error::other("a new folder cannot be locked"))
    }

    /// The published folders.
    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.entries().filter(|path| !is_hidden(path))
    }

    fn entries(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Removes the chosen folders and all drafts, except those in use.
    pub(super) fn remove(&self, is_chosen: impl Fn(&Path) -> bool) {
        let chosen: Vec<_> = self.entries().filter(|path| is_hidden(path) || is_chosen(path)).collect();
        for path in chosen {
            let Some(lock) = File::open(&path).ok().filter(|lock| lock.try_lock().is_ok()) else { continue };
            let gone = self.0.join(hidden_name());
            let moved = fs::rename(&path, &gone);
            drop(lock);
            if let Err(error) = moved.and_then(|()| fs::remove_dir_all(&gone)) {
                tracing::warn!(%error, path = %path.display(), "a cached folder was not removed");
            }
        }
    }
}

impl Held {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Held {
    /// Closing is not enough while a child that has just been forked still has the descriptor.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl Draft {
    pub(crate) fn path(&self) -> &Path {
        &self.held.path
    }

    /// Gives it its name. If another process was quicker, that one's folder is used.
    pub(crate) fn publish(&self, name: &str) -> io::Result<Held> {
        let moved = fs::rename(self.path(), self.store.0.join(name));
        self.store.open(name).ok_or_else(|| moved.err().unwrap_or(io::ErrorKind::NotFound.into()))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.path());
    }
}

/// The time since a file was written, or a folder opened.
pub(super) fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

fn hidden_name() -> String {
    format!(".{}", uuid::Uuid::new_v4().simple())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
