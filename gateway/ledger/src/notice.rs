//! What a commit tells the rest of this node, and the other nodes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{event::Update, task::Task};

/// Something that a commit changed. Notices come in commit order. They only say when to read the ledger again.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Notice {
    /// This task has a new event.
    Event(String, Arc<Update>),
    /// This task waits to be launched.
    Queued(Box<Task>),
    /// This task's turn is to be ended.
    Cancel(String),
    /// The kill switch was set.
    Paused(bool),
    /// This outbox lane has something to deliver.
    Outbox(String),
    /// The approval with this id waits for a person.
    Approval(String),
    /// Something that concerns every node, or that another node has done.
    News(NodeEvent),
}

/// The notices of each commit.
pub type Notices = UnboundedReceiver<Vec<Notice>>;

/// What another node's commit changed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum NodeEvent {
    /// This task has new events.
    Events(String),
    /// This task waits to be launched.
    Queued(String),
    /// This task's turn is to be ended.
    Cancel(String),
    /// The kill switch was set.
    Paused(bool),
    /// An approval waits.
    Approval,
    /// A client with a limit of its own has a task fewer running.
    Freed,
    /// Events may have been missed, so anything may have changed.
    Gap,
}
