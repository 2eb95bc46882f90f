//! The integration tests: the built binary against real Gitea, bubblewrap, CLIs and A2A clients.
#![allow(
    unreachable_pub,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::wildcard_enum_match_arm
)]

mod api;
mod changes;
mod dashboard;
mod environments;
mod faults;
mod fleet;
mod forge;
mod install;
mod main_job;
mod memory;
mod operations;
mod protocol;
mod search;
mod soak;
mod steering;
mod support;
mod tidy;
mod traces;
mod triggers;
mod usage;
mod workflows;
