//! A task's events, folded into what it looks like now.

use hopgate_ledger::{Event, File, Outcome, Task, Thread, Tx, Update};
use hopgate_tasks::{
    Result,
    rows::{load_task, load_thread},
};

use crate::streams::{HeadStart, Streams, Updates};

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
    pub(crate) head_start: HeadStart,
}

impl Snapshot {
    pub(crate) fn whole(tx: &Tx, task: Task) -> Result<Self> {
        Self::load(tx, task, true)
    }

    pub(crate) fn without_artifacts(tx: &Tx, task: Task) -> Result<Self> {
        Self::load(tx, task, false)
    }

    /// The events after this snapshot, to the one that settles the task.
    pub(crate) fn follow(&self, streams: &Streams) -> Updates {
        self.head_start.take().unwrap_or_else(|| streams.follow(&self.task.id, self.seq))
    }

    fn load(tx: &Tx, task: Task, output: bool) -> Result<Self> {
        let (mut history, mut reply, mut artifacts) = (Vec::new(), String::new(), Vec::<File>::new());
        tx.each_event(&task.id, output, |update| match update.event {
            Event::Text(text) => reply.push_str(&text),
            // A later file replaces an earlier one of its name.
            Event::Artifact(file) => {
                artifacts.retain(|earlier| earlier.name != file.name);
                artifacts.push(file);
            }
            Event::Status(ref status) if status.outcome != Some(Outcome::Question) => {}
            Event::Asked(_) | Event::Status(_) | Event::Tool(_) | Event::Note(_) | Event::Refused(_) | _ => {
                history.push(update)
            }
        })?;
        let (thread, seq) = (load_thread(tx, &task.thread)?, tx.last_event(&task.id)?);
        Ok(Self { task, thread, history, reply, artifacts, seq, head_start: HeadStart::default() })
    }
}

/// The files that a task has made so far.
pub(crate) fn artifacts(tx: &Tx, task: &str) -> Result<Vec<File>> {
    Ok(Snapshot::whole(tx, load_task(tx, task)?)?.artifacts)
}
