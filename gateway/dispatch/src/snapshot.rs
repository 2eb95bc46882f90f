//! A task's events, folded into what it looks like now.

use hopgate_ledger::Tx;

use crate::{Event, File, Outcome, Task, Thread, Update, core::load_thread, error::Result};

/// A task at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its row.
    pub task: Task,
    /// Its thread.
    pub thread: Thread,
    /// Its [`Event::Asked`] events, and between them the [`Event::Status`] events that hold its questions.
    pub history: Vec<Update>,
    /// The answer so far.
    pub reply: String,
    /// The files that it made. Its change to the workspace is the one named `patch`.
    pub artifacts: Vec<File>,
    /// The number of the last event in this snapshot.
    pub seq: u64,
}

impl Snapshot {
    pub(crate) fn whole(tx: &Tx, task: Task) -> Result<Self> {
        let mut snapshot = Self::without_artifacts(tx, task)?;
        snapshot.reply = tx.reply(&snapshot.task.id, 0, snapshot.seq)?;
        snapshot.artifacts = tx.artifacts(&snapshot.task.id)?;
        Ok(snapshot)
    }

    pub(crate) fn without_artifacts(tx: &Tx, task: Task) -> Result<Self> {
        let mut history = tx.dialogue(&task.id)?;
        history.retain(|update| !matches!(&update.event, Event::Status(status) if status.outcome != Some(Outcome::Question)));
        let (thread, seq) = (load_thread(tx, &task.thread)?, tx.last_event(&task.id)?);
        Ok(Self { task, thread, history, reply: String::new(), artifacts: Vec::new(), seq })
    }
}
