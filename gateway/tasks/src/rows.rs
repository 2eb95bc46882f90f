//! Loads rows that must exist, and makes the ids and times that rows hold.

use std::time::Duration;

use hopgate_ledger::{Task, Thread, Tx};

use crate::{
    error::{Error, Result},
    text,
};

/// The task with this id, or [`Error::NotFound`].
pub fn load_task(tx: &Tx, id: &str) -> Result<Task> {
    tx.task(id)?.ok_or_else(|| not_found("task", id))
}

/// The thread with this id, or [`Error::NotFound`].
pub fn load_thread(tx: &Tx, id: &str) -> Result<Thread> {
    tx.thread(id)?.ok_or_else(|| not_found("thread", id))
}

/// The error for a missing row. `id` may be whatever a caller sent.
pub fn not_found(what: &str, id: &str) -> Error {
    Error::NotFound(format!("{what} `{}`", text::line(id, 80)))
}

/// A new id. A task's comes from [`Tx::new_task_id`] instead, which keeps their order.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// A duration on the ledger's clock.
pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}
