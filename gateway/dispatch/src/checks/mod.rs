//! Runs a repository's own tests on a commit, and on mixtures of it and its base.
//!
//! Invariant: only the gateway says that a check passed. Each run has a new folder and sandbox, with the commit's
//! files and a snapshot, and nothing that a turn or another run has left.

mod checked;
mod checker;
mod sandbox;
mod stage;

pub(crate) use self::{checked::Checked, checker::Checker, stage::finish};
