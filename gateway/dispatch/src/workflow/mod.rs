//! Drives workflows: each is an agent whose turn admits steps and waits for them.

use std::sync::Weak;

use crate::{Agent, Settings, StartError, core::Core};

/// A workflow and the name that it is published under.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Workflow {}

pub(crate) fn check(_settings: &Settings) -> Result<(), StartError> {
    Ok(())
}

/// One agent for each workflow.
pub(crate) fn agents(_workflows: Vec<Workflow>, _core: &Weak<Core>) -> Vec<Agent> {
    Vec::new()
}

/// The names that workflows are published under.
pub(crate) fn names(_workflows: &[Workflow]) -> Vec<&String> {
    Vec::new()
}
