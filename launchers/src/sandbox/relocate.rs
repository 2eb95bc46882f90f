//! Makes a copy of one of the host's programs that runs whatever C library the image has.
//!
//! The copy differs in two places: it names another dynamic loader, and its `DT_RPATH` names another
//! folder. That folder has links to the host's loader and libraries. `DT_RPATH` wins over
//! `LD_LIBRARY_PATH` and no child inherits it, so the image's programs keep the image's libraries.
//! Starting the loader by hand would need no copy, but Node and Claude Code start `/proc/self/exe` again.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::{self, File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use sha2::{Digest, Sha256};

use crate::image::store::{Held, Store};

/// The copy's name in its folder.
pub(super) const PROGRAM: &str = "program";
/// Little-endian and 64-bit, as on every processor that has a seccomp filter here.
const MAGIC: &[u8] = b"\x7fELF\x02\x01";
const SEGMENT_SIZE: u64 = 56;
const DYNAMIC_ENTRY_SIZE: usize = 16;
const MAX_SEGMENT: u64 = 1 << 16;
const PT_DYNAMIC: u64 = 2;
const PT_INTERP: u64 = 3;
const DT_STRTAB: u64 = 5;
const DT_RPATH: u64 = 15;
const DT_DEBUG: u64 = 21;
const DT_RUNPATH: u64 = 29;

/// A dynamically linked program of the host.
pub(super) struct Dynamic {
    path: PathBuf,
    loader: PathBuf,
    loader_name: Segment,
    dynamic: Segment,
    /// Whether the list of its segments was moved from the file's start, as in a Node single executable.
    pub(super) is_repacked: bool,
}

#[derive(Clone)]
struct Segment {
    offset: u64,
    address: u64,
    bytes: Vec<u8>,
}

impl Dynamic {
    /// `None` for a script, a static program, or one that the host could not run either.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let read = |offset, size: u64| {
            let mut bytes = vec![0; usize::try_from(size).ok().filter(|_| size <= MAX_SEGMENT)?];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let header = read(0, 64).filter(|header| header.starts_with(MAGIC))?;
        let table = read(number(&header, 32, 8)?, number(&header, 56, 2)? * SEGMENT_SIZE)?;
        let segment = |kind| {
            let entry =
                table.chunks(SEGMENT_SIZE as usize).find(|entry| number(entry, 0, 4) == Some(kind))?;
            let (offset, address) = (number(entry, 8, 8)?, number(entry, 16, 8)?);
            Some(Segment { offset, address, bytes: read(offset, number(entry, 32, 8)?)? })
        };
        let (loader_name, dynamic) = (segment(PT_INTERP)?, segment(PT_DYNAMIC)?);
        let loader = OsStr::from_bytes(loader_name.bytes.split(|byte| *byte == 0).next()?);
        let is_repacked = number(&header, 32, 8)? != header.len() as u64;
        Some(Self {
            path: path.to_owned(),
            loader: fs::canonicalize(loader).ok()?,
            loader_name,
            dynamic,
            is_repacked,
        })
    }

    /// The files that it loads at its start, by the names that it asks for.
    pub(super) fn libraries(&self) -> io::Result<BTreeMap<OsString, PathBuf>> {
        let mut command = Command::new(&self.loader);
        let listed = command.arg("--list").arg(&self.path).env_clear().stdin(Stdio::null()).output()?;
        let library = |line: &str| {
            let (name, rest) = line.trim().split_once(" => ").filter(|(name, _)| !name.contains('/'))?;
            Some((name.into(), fs::canonicalize(rest.rsplit_once(" (")?.0).ok()?))
        };
        let mut libraries: BTreeMap<_, _> =
            String::from_utf8_lossy(&listed.stdout).lines().filter_map(library).collect();
        libraries.insert(self.loader_link().into(), self.loader.clone());
        Ok(libraries)
    }

    /// Node packages tell from this much of the name which C library their native code must be for.
    fn loader_link(&self) -> &'static str {
        if self.loader.to_string_lossy().contains("musl") { "ld-musl-" } else { "ld-linux-" }
    }

    /// The folder with the copy, to be mounted at `inside`. Its links lead below `host_root`.
    pub(super) fn copy(
        &self,
        libraries: &BTreeMap<OsString, PathBuf>,
        inside: &str,
        host_root: &Path,
        store: &Store,
    ) -> io::Result<Held> {
        static COPYING: Mutex<()> = Mutex::new(());
        let system = self.loader.parent().unwrap_or(Path::new("/"));
        let stamp = |path: &Path| path.metadata().map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
        let key =
            format!("{:?}", (&self.path, stamp(&self.path)?, stamp(system)?, libraries, inside, host_root));
        let name = hex::encode(Sha256::digest(key));
        if let Some(held) = store.open(&name) {
            return Ok(held);
        }
        let _alone = COPYING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = store.open(&name) {
            return Ok(held);
        }
        let draft = store.draft()?;
        // All of the system's libraries, since what it loads later must suit the same C library.
        let names = fs::read_dir(system)?.flatten().map(|entry| entry.file_name());
        let mut links: BTreeMap<_, _> = names
            .filter(|name| name.to_string_lossy().contains(".so"))
            .filter_map(|name| Some((name.clone(), fs::canonicalize(system.join(name)).ok()?)))
            .collect();
        links.extend(libraries.clone());
        for (name, file) in links {
            symlink(below(host_root, &file), draft.path().join(name))?;
        }
        let mut copy = File::create_new(draft.path().join(PROGRAM))?;
        io::copy(&mut File::open(&self.path)?, &mut copy)?;
        self.patch(&copy, inside)?;
        copy.set_permissions(Permissions::from_mode(0o555))?;
        copy.sync_all()?;
        drop(copy);
        draft.publish(&name)
    }

    /// Both new names go where the loader's old one was, so nothing in the file moves.
    fn patch(&self, copy: &File, folder: &str) -> io::Result<()> {
        let loader = format!("{folder}/{}\0", self.loader_link());
        let mut names = format!("{loader}{folder}\0").into_bytes();
        let entries = self.dynamic.bytes.chunks(DYNAMIC_ENTRY_SIZE);
        let entries = entries.map_while(|entry| Some((number(entry, 0, 8)?, number(entry, 8, 8)?)));
        let entries: Vec<_> = entries.take_while(|(tag, _)| *tag != 0).collect();
        let strings = entries.iter().find(|(tag, _)| *tag == DT_STRTAB).map(|(_, address)| *address);
        // Only a debugger needs `DT_DEBUG`.
        let is_spare = |tag: &u64| [DT_RPATH, DT_RUNPATH, DT_DEBUG].contains(tag);
        let has_room =
            names.len() <= self.loader_name.bytes.len() && entries.iter().any(|(tag, _)| is_spare(tag));
        let Some(strings) = strings.filter(|_| has_room) else {
            return Err(io::Error::other("it has no room for another loader's name"));
        };
        names.resize(self.loader_name.bytes.len(), 0);
        copy.write_all_at(&names, self.loader_name.offset)?;

        let from_strings = self.loader_name.address.wrapping_add(loader.len() as u64).wrapping_sub(strings);
        let entry = [DT_RPATH.to_le_bytes(), from_strings.to_le_bytes()].concat();
        for (index, _) in entries.iter().enumerate().filter(|(_, (tag, _))| is_spare(tag)) {
            copy.write_all_at(&entry, self.dynamic.offset + (index * DYNAMIC_ENTRY_SIZE) as u64)?;
        }
        Ok(())
    }
}

/// An absolute path, moved below another root.
pub(super) fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(bytes.get(at..at + size)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}
