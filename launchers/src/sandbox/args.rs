//! Turns a list of mounts into bubblewrap's arguments. Values in, arguments out: no disk, no process.

use std::{
    borrow::Cow,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::Overlay;

const ISOLATION: &str = "--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL \
                         --hostname sandbox --die-with-parent --new-session";

/// What a path in the sandbox holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Mount {
    /// A path of the host, read-only.
    Read(PathBuf),
    /// A path of the host.
    Write(PathBuf),
    /// A symbolic link.
    Link(PathBuf),
    /// A new file.
    File(&'static str),
    /// A new file that is made for one sandbox. It must hold no secret.
    Made(Vec<u8>),
    /// These bytes, read-only, over a file that exists.
    Cover(&'static str),
    /// An empty folder in memory.
    Scratch,
    /// An empty, read-only folder over one that exists.
    Empty,
    Proc,
    Dev,
}

/// One argument. Data travels in a file whose descriptor is the argument.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Arg {
    Text(OsString),
    Data(Cow<'static, [u8]>),
}

impl<T: AsRef<std::ffi::OsStr> + ?Sized> From<&T> for Arg {
    fn from(text: &T) -> Self {
        Self::Text(text.into())
    }
}

/// A sandbox's whole file system.
#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    mounts: Vec<(PathBuf, Mount)>,
    /// Laid over folders of the host before they are mounted.
    pub(crate) overlays: Vec<Overlay>,
    /// A folder of the host that shows wherever nothing else is mounted.
    pub(super) image: Option<PathBuf>,
}

impl Layout {
    /// Of two mounts on one path, the later one shows.
    pub(crate) fn add(&mut self, inside: impl Into<PathBuf>, mount: Mount) {
        self.mounts.push((inside.into(), mount));
    }

    pub(super) fn mounts(&self) -> impl Iterator<Item = &(PathBuf, Mount)> {
        self.mounts.iter()
    }

    /// Shows a path of the host at its own place, unless it shows already.
    pub(crate) fn share(&mut self, path: &Path) {
        if !self.shows(path) {
            self.add(path, Mount::Read(path.to_owned()));
        }
    }

    /// Whether this path of the host is at its own place in the sandbox.
    pub(crate) fn shows(&self, path: &Path) -> bool {
        let holders = self.mounts.iter().filter(|(inside, _)| path.starts_with(inside));
        holders.max_by_key(|(inside, _)| depth(inside)).is_some_and(|(inside, mount)| match mount {
            Mount::Read(host) | Mount::Write(host) => host == inside,
            Mount::Link(_) => true,
            Mount::File(_)
            | Mount::Made(_)
            | Mount::Cover(_)
            | Mount::Scratch
            | Mount::Empty
            | Mount::Proc
            | Mount::Dev => false,
        })
    }

    /// Whether anything is mounted at or below this path.
    pub(crate) fn uses(&self, path: &Path) -> bool {
        self.mounts.iter().any(|(inside, _)| inside.starts_with(path))
    }

    /// Every place where a read-only mount shows this (canonical) path of the host.
    pub(crate) fn places_of(&self, path: &Path) -> Vec<PathBuf> {
        let place = |(inside, mount): &(PathBuf, Mount)| {
            let Mount::Read(host) = mount else { return None };
            Some(inside.components().chain(path.strip_prefix(host).ok()?.components()).collect())
        };
        self.mounts.iter().filter_map(place).collect()
    }

    /// Parents mount before children, so a read-only `.git` overrides its writable workspace.
    pub(super) fn args(&self, seccomp: &'static [u8]) -> Vec<Arg> {
        let mut ordered: Vec<_> = self.mounts.iter().collect();
        ordered.sort_by_key(|(inside, _)| depth(inside));

        let mut args: Vec<Arg> = ISOLATION.split(' ').map(Arg::from).collect();
        args.extend(["--seccomp".into(), Arg::Data(seccomp.into())]);
        let mut sealed = Vec::new();
        for (inside, mount) in ordered {
            let (flag, source) = match mount {
                Mount::Read(host) => ("--ro-bind", Some(host.into())),
                Mount::Write(host) => ("--bind", Some(host.into())),
                Mount::Link(_) if self.inherits(inside) => continue,
                Mount::Link(target) => ("--symlink", Some(target.into())),
                Mount::File(_) | Mount::Made(_) if self.inherits(inside) => continue,
                Mount::File(text) => ("--file", Some(Arg::Data(text.as_bytes().into()))),
                Mount::Made(bytes) => ("--file", Some(Arg::Data(bytes.clone().into()))),
                Mount::Cover(text) => ("--ro-bind-data", Some(Arg::Data(text.as_bytes().into()))),
                Mount::Scratch => ("--tmpfs", None),
                Mount::Empty => {
                    sealed.push(inside.as_path());
                    ("--tmpfs", None)
                }
                Mount::Proc => ("--proc", None),
                Mount::Dev => ("--dev", None),
            };
            args.extend([Some(flag.into()), source, Some(inside.into())].into_iter().flatten());
        }
        // Last, because mount points are made in them until here.
        for inside in sealed.into_iter().chain([Path::new("/")]) {
            args.extend(["--remount-ro".into(), inside.into()]);
        }
        args
    }

    /// Whether a read-only mount above this path supplies it, so that it cannot be created.
    fn inherits(&self, path: &Path) -> bool {
        self.mounts.iter().any(|(inside, mount)| matches!(mount, Mount::Read(_)) && path.starts_with(inside))
    }
}

fn depth(path: &Path) -> usize {
    path.components().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_mount_after_parents_and_the_root_is_sealed_last() {
        let mut layout = Layout::default();
        layout.add("/workspace/.git", Mount::Read("/data/w/.git".into()));
        layout.add("/workspace", Mount::Write("/data/w".into()));
        let expected = "--bind /data/w /workspace --ro-bind /data/w/.git /workspace/.git --remount-ro /";
        assert!(layout.args(b"").ends_with(&expected.split(' ').map(Arg::from).collect::<Vec<_>>()));
    }

    #[test]
    fn a_path_shows_unless_something_nearer_hides_it() {
        let mut layout = Layout::default();
        layout.share(Path::new("/usr"));
        layout.add("/usr/data", Mount::Empty);
        assert!(layout.shows(Path::new("/usr/bin/sh")));
        assert!(!layout.shows(Path::new("/usr/data/mirror")));
        assert!(!layout.shows(Path::new("/usr2")));
    }
}
