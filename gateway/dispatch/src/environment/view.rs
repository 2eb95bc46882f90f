//! A seat's private view of a snapshot. What a turn changes stays in the seat's own folders.
//!
//! With copy-on-write those folders hold only the changes. Otherwise they hold a copy of the snapshot.
//! `SEAT/view/` says which snapshot that is and which paths came from it, so that the next one can replace it.
//!
//! Invariant: the seat's folders are an agent's, so no link in them is followed. No turn of the seat is running.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use walkdir::WalkDir;

use super::{
    contents::{ENV, HOME, WORKSPACE, read_paths, remove, replace, write_paths},
    snapshots::Hold,
};

pub(super) struct View {
    seat: PathBuf,
    folder: PathBuf,
}

/// What a view is to show.
pub(super) struct Target {
    pub(super) snapshot: Arc<Hold>,
    pub(super) is_copied: bool,
}

impl Target {
    fn stamp(&self) -> String {
        format!("{} {}", self.snapshot.id(), if self.is_copied { "copy" } else { "overlay" })
    }
}

impl View {
    /// The view of the seat that has this workspace, with its home beside it.
    pub(super) fn of(workspace: &Path) -> Self {
        let seat = workspace.parent().unwrap_or(workspace).to_owned();
        Self { folder: seat.join("view"), seat }
    }

    pub(super) fn env(&self) -> PathBuf {
        self.folder.join(ENV)
    }

    pub(super) fn work(&self) -> PathBuf {
        self.folder.join("work")
    }

    pub(super) fn shows(&self, target: Option<&Target>) -> bool {
        match target {
            Some(target) => {
                fs::read_to_string(self.folder.join("snapshot")).is_ok_and(|it| it == target.stamp())
            }
            None => !self.folder.exists(),
        }
    }

    /// Takes out what came from the last snapshot, and puts in the next. `tracked` files stay whatever they are.
    pub(super) fn change_to(&self, target: Option<&Target>, tracked: &[String]) -> io::Result<()> {
        // A canceled task may have left this work running.
        let seat = File::open(&self.seat)?;
        seat.lock()?;
        let changed = if self.shows(target) { Ok(()) } else { self.replace(target, tracked) };
        seat.unlock().and(changed)
    }

    /// The stamp goes first and comes last, so a crash in between only repeats this.
    fn replace(&self, target: Option<&Target>, tracked: &[String]) -> io::Result<()> {
        let tracked = Tracked::new(tracked);
        remove(&self.folder.join("snapshot"))?;
        self.remove_listed(&tracked)?;
        remove(&self.folder)?;
        let Some(target) = target else { return Ok(()) };
        let snapshot = &target.snapshot.folder;
        fs::create_dir_all(self.env())?;
        for part in [WORKSPACE, HOME] {
            write_paths(&self.folder, part, &read_paths(snapshot, part)?)?;
        }
        replace(&self.folder.join("exclude"), &ignore_rules(&read_paths(snapshot, WORKSPACE)?))?;
        // What an agent installed there by itself would be mixed with the snapshot's.
        self.remove_listed(&tracked)?;
        if target.is_copied {
            copy(&snapshot.join(WORKSPACE), &self.seat.join(WORKSPACE))?;
            copy(&snapshot.join(HOME), &self.seat.join(HOME))?;
            copy(&snapshot.join(ENV), &self.env())?;
        }
        replace(&self.folder.join("snapshot"), target.stamp().as_bytes())
    }

    fn remove_listed(&self, tracked: &Tracked) -> io::Result<()> {
        for (part, tracked) in [(WORKSPACE, tracked), (HOME, &Tracked::default())] {
            let root = self.seat.join(part);
            for path in read_paths(&self.folder, part)? {
                if let Some(path) = reach(&root, &path) {
                    tracked.remove_others(&root, &path)?;
                }
            }
        }
        Ok(())
    }
}

/// `path`, if only real folders lead to it, or else the overlay's mark of a deleted folder on the way.
/// Those folders no longer hide the snapshot afterwards, as one does that a turn has locked or made anew.
fn reach(root: &Path, path: &Path) -> Option<PathBuf> {
    let mut reached = PathBuf::new();
    for step in path {
        reached.push(step);
        let whole = root.join(&reached);
        let found = whole.symlink_metadata().ok()?;
        if !found.is_dir() {
            return (reached == path || found.file_type().is_char_device()).then_some(reached);
        }
        if found.mode() & 0o700 != 0o700 {
            fs::set_permissions(&whole, fs::Permissions::from_mode(found.mode() | 0o700)).ok()?;
        }
        let _ = rustix::fs::lremovexattr(&whole, "user.overlay.opaque");
    }
    Some(reached)
}

#[derive(Default)]
struct Tracked<'a> {
    files: HashSet<&'a Path>,
    folders: HashSet<&'a Path>,
}

impl<'a> Tracked<'a> {
    fn new(files: &'a [String]) -> Self {
        let files: HashSet<_> = files.iter().map(Path::new).collect();
        Self { folders: files.iter().flat_map(|file| file.ancestors().skip(1)).collect(), files }
    }

    fn remove_others(&self, root: &Path, path: &Path) -> io::Result<()> {
        let whole = root.join(path);
        if self.folders.contains(path) && whole.symlink_metadata()?.is_dir() {
            fs::read_dir(whole)?
                .try_for_each(|entry| self.remove_others(root, &path.join(entry?.file_name())))
        } else if self.files.contains(path) {
            Ok(())
        } else {
            remove(&whole)
        }
    }
}

/// One line of gitignore for each path, which matches nothing else.
fn ignore_rules(paths: &[PathBuf]) -> Vec<u8> {
    let mut rules = Vec::new();
    for path in paths {
        rules.push(b'/');
        for byte in path.as_os_str().as_bytes() {
            match byte {
                b'\n' | b'\r' => rules.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => rules.extend([b'\\', *byte]),
                _ => rules.push(*byte),
            }
        }
        rules.push(b'\n');
    }
    rules
}

/// Copies with modes and times, which builds go by, and over nothing. The kernel shares blocks where it can.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (mut walk, mut made) = (WalkDir::new(from).min_depth(1).into_iter(), Vec::new());
    while let Some(entry) = walk.next().transpose()? {
        let (target, source) =
            (to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?), entry.metadata()?);
        match target.symlink_metadata() {
            Ok(there) if source.is_dir() && !there.is_dir() => walk.skip_current_dir(),
            Ok(_) => {}
            Err(_) if source.is_dir() => {
                fs::create_dir(&target)?;
                made.push((target, source));
            }
            Err(_) if source.is_symlink() => symlink(fs::read_link(entry.path())?, target)?,
            Err(_) if source.is_file() => {
                let mut file = File::create_new(target)?;
                io::copy(&mut File::open(entry.path())?, &mut file)?;
                file.set_permissions(source.permissions())?;
                file.set_modified(source.modified()?)?;
            }
            Err(_) => {}
        }
    }
    made.into_iter().try_for_each(|(folder, source)| {
        File::open(&folder)?.set_modified(source.modified()?)?;
        fs::set_permissions(folder, source.permissions())
    })
}
