//! Watches, from a job's process 1, how much the job has written.
//!
//! Adding up files is slow, so that is done only when the file system as a whole has grown by more than the job may
//! write. A job that takes the last of the disk is stopped with no limit set too, as the ledger lives there.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{Exit, Job, tree::Tree};

/// The disk is nearly full with less than this free, or less than a tenth of a small one.
const RESERVE: u64 = 256 << 20;
const RESERVED_FILES: u64 = 1000;
/// A job that has written less is never taken for the cause of a full disk.
const NEGLIGIBLE_SIZE: u64 = 1 << 20;
/// What an empty file counts for.
const BLOCK: u64 = 4096;
const MOST_NAMED: usize = 3;

pub(super) struct DiskWatch<'a> {
    job: &'a Job,
    /// In the kernel's coarse time, which files are stamped with.
    since: (i64, i64),
    free_at_start: u64,
    free: u64,
    /// The job has written at most this much.
    bound: u64,
}

struct Space {
    free: u64,
    reserve: u64,
}

impl<'a> DiskWatch<'a> {
    pub(super) fn new(job: &'a Job) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let now = now.saturating_sub(std::time::Duration::from_millis(10));
        let since = (now.as_secs().cast_signed(), now.subsec_nanos().into());
        let free = space(job).map_or(0, |space| space.free);
        Self { job, since, free_at_start: free, free, bound: 0 }
    }

    /// If the job has written too much, kills it and frees the space. Nothing else could while the ledger is full.
    pub(super) fn enforce(&mut self) -> Option<Exit> {
        let Space { free, reserve } = space(self.job)?;
        self.bound += self.free.saturating_sub(free);
        self.free = free;
        let share = (self.free_at_start.saturating_sub(free) / 2).min(reserve).max(NEGLIGIBLE_SIZE);
        let allowed = self.job.disk.into_iter().chain((free < reserve).then_some(share)).min()?;
        if self.bound <= allowed {
            return None;
        }
        self.bound = self.sizes().iter().sum::<u64>() + deleted_but_open(self.job);
        if self.bound <= allowed {
            return None;
        }
        Tree::kill_all();
        let is_over_limit = self.job.disk.is_some_and(|limit| self.bound > limit);
        Some(Exit::TooMuchWritten { is_over_limit, removed: self.remove_largest(allowed / 2) })
    }

    /// The bytes in the files that the job has written, by the power of two of their size.
    fn sizes(&self) -> [u64; 64] {
        let (mut sizes, mut linked) = ([0; 64], HashSet::new());
        self.each_written(|_, file| {
            let is_counted = !file.is_dir() && file.nlink() > 1 && !linked.insert(file.ino());
            if let Some(sum) = sizes.get_mut(size(file).ilog2() as usize).filter(|_| !is_counted) {
                *sum += size(file);
            }
        });
        sizes
    }

    /// Removes the largest files until at most `keep` bytes are left, so that edits to source files stay.
    fn remove_largest(&self, keep: u64) -> Vec<String> {
        let mut kept = 0;
        let smallest = self.sizes().iter().position(|sum| {
            kept += sum;
            kept > keep
        });
        let (Some(smallest), mut named) = (smallest, Vec::new()) else { return Vec::new() };
        self.each_written(|path, file| {
            if file.is_dir() || (size(file).ilog2() as usize) < smallest {
                return;
            }
            path.parent().into_iter().for_each(|folder| allow(folder, 0o700));
            if fs::remove_file(path).is_ok() && named.len() < MOST_NAMED {
                named.push(crate::text::shorten(&path.to_string_lossy(), 200));
            }
        });
        named
    }

    fn each_written(&self, mut visit: impl FnMut(&Path, &Metadata)) {
        let mut folders: Vec<PathBuf> = self.job.writable.clone();
        while let Some(folder) = folders.pop() {
            // A folder that its owner may not read would hide what is in it.
            allow(&folder, 0o500);
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(file) = entry.metadata() else { continue };
                if file.is_dir() {
                    folders.push(entry.path());
                }
                if self.is_written(&file) {
                    visit(&entry.path(), &file);
                }
            }
        }
    }

    /// A rename or `chmod` alone writes nothing, and an archive's files come with old times.
    fn is_written(&self, file: &Metadata) -> bool {
        let born = file.created().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        let born = born.map(|time| (time.as_secs().cast_signed(), time.subsec_nanos().into()));
        (file.ctime(), file.ctime_nsec()) >= self.since
            && ((file.mtime(), file.mtime_nsec()) >= self.since || born.is_none_or(|born| born >= self.since))
    }
}

/// Gives a folder's owner these rights, if the job has taken them away.
fn allow(folder: &Path, rights: u32) {
    if let Some(mode) = folder.metadata().ok().map(|it| it.mode()).filter(|mode| mode & rights != rights) {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(mode | rights));
    }
}

fn size(file: &Metadata) -> u64 {
    (file.blocks() * 512).max(BLOCK)
}

fn space(job: &Job) -> Option<Space> {
    let disk = rustix::fs::statvfs(job.writable.first()?).ok()?;
    let files = if disk.f_files == 0 { u64::MAX } else { disk.f_favail.saturating_sub(RESERVED_FILES) };
    Some(Space {
        free: disk.f_bavail.saturating_mul(disk.f_frsize).min(files.saturating_mul(RESERVE)),
        reserve: RESERVE.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 10),
    })
}

/// The bytes in files that have no name any more, and take space until they are closed.
fn deleted_but_open(job: &Job) -> u64 {
    let disks: HashSet<u64> =
        job.writable.iter().filter_map(|folder| Some(folder.metadata().ok()?.dev())).collect();
    let mut seen = HashSet::new();
    let open = Tree::survey()
        .ids()
        .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")))
        .flatten()
        .flatten()
        .collect::<Vec<_>>();
    let files = open.into_iter().filter_map(|link| link.path().metadata().ok());
    let deleted =
        files.filter(|file| file.nlink() == 0 && disks.contains(&file.dev()) && seen.insert(file.ino()));
    deleted.map(|file| size(&file)).sum()
}
