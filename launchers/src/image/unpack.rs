//! Applies an image's layers to one folder, as an ordinary user.
//!
//! Everything belongs to that user, who may always read it and remove it. Devices, pipes, extended
//! attributes and the setuid and setgid bits are left out.
//!
//! Invariant: nothing outside the folder is read, written or linked to. Every path goes through
//! [`paths`], a file is always made anew, and nothing else writes to the folder meanwhile.

use std::{
    cell::Cell,
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File, Permissions},
    hash::{BuildHasher, RandomState},
    io::{self, BufReader, ErrorKind, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use tar::{Archive, Entry, EntryType};
use tokio_util::sync::CancellationToken;

use super::{
    archive::{Limited, decompress},
    error::Problem,
    paths,
};
use crate::text;

const MOST_FILES: u64 = 1_000_000;
const MAX_DEPTH: usize = 128;
const MAX_HEADER: u64 = 1 << 20;
/// What a folder takes on disk, and what a file's size is rounded up to.
const BLOCK: u64 = 4096;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

pub(super) struct Unpacker {
    root: PathBuf,
    max_size: u64,
    pub(super) files_left: u64,
    size: u64,
    stop: CancellationToken,
    /// Hashes of what this layer wrote and of the folders above that. Its whiteouts spare them.
    written: HashSet<u64>,
    /// Hashes of the folders in which nothing of a lower layer is left.
    cleared: HashSet<u64>,
    hasher: RandomState,
}

impl Unpacker {
    pub(super) fn new(root: PathBuf, max_size: u64, stop: CancellationToken) -> io::Result<Self> {
        fs::create_dir(&root)?;
        let (written, cleared, hasher) = Default::default();
        Ok(Self { root, max_size, files_left: MOST_FILES, size: 0, stop, written, cleared, hasher })
    }

    /// What all layers have written, with what later ones removed.
    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn apply(&mut self, layer: impl Read) -> Result<(), Problem> {
        self.written.clear();
        self.cleared.clear();
        let (allowance, stop) = (Cell::new(MAX_HEADER), self.stop.clone());
        let bytes = decompress(BufReader::with_capacity(1 << 16, layer))?;
        let mut archive = Archive::new(Limited { bytes, allowance: &allowance, stop: &stop });
        for entry in archive.entries()? {
            let mut entry = entry.map_err(|error| malformed("a layer is no tar archive", &error))?;
            let header = MAX_HEADER - allowance.get();
            self.count(entry.size().saturating_add(header / BLOCK * BLOCK))?;
            allowance.set(entry.size());
            let name = PathBuf::from(OsStr::from_bytes(&entry.path_bytes()));
            let placed =
                self.place(&name, &mut entry).and_then(|()| Ok(io::copy(&mut entry, &mut io::sink())?));
            match placed {
                Err(Problem::Disk(error)) if !is_about_the_disk(&error) => {
                    let name = text::shorten(&text::one_line(&name.to_string_lossy()), 100);
                    return Err(malformed(&format!("`{name}` in a layer cannot be unpacked"), &error));
                }
                placed => placed?,
            };
            allowance.set(MAX_HEADER);
        }
        Ok(())
    }

    fn count(&mut self, size: u64) -> Result<(), Problem> {
        let too_many = || Problem::Malformed("it has more than 1,000,000 files".into());
        self.files_left = self.files_left.checked_sub(1).ok_or_else(too_many)?;
        self.size = self.size.saturating_add(size.div_ceil(BLOCK).saturating_mul(BLOCK));
        if self.size > self.max_size { Err(Problem::TooLarge(self.max_size)) } else { Ok(()) }
    }

    fn place(&mut self, name: &Path, entry: &mut Entry<'_, impl Read>) -> Result<(), Problem> {
        let kind = entry.header().entry_type();
        if kind.is_pax_global_extensions() {
            return Ok(());
        }
        let Some(path) = self.locate(name)? else { return Ok(()) };
        let (Some(folder), Some(file_name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        match file_name.as_bytes().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => {
                self.make_folder(folder)?;
                return Ok(self.clear(folder)?);
            }
            Some(b"" | b"." | b"..") => return Err(io::Error::other("it hides no name").into()),
            Some(hidden) => return Ok(self.remove_lower(&folder.join(OsStr::from_bytes(hidden)))?),
            None => {}
        }
        // Old archives mark a folder only by its slash.
        if kind.is_dir() || (kind.is_file() && name.as_os_str().as_bytes().ends_with(b"/")) {
            if !is_folder(&path) {
                paths::remove(&path)?;
            }
            return self.make_folder(&path);
        }
        let target = entry.link_name_bytes().map(|target| PathBuf::from(OsStr::from_bytes(&target)));
        let target = target.unwrap_or_default();
        let original = if kind.is_hard_link() { self.locate(&target)? } else { None };
        self.make_folder(folder)?;
        if original.as_ref() != Some(&path) {
            paths::remove(&path)?;
            #[expect(
                clippy::wildcard_enum_match_arm,
                reason = "devices, pipes and unknown kinds are left out"
            )]
            match kind {
                EntryType::Symlink => symlink(target, &path)?,
                EntryType::Link => {
                    fs::hard_link(original.ok_or(io::Error::from(ErrorKind::NotFound))?, &path)?
                }
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => write(&path, entry)?,
                _ => {}
            }
        }
        self.written.insert(self.hasher.hash_one(&path));
        Ok(())
    }

    /// The host's path for a name in a layer. `None` is the root.
    fn locate(&self, name: &Path) -> io::Result<Option<PathBuf>> {
        if name.components().any(|part| part == Component::ParentDir) {
            return Err(io::Error::other("`..` could lead outside the image"));
        }
        if name.file_name().is_none() {
            return Ok(None);
        }
        let path = paths::resolve_parent(&self.root, name)?;
        if path.components().count() > self.root.components().count() + MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")));
        }
        Ok(Some(path))
    }

    /// Also makes the folders above it, which a layer need not list.
    fn make_folder(&mut self, folder: &Path) -> Result<(), Problem> {
        let hash = self.hasher.hash_one(folder);
        if folder == self.root || (self.written.contains(&hash) && is_folder(folder)) {
            return Ok(());
        }
        folder.parent().map(|parent| self.make_folder(parent)).transpose()?;
        if !is_folder(folder) {
            self.count(BLOCK)?;
            fs::create_dir(folder)?;
        }
        self.written.insert(hash);
        Ok(())
    }

    /// Removes what lower layers put at this path.
    fn remove_lower(&mut self, path: &Path) -> io::Result<()> {
        if !self.written.contains(&self.hasher.hash_one(path)) {
            paths::remove(path)
        } else if is_folder(path) {
            self.clear(path)
        } else {
            Ok(())
        }
    }

    fn clear(&mut self, folder: &Path) -> io::Result<()> {
        if !self.cleared.insert(self.hasher.hash_one(folder)) {
            return Ok(());
        }
        fs::read_dir(folder)?.try_for_each(|entry| self.remove_lower(&entry?.path()))
    }
}

fn write(path: &Path, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    if io::copy(entry, &mut file)? != entry.size() {
        return Err(io::Error::other("the layer ends inside it"));
    }
    let mode = entry.header().mode().unwrap_or(0o644) & 0o755;
    // The sandbox's user owns every file, so the owner's bits are the ones that count.
    file.set_permissions(Permissions::from_mode(mode | 0o400 | if mode & 0o111 == 0 { 0 } else { 0o100 }))?;
    // Python's compiled files are only valid with their sources' times.
    let seconds = Duration::from_secs(entry.header().mtime().unwrap_or_default());
    SystemTime::UNIX_EPOCH.checked_add(seconds).map_or(Ok(()), |time| file.set_modified(time))
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn is_about_the_disk(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem)
}

fn malformed(what: &str, error: &io::Error) -> Problem {
    Problem::Malformed(format!("{what}: {}", text::shorten(&text::one_line(&error.to_string()), 100)))
}
