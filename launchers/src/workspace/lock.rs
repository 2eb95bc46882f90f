//! Keeps this process's operations on one repository apart.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use tokio::sync::OwnedMutexGuard;

/// Waits for one of the gateway's own folders, and clears the lock files that a crash left in it.
pub(super) async fn lock(repo: &Path) -> OwnedMutexGuard<()> {
    static LOCKS: LazyLock<Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>> =
        LazyLock::new(Mutex::default);
    let lock = {
        let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(repo).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(repo.into(), Arc::downgrade(&lock));
        lock
    };
    let held = lock.lock_owned().await;
    let repo = repo.to_owned();
    let _ = tokio::task::spawn_blocking(move || remove_stale_locks(&repo)).await;
    held
}

/// Follows no link, so it is safe on an agent's `.git` too.
pub(super) fn remove_stale_locks(folder: &Path) {
    let walk = walkdir::WalkDir::new(folder).follow_root_links(false).into_iter();
    let has_no_locks = |entry: &walkdir::DirEntry| {
        entry.depth() > 0 && ["objects", "lfs", "modules"].iter().any(|name| entry.file_name() == *name)
    };
    for entry in walk.filter_entry(|entry| !has_no_locks(entry)).flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "lock") {
            // If it stays, git names it.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
