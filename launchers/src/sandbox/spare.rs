//! A sandbox that is set up before its turn, for a turn whose own folders are still empty.
//!
//! It is built around new folders. A mount follows its folder, so a turn takes it by renaming those over its own.
//!
//! Invariant: a spare has run nothing, serves one turn, and shows just what a new sandbox would.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tempfile::TempDir;
use tokio::sync::oneshot;

use super::{
    args::{Layout, Mount},
    process::{Pipes, Process},
};

const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

/// One agent's spare. Dropping this ends it.
#[derive(Default)]
pub(crate) struct Spare(Mutex<Option<Offer>>);

struct Offer {
    shape: Shape,
    claim: oneshot::Sender<oneshot::Sender<Ready>>,
}

struct Ready {
    process: Process,
    pipes: Pipes,
    /// Holds a folder for each of the turn's own, by its number.
    folders: TempDir,
}

/// A layout without what differs between turns.
#[derive(Clone, PartialEq)]
struct Shape {
    /// With the number of each mount of the turn's own folders, whose path is left empty.
    mounts: Vec<(PathBuf, Mount, Option<usize>)>,
    /// The device and inode behind each other mount. An upgrade replaces a file, and a mount keeps the old one.
    files: Vec<(u64, u64)>,
}

/// A turn's layout that a spare can stand for.
pub(crate) struct Blank {
    shape: Shape,
    own: Vec<PathBuf>,
    /// Where a spare keeps its folders, on the same file system.
    store: PathBuf,
}

impl Blank {
    /// `None` unless all of `own` are empty, and all else is the same for the next such turn.
    pub(crate) fn of(layout: &Layout, own: Vec<PathBuf>, store: &Path) -> Option<Self> {
        let is_empty =
            |folder: &PathBuf| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        if layout.image.is_some() || !layout.overlays.is_empty() || !own.iter().all(is_empty) {
            return None;
        }
        let mut shape = Shape { mounts: Vec::new(), files: Vec::new() };
        for (inside, mount) in layout.mounts() {
            let (mut mount, mut number) = (mount.clone(), None);
            match &mut mount {
                Mount::Read(host) | Mount::Write(host) => {
                    number = own.iter().position(|folder| folder == host);
                    if number.is_some() {
                        host.clear();
                    } else {
                        let file = host.metadata().ok()?;
                        shape.files.push((file.dev(), file.ino()));
                    }
                }
                // The kernel drops a mask when the host replaces the file below it.
                Mount::Made(_) | Mount::Cover(_) | Mount::Empty => return None,
                Mount::Link(_) | Mount::File(_) | Mount::Scratch | Mount::Proc | Mount::Dev => {}
            }
            shape.mounts.push((inside.clone(), mount, number));
        }
        Some(Self { shape, own, store: store.to_owned() })
    }

    async fn open(&self) -> Option<Ready> {
        fs::create_dir_all(&self.store).ok()?;
        let folders = tempfile::tempdir_in(&self.store).ok()?;
        let mut layout = Layout::default();
        for (inside, mut mount, number) in self.shape.mounts.clone() {
            if let (Mount::Read(host) | Mount::Write(host), Some(number)) = (&mut mount, number) {
                *host = folders.path().join(number.to_string());
                fs::create_dir_all(host).ok()?;
            }
            layout.add(inside, mount);
        }
        let (process, pipes) = Process::open(Some(layout)).await.ok()?;
        Some(Ready { process, pipes, folders })
    }

    /// A rename fails on a folder that is no longer empty, so nothing can be lost.
    fn adopt(&self, folders: &Path) -> io::Result<()> {
        (0..).zip(&self.own).try_for_each(|(number, own)| fs::rename(folders.join(format!("{number}")), own))
    }
}

impl Spare {
    /// The spare, if there is one for this turn.
    pub(crate) async fn take(&self, blank: &Blank) -> Option<(Process, Pipes)> {
        let offer = self.0.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        if offer.shape != blank.shape {
            return None;
        }
        let (reply, ready) = oneshot::channel();
        offer.claim.send(reply).ok()?;
        let Ready { mut process, pipes, folders } = ready.await.ok()?;
        if process.has_ended() {
            return None;
        }
        blank.adopt(folders.path()).ok()?;
        tokio::task::spawn_blocking(move || drop(folders));
        tracing::debug!("the turn has a sandbox that was set up ahead");
        Some((process, pipes))
    }

    /// Sets one up in the background for the next turn like this one, unless there is one.
    pub(crate) fn replenish(&self, blank: Blank) {
        let mut offer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if offer.as_ref().is_some_and(|offer| offer.shape == blank.shape && !offer.claim.is_closed()) {
            return;
        }
        let (claim, claimed) = oneshot::channel::<oneshot::Sender<Ready>>();
        *offer = Some(Offer { shape: blank.shape.clone(), claim });
        tokio::spawn(async move {
            if let Some(ready) = blank.open().await
                && let Ok(Ok(reply)) = tokio::time::timeout(KEPT_FOR, claimed).await
            {
                let _ = reply.send(ready);
            }
        });
    }
}
