//! Gives a repository's turns their dependencies: set-up runs once per key, and each seat gets a view of the result.
//!
//! Invariant: no turn changes a snapshot, and what set-up makes of a thread's branch stays in that thread.

pub(crate) mod ahead;
mod blocking;
mod builds;
mod contents;
mod enter;
mod images;
mod log;
mod plan;
mod running;
mod service;
mod setup;
mod snapshots;
mod source;
mod view;

pub use self::snapshots::{EnvironmentRecord, EnvironmentState, list_environments};
pub(crate) use self::{
    builds::build_default_branch,
    enter::{Entered, declared_check, enter},
    service::Environments,
    snapshots::Hold,
    source::Source,
};
