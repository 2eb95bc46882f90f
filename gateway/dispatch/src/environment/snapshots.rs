//! The snapshots on this node's disk: `environments/KEY-ID/`, each with a `state.json` and a `lock`.
//!
//! Invariant: a snapshot counts only once its state says `ready`, which is written after its files are on disk.
//! Whoever builds or uses one holds a shared lock on it, and only a folder that nobody holds is removed.

use std::{
    cmp::Reverse,
    collections::HashMap,
    ffi::OsStr,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

use hopgate_launchers::image::Images;
use hopgate_tasks::rows::{millis, new_id};
use serde::{Deserialize, Serialize};

use super::source::Source;
use crate::{files::remove_all, sync::lock};

const STATE: &str = "state.json";
const LOCK: &str = "lock";
/// Snapshots and records of failures together, however small.
const MOST_KEPT: usize = 1000;

/// A snapshot, or an attempt at one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EnvironmentRecord {
    /// The repository.
    pub repo: String,
    /// The thread that alone may use it, because set-up ran on that thread's branch.
    pub thread: Option<String>,
    /// A digest of all that set-up depends on.
    pub key: String,
    /// The commit that set-up ran on.
    pub commit: String,
    /// The digest of the image that it runs in.
    pub image: Option<String>,
    /// How far it is.
    pub state: EnvironmentState,
    /// Its bytes on disk.
    pub size: u64,
    /// Why set-up failed.
    pub reason: Option<String>,
    /// What a person can do about that, and the end of the log.
    pub remedy: Option<String>,
    /// When it was last used or changed, in milliseconds.
    #[serde(default)]
    pub used_at: i64,
}

impl EnvironmentRecord {
    pub(super) fn new(source: &Source, key: String) -> Self {
        Self {
            repo: source.repo.to_string(),
            thread: source.thread().map(Into::into),
            key,
            commit: source.commit.to_string(),
            image: None,
            state: EnvironmentState::Building,
            size: 0,
            reason: None,
            remedy: None,
            used_at: 0,
        }
    }
}

/// How far a snapshot is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum EnvironmentState {
    /// Set-up is running.
    Building,
    /// Turns start from it.
    Ready,
    /// Set-up failed. The next task tries again.
    Failed,
}

/// The snapshots in a data folder, the last used first. It needs no running gateway.
pub fn list_environments(data_dir: &Path) -> Vec<EnvironmentRecord> {
    Snapshots::new(data_dir).list()
}

pub(super) struct Snapshots {
    pub(super) folder: PathBuf,
    /// Keeps a sweep from taking a folder that is being made.
    changing: Mutex<()>,
}

/// A hold on a snapshot, which keeps it on disk.
#[derive(Debug)]
pub(crate) struct Hold {
    pub(super) folder: PathBuf,
    lock: File,
}

impl Snapshots {
    pub(super) fn new(data_dir: &Path) -> Self {
        Self { folder: data_dir.join("environments"), changing: Mutex::default() }
    }

    pub(super) fn list(&self) -> Vec<EnvironmentRecord> {
        self.records().into_iter().map(|(_, record)| record).collect()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.folders_of(key).next().is_some()
    }

    /// The ready snapshot with this key, which now counts as used.
    pub(super) fn take(&self, key: &str) -> Option<Hold> {
        self.folders_of(key).find_map(|folder| {
            let hold = Hold::of(folder).ok()?;
            read(&hold.folder).filter(|record| record.state == EnvironmentState::Ready)?;
            let _ = File::open(hold.folder.join(STATE)).and_then(|file| file.set_modified(SystemTime::now()));
            Some(hold)
        })
    }

    /// A new folder for a snapshot.
    pub(super) fn begin(&self, record: &EnvironmentRecord) -> io::Result<Hold> {
        let _changing = lock(&self.changing);
        let folder = self.folder.join(format!("{}-{}", record.key, new_id()));
        fs::create_dir_all(&folder)?;
        File::create(folder.join(LOCK))?;
        let hold = Hold::of(folder)?;
        hold.save(record)?;
        Ok(hold)
    }

