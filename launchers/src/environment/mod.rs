//! What a repository's turns run in: installed dependencies, variables and services.
//!
//! A [`Definition`] is what a repository or its operator wrote. An [`Environment`] is what one turn gets.
//! Running set-up and keeping its result is the caller's job.

mod definition;
mod devcontainer;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub use definition::{Check, Definition, DefinitionError, ProjectFile, Service};
pub use devcontainer::DevContainer;

use crate::{
    image::Image,
    sandbox::{Overlay, Process, system},
};

/// The environment of one turn. It applies only inside the sandbox.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Environment {
    /// Mounted writable at `/env`. Its `bin` comes first on `PATH`.
    pub folder: PathBuf,
    /// Shown through the turn's own folders. `None` where they hold a copy, and during set-up.
    pub snapshot: Option<Underlay>,
    /// More variables. In `PATH`, `$PATH` stands for what it would have been.
    pub variables: BTreeMap<String, String>,
    /// Started, by name, before the turn's program.
    pub services: BTreeMap<String, Service>,
    /// Folders of the host, such as toolchains. Each one's `bin` is on `PATH`.
    pub read_paths: Vec<PathBuf>,
    /// The sandbox's root, in place of the host's programs and of `read_paths`.
    pub image: Option<Image>,
}

/// A snapshot that a turn sees copy-on-write: what it changes lands in its own folders.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Underlay {
    /// Holds the folders `workspace`, `home` and `env`. It is never written.
    pub snapshot: PathBuf,
    /// A folder for the kernel's own use, on the file system of the turn's folders.
    pub work: PathBuf,
}

impl Underlay {
    /// Makes an underlay.
    pub fn new(snapshot: PathBuf, work: PathBuf) -> Self {
        Self { snapshot, work }
    }

    /// Whether the kernel allows copy-on-write in this folder. It starts a sandbox to find out.
    pub async fn works_in(folder: &Path) -> bool {
        let Ok(trial) = tempfile::Builder::new().prefix(".trial").tempdir_in(folder) else { return false };
        let [lower, upper, work] = ["lower", "upper", "work"].map(|name| trial.path().join(name));
        // Without extended attributes the mount succeeds, and replacing a folder then fails.
        let is_fit = [&lower, &upper].into_iter().all(|folder| std::fs::create_dir(folder).is_ok())
            && rustix::fs::setxattr(&upper, "user.hopgate", b"", rustix::fs::XattrFlags::empty()).is_ok();
        let mut layout = system::layout();
        layout.overlays.push(Overlay { lower, upper, work: work.clone(), bypass: None });
        let opened = if is_fit { Process::open(Some(layout)).await.ok() } else { None };
        let Some((process, _)) = opened else { return false };
        process.close().await;
        // The kernel leaves folders that not even their owner may read, and so remove.
        for left in ["work", "work/incompat", "work/incompat/volatile"] {
            let _ = rustix::fs::chmod(work.join(left), rustix::fs::Mode::RWXU);
        }
        true
    }

    pub(crate) fn below(&self, name: &str, upper: &Path, bypass: Option<&Path>) -> Overlay {
        Overlay {
            lower: self.snapshot.join(name),
            upper: upper.to_owned(),
            work: self.work.join(name),
            bypass: bypass.map(Path::to_owned),
        }
    }
}
