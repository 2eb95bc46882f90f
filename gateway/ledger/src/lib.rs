//! The hopgate database: threads, tasks, events, sessions, hops, spend, the audit and the outbox.
//!
//! All SQL is in this crate, as methods of [`Tx`]. A caller composes them in [`Ledger::write`], which
//! returns once the work is on disk. What the rows mean is decided by the caller.

mod approvals;
mod audit;
mod bus;
mod copy;
mod error;
mod events;
pub mod forge;
mod ledger;
mod listing;
pub mod memory;
mod migrate;
mod nodes;
mod outbox;
mod overview;
mod push;
mod recent;
mod sessions;
mod settings;
mod spend;
mod sql;
mod task;
mod tasks;
mod terms;
mod threads;
pub mod workflows;
mod writer;

pub use approvals::{Answer, Approval};
pub use audit::{AuditEntry, AuditFault, AuditKind};
pub use bus::News;
pub use copy::{back_up, copy_to_postgres};
pub use error::Error;
pub use events::{Asked, Event, File, Status, ToolCall, ToolState, Update};
pub use ledger::{Ledger, Notice, Notices};
pub use listing::TaskFilter;
pub use nodes::{Node, Taken};
pub use outbox::OutboxEntry;
pub use push::PushConfig;
pub use spend::{Spent, Total};
pub use sql::Tx;
pub use task::{Door, Next, Outcome, Stage, State, Task};
pub use terms::{Budget, Caller, CallerKind, Scope, Terms};
pub use threads::Thread;

/// PostgreSQL's text cannot hold a NUL.
fn without_nul(text: &str) -> std::borrow::Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// The ledger's clock: milliseconds since 1970.
pub fn now() -> i64 {
    let since = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since.as_millis()).unwrap_or(i64::MAX)
}
