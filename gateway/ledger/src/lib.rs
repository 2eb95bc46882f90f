//! The hopgate database: threads, tasks, events, sessions, hops, spend, the audit and the outbox.
//!
//! All SQL is in this crate, as methods of [`Tx`]. A caller composes them in [`Ledger::write`], which
//! returns once the work is on disk. What the rows mean is decided by the caller.

pub use terms::DiffLine;

mod approvals;
mod attempt;
mod audit;
mod backlog;
mod bus;
mod checks;
mod clock;
mod compat;
mod copy;
mod course;
mod error;
mod event;
mod events;
mod followers;
pub mod forge;
mod in_memory;
mod ledger;
mod listing;
mod listing_counts;
mod locks;
pub mod memory;
mod migrate;
mod new_rows;
mod nodes;
mod notice;
mod opened_pulls;
mod outbox;
mod overview;
mod prefixes;
mod push;
mod recent;
mod repos;
mod search;
mod sessions;
mod settings;
mod shared_writer;
mod spend;
mod spent;
mod sql;
mod summary;
mod task;
mod task_ids;
mod task_note;
mod tasks;
mod terms;
mod thread;
mod threads;
mod triggers;
mod tx;
mod usage;
pub mod workflows;
mod writer;

pub use approvals::{Answer, Approval, NewApproval};
pub use audit::{AuditEntry, AuditFault, AuditKind};
pub use backlog::WriteKind;
pub use checks::{
    BaseTestsResult, CheckRecord, CheckRun, CheckSummary, HeadResult, NewTestsResult, RunExit, RunKind,
    is_gateway_artifact,
};
pub use clock::now;
#[expect(deprecated, reason = "the old names stay exported")]
pub use compat::{Letter, News};
pub use copy::{back_up, copy_to_postgres};
pub use course::{Handoff, Steer, Stint};
pub use error::Error;
pub use event::{Asked, Event, File, Status, ToolCall, ToolState, Update};
pub use hopgate_refs::{CommitId, ForgeName, ItemKind, ItemRef, RefError, RepoId, RepoRef, Repository};
pub use in_memory::InMemory;
pub use ledger::Ledger;
pub use listing::TaskFilter;
pub use nodes::{Node, Taken};
pub use notice::{NodeEvent, Notice, Notices};
pub use opened_pulls::PullStatus;
pub use outbox::OutboxEntry;
pub use overview::OpenTask;
pub use push::PushConfig;
pub use search::{Matches, TaskSearch};
pub use spend::Total;
pub use spent::Spent;
pub use task::{Door, NewTask, Next, Outcome, Stage, State, Task};
pub use task_note::{TaskNote, Topic};
pub use terms::{Budget, Caller, CallerKind, Scope, TaskSpan, Terms};
pub use thread::{Place, PlacedIssue, Thread};
pub use triggers::TriggerEvent;
pub use tx::Tx;
pub use usage::{Share, TaskUsage};
