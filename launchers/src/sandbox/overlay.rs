//! Copy-on-write mounts, made by this executable just before it becomes bubblewrap.
//!
//! Bubblewrap can do this itself only from version 0.11, and then syncs the whole disk at the end.
//! Each overlay goes over its own upper folder, in a private mount namespace, so the layout's paths stay as they are.

use std::{
    convert::Infallible,
    env,
    ffi::CString,
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags, ResolveFlags},
    mount::{MountFlags, mount, mount_bind},
    process::{getegid, geteuid},
    thread::UnshareFlags,
};
use serde::{Deserialize, Serialize};

/// The first argument that selects [`main`]. The overlays follow as JSON, then the command to become.
pub(crate) const ARGUMENT: &str = "__overlay";
/// `volatile` skips the sync at the end. The rest allows the upper folder to be changed between turns.
const OPTIONS: &str = "userxattr,volatile,index=off,xino=off";
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Overlay {
    pub(crate) lower: PathBuf,
    pub(crate) upper: PathBuf,
    pub(crate) work: PathBuf,
    /// A folder in `upper` that is shown as it is, because the gateway writes there during the turn.
    pub(crate) bypass: Option<PathBuf>,
}

/// Returns only on failure.
pub(crate) fn main() -> io::Result<Infallible> {
    let mut args = env::args_os().skip(2);
    let overlays: Vec<Overlay> = serde_json::from_slice(args.next().unwrap_or_default().as_encoded_bytes())?;
    enter_namespaces()?;
    for overlay in &overlays {
        overlay.mount().map_err(|error| io::Error::other(format!("the overlay was not mounted: {error}")))?;
    }
    Err(Command::new(args.next().unwrap_or_default()).args(args).exec())
}

fn enter_namespaces() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // The function is deprecated for what it can do to file descriptors, which these flags leave alone.
    #[expect(deprecated)]
    rustix::thread::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

impl Overlay {
    fn mount(&self) -> io::Result<()> {
        // A volatile mount leaves a mark that refuses the next one.
        if self.work.exists() {
            fs::remove_dir_all(&self.work)?;
        }
        fs::create_dir_all(&self.work)?;
        let open = |path: &Path| rustix::fs::open(path, FOLDER, Mode::empty());
        let (lower, upper, work) = (open(&self.lower)?, open(&self.upper)?, open(&self.work)?);
        let bypassed = self.bypass.as_ref().and_then(|path| {
            let safely = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
            Some((rustix::fs::openat2(&upper, path, FOLDER, Mode::empty(), safely).ok()?, path))
        });
        let (lower, upper_name, work) = (name(&lower), name(&upper), name(&work));
        let options =
            CString::new(format!("lowerdir={lower},upperdir={upper_name},workdir={work},{OPTIONS}"))?;
        mount("overlay", &self.upper, "overlay", MountFlags::empty(), &*options)?;
        if let Some((folder, path)) = bypassed {
            mount_bind(name(&folder), self.upper.join(path))?;
        }
        Ok(())
    }
}

/// A name with no comma or colon to escape, and no path of the host to show in the sandbox.
fn name(folder: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", folder.as_raw_fd())
}