    /// Makes finished snapshots unusable from now on, and returns them. A sweep frees their space.
    pub(super) fn forget(&self, which: impl Fn(&EnvironmentRecord) -> bool) -> Vec<EnvironmentRecord> {
        let mut records = self.records();
        records.retain(|(folder, record)| {
            record.state != EnvironmentState::Building
                && which(record)
                && fs::remove_file(folder.join(STATE)).is_ok()
        });
        records.into_iter().map(|(_, record)| record).collect()
    }

    /// Removes what is forgotten or half made, and the longest unused until the rest fit in `size`.
    /// An image counts once, and goes with its last snapshot.
    pub(super) fn sweep(&self, size: Option<u64>, images: &Images) {
        let remove_unused_images = || {
            let used: Vec<_> = self.list().into_iter().filter_map(|record| record.image).collect();
            images.remove_unused(|digest| used.iter().any(|used| used == digest));
        };
        remove_unused_images();
        let changing = lock(&self.changing);
        let records = self.records();
        let (mut total, mut count) = (records.iter().map(|(_, it)| it.size).sum::<u64>(), records.len());
        total += images.size();
        // The records are in the order of their use, so an image's first is the last to go.
        let mut last_users = HashMap::new();
        for (folder, record) in &records {
            last_users.entry(&record.image).or_insert(folder);
        }
        for (folder, record) in records.iter().rev() {
            let image = record.image.as_ref().filter(|_| last_users.get(&record.image) == Some(&folder));
            let freed = record.size + image.map_or(0, |digest| images.size_of(digest));
            let is_over = count > MOST_KEPT || (freed > 0 && size.is_some_and(|size| total > size));
            if is_over && if_unheld(folder, || fs::remove_file(folder.join(STATE)).is_ok()) {
                (total, count) = (total.saturating_sub(freed), count - 1);
            }
        }
        let is_dead = |folder: &Path| read(folder).is_none_or(|it| it.state == EnvironmentState::Building);
        let dead: Vec<_> = self.folders().filter(|folder| if_unheld(folder, || is_dead(folder))).collect();
        drop(changing);
        for folder in dead {
            if let Err(error) = remove_all(&folder) {
                tracing::warn!(%error, "a snapshot could not be removed");
            }
        }
        remove_unused_images();
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    }

    fn folders_of(&self, key: &str) -> impl Iterator<Item = PathBuf> {
        let has_key = move |name: &OsStr| name.to_string_lossy().starts_with(key);
        self.folders().filter(move |folder| folder.file_name().is_some_and(has_key))
    }

    fn records(&self) -> Vec<(PathBuf, EnvironmentRecord)> {
        let mut records: Vec<_> =
            self.folders().filter_map(|folder| read(&folder).map(|it| (folder, it))).collect();
        // A build that nobody holds was interrupted by a crash.
        records.retain(|(folder, it)| it.state != EnvironmentState::Building || !if_unheld(folder, || true));
        records.sort_by_key(|(_, record)| Reverse(record.used_at));
        records
    }
}

impl Hold {
    fn of(folder: PathBuf) -> io::Result<Self> {
        let lock = File::open(folder.join(LOCK))?;
        lock.lock_shared()?;
        Ok(Self { folder, lock })
    }

    /// Tells this snapshot from any other, also from an earlier one with its key.
    pub(super) fn id(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn record(&self) -> Option<EnvironmentRecord> {
        read(&self.folder)
    }

    pub(super) fn save(&self, record: &EnvironmentRecord) -> io::Result<()> {
        let draft = self.folder.join("state.new");
        fs::write(&draft, serde_json::to_vec(record)?)?;
        if record.state == EnvironmentState::Ready {
            rustix::fs::syncfs(&self.lock)?;
        }
        fs::rename(draft, self.folder.join(STATE))
    }
}

impl Drop for Hold {
    /// A child that is being started has a copy of the descriptor, which would keep the lock.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Runs `work` while nobody holds the folder. False if somebody does.
fn if_unheld(folder: &Path, work: impl FnOnce() -> bool) -> bool {
    let Ok(lock) = File::open(folder.join(LOCK)) else { return work() };
    let done = lock.try_lock().is_ok() && work();
    let _ = lock.unlock();
    done
}

fn read(folder: &Path) -> Option<EnvironmentRecord> {
    let path = folder.join(STATE);
    let used = path.metadata().ok()?.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(EnvironmentRecord { used_at: millis(used), ..serde_json::from_slice(&fs::read(path).ok()?).ok()? })
}
