//! Runs programs inside bubblewrap.
//!
//! A turn's CLI runs as a [`Process`], under this executable as process 1 (see [`init`]).
//! A short command that needs no network, such as git, runs as [`Confined`].
//!
//! Invariant: nothing here falls back to running outside the sandbox. Only [`Sandbox::Off`] does that.

mod args;
mod cgroup;
mod confined;
mod control;
mod disk;
pub(crate) mod init;
mod install;
mod lend;
pub(crate) mod masks;
pub(crate) mod overlay;
mod process;
mod relocate;
mod root;
mod seccomp;
pub(crate) mod servers;
mod services;
mod spare;
mod spawn;
mod started;
pub(crate) mod system;
mod tree;

pub(crate) use args::{Layout, Mount};
pub use cgroup::has_cgroups;
pub(crate) use confined::{Confined, ConfinedError};
pub(crate) use control::{Exit, Job};
pub(crate) use install::Install;
pub(crate) use lend::Lent;
pub(crate) use overlay::Overlay;
pub(crate) use process::{Pipes, Process, helper_path};
use serde::Deserialize;
pub(crate) use spare::{Blank, Spare};

/// Whether an agent runs in the sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    /// Inside bubblewrap, or not at all.
    #[default]
    On,
    /// With all the rights of the gateway's user.
    Off,
}
