//! Each task's append-only log. Adding to it never touches the task's row.

use std::sync::Arc;

use crate::{
    error::Result,
    event::{Asked, Event, Update},
    notice::Notice,
    sql::{Row, params},
    tx::Tx,
};

impl Tx<'_> {
    /// Adds to a task's log, and returns the event's number.
    pub fn append(&mut self, task: &str, event: Event) -> Result<u64> {
        let (seq, at) = (self.last_event(task)? + 1, self.now());
        let (kind, body): (&str, _) = ((&event).into(), serde_json::to_string(&event)?);
        self.execute("INSERT INTO events VALUES ($1, $2, $3, $4, $5)", params![task, seq, at, kind, body])?;
        self.update_cached(|recent| &mut recent.last_events, task, |last| *last = seq);
        self.notify(Notice::Event(task.into(), Arc::new(Update { seq, at, event })));
        Ok(seq)
    }

    /// The number of a task's latest event.
    pub fn last_event(&self, task: &str) -> Result<u64> {
        let sql = "SELECT seq FROM events WHERE task = $1 ORDER BY seq DESC LIMIT 1";
        let load = || Ok(self.one(sql, params![task], |row| row.count())?.or(Some(0)));
        Ok(self.cached(|recent| &mut recent.last_events, task, load)?.unwrap_or(0))
    }

    /// A task's next `limit` events after the one numbered `after`.
    pub fn events(&self, task: &str, after: u64, limit: u32) -> Result<Vec<Update>> {
        let sql = "SELECT seq, at, body FROM events WHERE task = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        self.all(sql, params![task, after, limit], read)
    }

    /// A task's latest tool call, note or refusal.
    pub fn latest_progress(&self, task: &str) -> Result<Option<Event>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND kind IN ('tool', 'note', 'refused') \
                   ORDER BY seq DESC LIMIT 1";
        self.one(sql, params![task], |row| row.json())
    }

    /// A task's files and notes in the events after `after`, up to and with `through`.
    pub fn files_and_notes(&self, task: &str, after: u64, through: u64) -> Result<Vec<Event>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND seq > $2 AND seq <= $3 \
                   AND kind IN ('artifact', 'note') ORDER BY seq";
        self.all(sql, params![task, after, through], |row| row.json())
    }

    /// A task's tool calls and refusals in the events after `after`, up to and with `through`.
    pub fn tool_events(&self, task: &str, after: u64, through: u64) -> Result<Vec<Event>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND seq > $2 AND seq <= $3 \
                   AND kind IN ('tool', 'refused') ORDER BY seq";
        self.all(sql, params![task, after, through], |row| row.json())
    }

    /// A task's request, then the answers that it was given.
    pub fn requests(&self, task: &str) -> Result<Vec<Asked>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND kind = 'asked' ORDER BY seq";
        let events = self.all(sql, params![task], |row| row.json())?.into_iter();
        Ok(events
            .filter_map(|event| if let Event::Asked(asked) = event { Some(asked) } else { None })
            .collect())
    }

    /// Visits a task's events in order, but for its progress. Without `output`, also but for its text and files.
    pub fn each_event(&self, task: &str, output: bool, mut visit: impl FnMut(Update)) -> Result<()> {
        let sql = if output {
            "SELECT seq, at, body FROM events WHERE task = $1 \
             AND kind <> 'tool' AND kind <> 'note' AND kind <> 'refused' ORDER BY seq"
        } else {
            "SELECT seq, at, body FROM events WHERE task = $1 AND (kind = 'asked' OR kind = 'status') ORDER BY seq"
        };
        self.each(sql, params![task], |row| read(row).map(&mut visit).map(|()| true))
    }

    /// The reply's text in the events after `after`, up to and with `through`.
    pub fn reply(&self, task: &str, after: u64, through: u64) -> Result<String> {
        let sql = "SELECT body FROM events WHERE task = $1 AND seq > $2 AND seq <= $3 AND kind = 'text' ORDER BY seq";
        let mut reply = String::new();
        self.each(sql, params![task, after, through], |row| {
            if let Event::Text(text) = row.json()? {
                reply.push_str(&text);
            }
            Ok(true)
        })?;
        Ok(reply)
    }
}

fn read(row: &mut Row) -> Result<Update> {
    Ok(Update { seq: row.count()?, at: row.get()?, event: row.json()? })
}
