//! Drives workflows: each is an agent whose turn admits steps and waits for them.
//!
//! What a workflow does next is decided in `hopgate_workflows`. Here its state is stored and its commands
//! are carried out.

mod advance;
mod contest;
mod driver;
mod journal;
mod open;
mod record;
mod review;
mod runner;
mod service;
mod stranded;

pub(crate) use self::{runner::agents, service::Workflows};
