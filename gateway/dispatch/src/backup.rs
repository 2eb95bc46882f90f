//! Copies of a gateway's state: a backup, and the move from SQLite to PostgreSQL.

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, MetadataExt, symlink},
    path::{Path, PathBuf},
};

use hopgate_tasks::{Error, Result};
use secrecy::{ExposeSecret, SecretString};

use crate::{files::remove_all, node};

/// What a gateway makes anew, or holds only while it runs.
const LEFT_OUT: [&str; 9] =
    ["lock", "gateway.url", "node.id", "mirrors", "trash", "spares", "models", "environments", "images"];

/// Makes `to` a data folder with all that `data_dir` has, while its gateway may be running.
/// The ledger is one snapshot and is paused. The agents' files are copied after it, one by one.
pub async fn back_up(data_dir: &Path, database_url: Option<&SecretString>, to: &Path) -> Result<()> {
    let failed =
        |error: io::Error| Error::Unavailable(format!("cannot write the backup {}: {error}", to.display()));
    let to = std::path::absolute(to).map_err(failed)?;
    if fs::read_dir(&to).map_or(to.exists(), |mut entries| entries.next().is_some())
        || to.starts_with(data_dir)
    {
        return Err(Error::Invalid(format!(
            "{} cannot take the backup; name a new folder outside the data folder",
            to.display()
        )));
    }
    let draft = to.with_added_extension("unfinished");
    if draft.exists() {
        let name = draft.display();
        return Err(Error::Invalid(format!(
            "{name} is in the way; if a backup that broke off left it, remove it"
        )));
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&draft).map_err(failed)?;
    if let Err(error) =
        hopgate_ledger::back_up(data_dir, database_url.map(ExposeSecret::expose_secret), &draft).await
    {
        let _ = fs::remove_dir_all(&draft);
        return Err(error.into());
    }
    let from = data_dir.to_owned();
    let copy = move || {
        copy_files(&from, &draft).inspect_err(|_| drop(remove_all(&draft)))?;
        rustix::fs::syncfs(fs::File::open(&draft)?)?;
        fs::rename(draft, to)
    };
    tokio::task::spawn_blocking(copy).await.map_err(io::Error::from).flatten().map_err(failed)
}

/// Copies a stopped gateway's SQLite ledger into an empty PostgreSQL database. Returns how many rows it had.
pub async fn copy_ledger(data_dir: &Path, database_url: &SecretString) -> Result<u64> {
    let node = node::name(data_dir).map_err(|error| {
        Error::Invalid(format!("cannot use the data folder {}: {error}", data_dir.display()))
    })?;
    Ok(hopgate_ledger::copy_to_postgres(data_dir, database_url.expose_secret(), &node).await?)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    let is_kept = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        match entry.depth() {
            1 => !(LEFT_OUT.contains(&&*name) || name.starts_with("ledger.db")),
            // `threads/THREAD/SEAT/view/work` is the kernel's, and not even its owner may read it.
            5 => !entry.path().ends_with("view/work"),
            _ => true,
        }
    };
    // Git's objects come after its refs, so that no ref is copied without its commit.
    let objects_last = |entry: &walkdir::DirEntry| entry.file_name() == "objects";
    let mut linked = std::collections::HashMap::<(u64, u64), PathBuf>::new();
    let root = fs::File::open(from)?;
    for entry in
        walkdir::WalkDir::new(from).min_depth(1).sort_by_key(objects_last).into_iter().filter_entry(is_kept)
    {
        let path =
            entry.as_ref().map_or_else(|error| error.path(), |entry| Some(entry.path())).map(Path::to_owned);
        let agents_own = path.filter(|path| path.strip_prefix(from).is_ok_and(is_in_a_seat));
        let copied = entry.map_err(io::Error::from).and_then(|entry| {
            let inside = entry.path().strip_prefix(from).map_err(io::Error::other)?;
            let target = to.join(inside);
            match entry.file_type() {
                kind if kind.is_dir() => fs::create_dir(target),
                kind if kind.is_symlink() => symlink(fs::read_link(entry.path())?, target),
                kind if kind.is_file() => copy_file(&root, inside, target, &mut linked),
                _ => Ok(()),
            }
        });
        // A running agent may remove a file, or make a link of it, at any time.
        match copied {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    || error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) => {}
            // One agent must not be able to stop every backup.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && let Some(path) = agents_own =>
            {
                tracing::warn!(?path, "the backup leaves out what an agent has made unreadable");
            }
            copied => copied?,
        }
    }
    Ok(())
}

/// Whether a path is below `threads/THREAD/SEAT`, and not among the thread's commits.
fn is_in_a_seat(path: &Path) -> bool {
    let is_seat = |name: &std::ffi::OsStr| !name.as_encoded_bytes().starts_with(b"_branch");
    path.starts_with("threads") && path.iter().nth(2).is_some_and(is_seat) && path.iter().count() > 3
}

/// Follows no link, and keeps files that are one file as one.
fn copy_file(
    root: &fs::File,
    inside: &Path,
    target: PathBuf,
    linked: &mut std::collections::HashMap<(u64, u64), PathBuf>,
) -> io::Result<()> {
    use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let mut source = fs::File::from(openat2(root, inside, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
    let metadata = source.metadata()?;
    if let Some(first) = linked.get(&(metadata.dev(), metadata.ino())) {
        return fs::hard_link(first, target);
    }
    let mut copy = fs::File::create_new(&target)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(metadata.mode() & 0o777))?;
    if metadata.nlink() > 1 {
        linked.insert((metadata.dev(), metadata.ino()), target);
    }
    copy.set_modified(metadata.modified()?)
}
