//! A task's events, folded into what it looks like now.

use hopgate_ledger::{Event, File, ItemKind, Outcome, Task, Thread, Tx, Update};
use hopgate_tasks::{
    Result, Rules, Wait, lifecycle,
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
    /// Whether `reply` and `artifacts` are left out for their size. Its stream then begins with its first event.
    pub replays: bool,
    /// What it waits for, if anything.
    pub wait: Option<Wait>,
    /// The page of its pull request, or else of its thread's.
    pub pull: Option<String>,
    pub(crate) head_start: HeadStart,
}

impl Snapshot {
    /// The task's note, with what it waits for.
    pub fn status_message(&self) -> String {
        Wait::message(self.wait, &self.task)
    }

    /// Also with a wait that the task's row does not show, such as for a place.
    pub(crate) fn with_wait(self, rules: &Rules, tx: &Tx) -> Result<Self> {
        Ok(Self { wait: lifecycle::waits_for(rules, tx, &self.task)?, ..self })
    }

    pub(crate) fn whole(tx: &Tx, task: Task) -> Result<Self> {
        Self::load(tx, task, true)
    }

    /// Like [`Snapshot::whole`], from the copy in the task's row if that has one.
    pub(crate) fn from_summary(tx: &Tx, task: Task) -> Result<Self> {
        let summary = if task.state.is_settled() { tx.summary(&task.id)? } else { None };
        let Some((seq, said)) = summary else { return Self::whole(tx, task) };
        let mut snapshot = Self::at(tx, task, seq)?;
        said.into_iter().for_each(|update| snapshot.add(update));
        Ok(snapshot)
    }

    /// With its history, and with its reply and files if `output`.
    pub(crate) fn load(tx: &Tx, task: Task, output: bool) -> Result<Self> {
        let (id, mut snapshot) = (task.id.clone(), Self::bare(tx, task)?);
        tx.each_event(&id, output, |update| snapshot.add(update))?;
        Ok(snapshot)
    }

    /// With no history, reply or files.
    pub(crate) fn bare(tx: &Tx, task: Task) -> Result<Self> {
        let seq = tx.last_event(&task.id)?;
        Self::at(tx, task, seq)
    }

    fn at(tx: &Tx, task: Task, seq: u64) -> Result<Self> {
        let thread = load_thread(tx, &task.thread)?;
        Ok(Self {
            wait: Wait::stored(&task),
            pull: pull_of(tx, &task, &thread)?,
            thread,
            seq,
            task,
            history: Vec::new(),
            reply: String::new(),
            artifacts: Vec::new(),
            replays: false,
            head_start: HeadStart::default(),
        })
    }

    /// With only the latest `history` messages, and without the files that came with them.
    pub(crate) fn brief(tx: &Tx, task: Task, output: bool, history: usize) -> Result<Self> {
        let (id, mut snapshot) = (task.id.clone(), Self::bare(tx, task)?);
        if history > 0 {
            tx.each_event(&id, output, |mut update| {
                if let Event::Asked(asked) = &mut update.event {
                    asked.files = Vec::new();
                }
                snapshot.add(update);
                snapshot.history.drain(..snapshot.history.len().saturating_sub(history));
            })?;
        } else if output {
            tx.each_output(&id, |update| snapshot.add(update))?;
        }
        Ok(snapshot)
    }

    /// The events that this snapshot lacks, to the one that settles the task.
    pub(crate) fn follow(&self, streams: &Streams) -> Updates {
        let after = if self.replays { 0 } else { self.seq };
        self.head_start.take().unwrap_or_else(|| streams.follow(&self.task.id, after))
    }

    fn add(&mut self, update: Update) {
        match update.event {
            Event::Text(text) => self.reply.push_str(&text),
            // A later file replaces an earlier one of its name.
            Event::Artifact(file) => {
                self.artifacts.retain(|earlier| earlier.name != file.name);
                self.artifacts.push(file);
            }
            Event::Status(ref status) if status.outcome != Some(Outcome::Question) => {}
            Event::Asked(_) | Event::Status(_) | Event::Tool(_) | Event::Note(_) | Event::Refused(_) | _ => {
                self.history.push(update)
            }
        }
    }
}

/// The page of the pull request that a task's change went to, or else of its thread's.
pub(crate) fn pull_of(tx: &Tx, task: &Task, thread: &Thread) -> Result<Option<String>> {
    if task.next.pull.is_some() {
        return Ok(task.next.pull.clone());
    }
    if let Some(repo) = thread.forge_repo().filter(|_| thread.issue.is_some())
        && let Some(number) = tx.pull_of(&thread.id)?
    {
        return Ok(tx.thread_by_item(&repo.item(ItemKind::Pull, number))?.and_then(|pull| pull.issue_url));
    }
    Ok(thread.issue_url.clone().filter(|_| thread.is_pull))
}

/// The files that a task has made so far.
pub(crate) fn artifacts(tx: &Tx, task: &str) -> Result<Vec<File>> {
    Ok(Snapshot::brief(tx, load_task(tx, task)?, true, 0)?.artifacts)
}

#[cfg(test)]
mod tests {
    use hopgate_ledger::{Asked, InMemory, Place};

    use super::*;

    #[test]
    fn a_brief_snapshot_holds_only_what_a_list_shows() -> Result<()> {
        InMemory::new()?.write(|tx| {
            let task = Task::default();
            tx.save_thread(&Thread::new(task.thread.clone(), "context".into(), Place::default()))?;
            let asked = |text: &str| Asked::new("dana", text);
            for text in ["first", "second"] {
                tx.append(&task.id, Event::Asked(asked(text).with_files(vec![File::new("a", "", vec![1])])))?;
                tx.append(&task.id, Event::Text(text.into()))?;
            }
            let brief = |output, history| {
                let Snapshot { history, reply, .. } =
                    Snapshot::brief(tx, task.clone(), output, history).unwrap();
                (Vec::from_iter(history.into_iter().map(|update| update.event)), reply)
            };
            assert_eq!(brief(false, 0), (vec![], String::new()));
            assert_eq!(brief(true, 0), (vec![], "firstsecond".into()));
            assert_eq!(brief(false, 1), (vec![Event::Asked(asked("second"))], String::new()));
            Ok(())
        })
    }
}
