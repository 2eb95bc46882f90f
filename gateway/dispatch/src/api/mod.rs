//! The methods of [`Dispatcher`](crate::Dispatcher) that doors call. Each checks its caller's rights first.

pub(crate) mod admin;
mod approvals;
pub(crate) mod audit;
pub(crate) mod calls;
mod decisions;
mod environments;
mod lines;
mod memory;
mod open_tasks;
mod overview;
mod push;
mod search;
mod service;
pub(crate) mod status;
mod steering;
pub(crate) mod triggers;
mod usage;
pub(crate) mod views;
mod webhook;
