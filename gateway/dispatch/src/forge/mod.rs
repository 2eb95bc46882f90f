//! The connection to each configured forge: its client, who is who there, and which repositories are watched.
//!
//! Nothing here reads or writes the ledger. What is said and posted on the forge is in [`crate::mirror`].

mod addresses;
mod connection;
mod doctor;
mod fault;
mod finding;
mod forges;
mod pace;
mod probe;
mod repo_cache;
mod rights_doctor;
mod roster;
mod roster_cache;
mod trigger_doctor;
mod watches;
mod webhook_doctor;

pub(crate) use self::{
    addresses::Address,
    connection::Connection,
    fault::{Fallible, Fault, ISSUE_DELETED, lacks_access, promptly},
    forges::Forges,
    pace::Turn,
    probe::{answer_probe, is_probe},
    roster::{Roster, Speaker},
    watches::is_pattern,
};
pub use self::{doctor::check_forge, finding::ForgeCheck, trigger_doctor::check_forge_triggers};
