//! Removes the homes and workspaces of idle threads. The ledger and each thread's commits stay.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use hopgate_tasks::{Result, rows::new_id};

use crate::{environment::Environments, files::remove_all, node::Node, settings::Cleanup, store::Store};

const LONGEST_INTERVAL: Duration = Duration::from_hours(1);
/// With fewer bytes free, the disk counts as full.
const LEDGER_ROOM: u64 = 1 << 20;
const SIZE_INTERVAL: Duration = Duration::from_mins(10);

struct Seat {
    path: PathBuf,
    used: SystemTime,
    size: u64,
}

pub(crate) async fn keep_clean(store: Store, node: Arc<Node>, data_dir: PathBuf) {
    let mut reloads = store.reloads();
    loop {
        let cleanup = store.config().cleanup;
        let interval = cleanup.after.into_iter().chain(cleanup.size.map(|_| SIZE_INTERVAL)).min();
        if interval.is_some()
            && let Err(error) = sweep(&store, &node, &data_dir, cleanup).await
        {
            tracing::warn!(%error, "cannot clean up idle workspaces");
        }
        let interval = interval.unwrap_or(LONGEST_INTERVAL).clamp(Duration::from_secs(1), LONGEST_INTERVAL);
        let _ = tokio::time::timeout(interval, reloads.changed()).await;
    }
}

/// Removes what a crash left half made, and later each snapshot that was in use when it should have gone.
pub(crate) async fn keep_snapshots_bounded(environments: Arc<Environments>) {
    loop {
        let own = Arc::clone(&environments);
        let _ = tokio::task::spawn_blocking(move || own.sweep()).await;
        tokio::time::sleep(SIZE_INTERVAL).await;
    }
}

/// On a full disk, removes the input and output of turns that a crash cut short, so that the ledger can open.
pub(crate) fn make_room(data_dir: &Path) {
    let is_full = rustix::fs::statvfs(data_dir)
        .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < LEDGER_ROOM);
    // The ledger's lock says that no gateway is running here.
    let Some(lock) =
        fs::File::open(data_dir.join("lock")).ok().filter(|lock| is_full && lock.try_lock().is_ok())
    else {
        return;
    };
    for seat in seats(&data_dir.join("threads"), false) {
        let _ = remove_all(&seat.path.join("turn"));
    }
    let _ = lock.unlock();
}

/// Removes the empty folders of the sandboxes that the last run had set up ahead.
pub(crate) fn remove_spares(data_dir: &Path) {
    let _ = remove_all(&data_dir.join("spares"));
}

async fn sweep(store: &Store, node: &Node, data_dir: &Path, cleanup: Cleanup) -> Result<()> {
    let (threads, trash) = (data_dir.join("threads"), data_dir.join("trash"));
    let seats = tokio::task::spawn_blocking(move || seats(&threads, cleanup.size.is_some()))
        .await
        .unwrap_or_default();
    let mut total: u64 = seats.iter().map(|seat| seat.size).sum();
    for seat in seats {
        let is_old = cleanup.after.is_some_and(|after| seat.used.elapsed().is_ok_and(|idle| idle > after));
        if !is_old && cleanup.size.is_none_or(|size| total <= size) {
            break;
        }
        let (size, bin, here) = (seat.size, trash.clone(), node.name.clone());
        // No task can be admitted between the check and the move, as both are in one transaction.
        let moved = store.write(move |_, tx| {
            let name = |path: Option<&Path>| {
                path.and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
            };
            let (thread, name) = (name(seat.path.parent()), name(Some(&seat.path)));
            if !tx.open_thread_tasks(&thread)?.is_empty() || last_use(&seat.path) != seat.used {
                return Ok(false);
            }
            if tx.seat_node(&thread, &name)? == here {
                tx.forget_session(&thread, &name)?;
            }
            Ok(fs::create_dir_all(&bin).and_then(|()| fs::rename(&seat.path, bin.join(new_id()))).is_ok())
        });
        total -= if moved.await? { size } else { 0 };
    }
    let _ = tokio::task::spawn_blocking(move || remove_all(&trash)).await;
    Ok(())
}

/// Every seat's folder, the longest unused first.
fn seats(threads: &Path, measure: bool) -> Vec<Seat> {
    let folders = walkdir::WalkDir::new(threads).min_depth(2).max_depth(2).into_iter().flatten();
    let is_seat = |entry: &walkdir::DirEntry| {
        entry.file_name().as_encoded_bytes().first().is_some_and(u8::is_ascii_alphanumeric)
    };
    let seat =
        |path: PathBuf| Seat { used: last_use(&path), size: if measure { size_of(&path) } else { 0 }, path };
    let mut seats: Vec<_> = folders.filter(is_seat).map(|entry| seat(entry.into_path())).collect();
    seats.sort_by_key(|seat| seat.used);
    seats
}

/// Each turn makes and removes a folder in its seat's.
fn last_use(seat: &Path) -> SystemTime {
    seat.metadata().and_then(|metadata| metadata.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Files with other links, such as a checkout's objects, would free nothing.
fn size_of(folder: &Path) -> u64 {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.filter(|file| file.is_dir() || file.nlink() == 1).map(|file| file.blocks() * 512).sum()
}
