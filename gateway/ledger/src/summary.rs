//! Short logs: the writer remembers them, and copies each into its task's row when that settles.
//!
//! In a long history every further tree that a read touches is a page from the disk. The events stay the record.

use std::sync::Arc;

use crate::{
    error::Result,
    event::{Event, Update},
    sql::params,
    task::Outcome,
    tx::Tx,
};

/// Of a short log's events as they are stored, not counting its progress.
const MOST_BYTES: usize = 2 << 10;

impl Tx<'_> {
    /// Takes note of an event that has been stored in `bytes` bytes.
    pub(crate) fn extend_short_log(&mut self, task: &str, update: &Arc<Update>, bytes: usize) -> Result<()> {
        if matches!(update.event, Event::Tool(_) | Event::Note(_) | Event::Refused(_)) {
            return Ok(());
        }
        self.with_recent(|recent| match recent.logs.get_mut(task) {
            Some(log) if log.bytes + bytes <= MOST_BYTES => {
                log.bytes += bytes;
                log.updates.push(Arc::clone(update));
            }
            Some(_) => recent.logs.remove(task),
            None => {}
        });
        // Only a file can come after a task has settled.
        if matches!(update.event, Event::Artifact(_)) {
            self.execute(
                "UPDATE tasks SET summary = NULL WHERE id = $1 AND summary IS NOT NULL",
                params![task],
            )?;
        }
        Ok(())
    }

    /// All of a task's events but for its progress, if the writer remembers them.
    pub(crate) fn short_log(&self, task: &str) -> Option<Vec<Arc<Update>>> {
        self.peek(|recent| &mut recent.logs, task).map(|log| log.updates)
    }

    pub(crate) fn summary_to_store(&self, task: &str) -> Result<Option<String>> {
        let log = self.short_log(task).unwrap_or_default();
        let Some(last) =
            log.last().filter(|it| matches!(&it.event, Event::Status(to) if to.state.is_settled()))
        else {
            return Ok(None);
        };
        let said = log
            .iter()
            .filter(|it| !matches!(&it.event, Event::Status(to) if to.outcome != Some(Outcome::Question)));
        Ok(Some(serde_json::to_string(&(
            last.seq,
            Vec::from_iter(said.map(|it| (it.seq, it.at, &it.event))),
        ))?))
    }

    /// For a settled task whose row has them: the number of the event that settled it, and its requests, questions,
    /// text and files in order.
    pub fn summary(&self, task: &str) -> Result<Option<(u64, Vec<Update>)>> {
        let sql = "SELECT summary FROM tasks WHERE id = $1 AND summary IS NOT NULL";
        self.one(sql, params![task], |row| {
            let (last, said): (u64, Vec<(u64, i64, Event)>) = row.json()?;
            Ok((last, said.into_iter().map(|(seq, at, event)| Update { seq, at, event }).collect()))
        })
    }
}
