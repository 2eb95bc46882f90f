//! Each task's append-only log. Adding text to it never touches the task's row.

use std::sync::Arc;

use crate::{
    error::Result,
    event::{Asked, Event, Update},
    locks::Key,
    notice::Notice,
    sql::{Row, params},
    tx::Tx,
};

impl Tx<'_> {
    /// Adds to a task's log, and returns the event's number.
    pub fn append(&mut self, task: &str, event: Event) -> Result<u64> {
        self.prepare_to_append(task);
        let (seq, at) = (self.last_event(task)? + 1, self.now());
        self.tell_followers(task, &event)?;
        let (kind, body): (&str, _) = ((&event).into(), serde_json::to_string(&event)?);
        self.execute("INSERT INTO events VALUES ($1, $2, $3, $4, $5)", params![task, seq, at, kind, body])?;
        self.update_cached(|recent| &mut recent.last_events, task, |last| *last = seq);
        let update = Arc::new(Update { seq, at, event });
        self.extend_short_log(task, &update, body.len())?;
        self.notify(Notice::Event(task.into(), update));
        Ok(seq)
    }

    /// The number of a task's latest event.
    pub fn last_event(&self, task: &str) -> Result<u64> {
        self.lock(Key::Log, task)?;
        let sql = "SELECT seq FROM events WHERE task = $1 ORDER BY seq DESC LIMIT 1";
        let load = || Ok(self.one(sql, params![task], |row| row.count())?.or(Some(0)));
        Ok(self.cached(|recent| &mut recent.last_events, task, load)?.unwrap_or(0))
    }

    /// A task's next `limit` events after the one numbered `after`.
    pub fn events(&self, task: &str, after: u64, limit: u32) -> Result<Vec<Update>> {
        let sql = "SELECT seq, at, body FROM events WHERE task = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        self.all(sql, params![task, after, limit], read)
    }

    /// Like [`Tx::events`], but only as many as fit in `bytes`, and at least one. Also says whether more may follow.
    pub fn events_within(
        &self,
        task: &str,
        after: u64,
        limit: u32,
        bytes: u64,
    ) -> Result<(Vec<Update>, bool)> {
        let sql = "SELECT CAST(octet_length(body) AS BIGINT) FROM events WHERE task = $1 AND seq > $2 \
                   ORDER BY seq LIMIT $3";
        let (sizes, mut total) = (self.all(sql, params![task, after, limit], |row| row.count())?, 0);
        if sizes.is_empty() {
            return Ok((Vec::new(), false));
        }
        let fitting = sizes.iter().take_while(|size| {
            total += **size;
            total <= bytes
        });
        let count = fitting.count().max(1);
        let events = self.events(task, after, count.try_into().unwrap_or(limit))?;
        Ok((events, count < sizes.len() || count == limit as usize))
    }

    /// About how many bytes a task's text and files have. Neither is read.
    pub fn output_size(&self, task: &str) -> Result<u64> {
        let sql = "SELECT CAST(COALESCE(SUM(octet_length(body)), 0) AS BIGINT) FROM events \
                   WHERE task = $1 AND kind IN ('text', 'artifact')";
        Ok(self.one(sql, params![task], |row| row.count())?.unwrap_or(0))
    }

    /// Whether a task's reply has begun by the event `through`.
    pub fn has_replied(&self, task: &str, through: u64) -> Result<bool> {
        let sql = r#"SELECT 1 FROM events WHERE task = $1 AND seq <= $2 AND kind = 'text' AND body <> '{"text":""}' LIMIT 1"#;
        Ok(self.one(sql, params![task, through], |_| Ok(()))?.is_some())
    }

    /// The number of a task's latest text or tool call, or 0.
    pub fn last_activity(&self, task: &str) -> Result<u64> {
        let sql =
            "SELECT seq FROM events WHERE task = $1 AND kind IN ('text', 'tool') ORDER BY seq DESC LIMIT 1";
        Ok(self.one(sql, params![task], |row| row.count())?.unwrap_or(0))
    }

    /// The latest piece of a task's reply after the event `after`.
    pub fn last_text(&self, task: &str, after: u64) -> Result<Option<String>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND seq > $2 AND kind = 'text' ORDER BY seq DESC LIMIT 1";
        let last = self.one(sql, params![task, after], |row| row.json())?;
        Ok(if let Some(Event::Text(text)) = last { Some(text) } else { None })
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

    /// A task's request, then the answers and steering messages that it was given.
    pub fn requests(&self, task: &str) -> Result<Vec<Asked>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND kind = 'asked' ORDER BY seq";
        let events: Vec<Event> = match self.short_log(task) {
            Some(log) => log.iter().map(|update| update.event.clone()).collect(),
            None => self.all(sql, params![task], |row| row.json())?,
        };
        Ok(events
            .into_iter()
            .filter_map(|event| if let Event::Asked(asked) = event { Some(asked) } else { None })
            .collect())
    }

    /// Visits a task's events in order, but for its progress. Without `output`, also but for its text and files.
    pub fn each_event(&self, task: &str, output: bool, mut visit: impl FnMut(Update)) -> Result<()> {
        if let Some(log) = self.short_log(task) {
            let wanted =
                log.iter().filter(|it| output || matches!(it.event, Event::Asked(_) | Event::Status(_)));
            wanted.for_each(|update| visit(Update::clone(update)));
            return Ok(());
        }
        let sql = if output {
            "SELECT seq, at, body FROM events WHERE task = $1 \
             AND kind <> 'tool' AND kind <> 'note' AND kind <> 'refused' ORDER BY seq"
        } else {
            "SELECT seq, at, body FROM events WHERE task = $1 AND (kind = 'asked' OR kind = 'status') ORDER BY seq"
        };
        self.each(sql, params![task], |row| read(row).map(&mut visit).map(|()| true))
    }

    /// Visits a task's text and files in order.
    pub fn each_output(&self, task: &str, mut visit: impl FnMut(Update)) -> Result<()> {
        let sql =
            "SELECT seq, at, body FROM events WHERE task = $1 AND kind IN ('text', 'artifact') ORDER BY seq";
        self.each(sql, params![task], |row| read(row).map(&mut visit).map(|()| true))
    }

    /// The reply's text in the events after `after`, up to and with `through`.
    pub fn reply(&self, task: &str, after: u64, through: u64) -> Result<String> {
        let sql = "SELECT body FROM events WHERE task = $1 AND seq > $2 AND seq <= $3 AND kind = 'text' ORDER BY seq";
        let mut reply = String::new();
        if let Some(log) = self.short_log(task) {
            let between = log.iter().filter(|update| update.seq > after && update.seq <= through);
            reply.extend(
                between.filter_map(|it| if let Event::Text(text) = &it.event { Some(&**text) } else { None }),
            );
            return Ok(reply);
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::in_memory::InMemory;

    #[test]
    fn a_read_holds_only_what_fits_and_never_sticks_at_a_large_event() -> Result<()> {
        InMemory::new()?.write(|tx| {
            for size in [0, 400, 400, 5000, 1] {
                tx.append("t", Event::Text("a".repeat(size)))?;
            }
            let read =
                |after, limit| tx.events_within("t", after, limit, 1000).map(|(all, more)| (all.len(), more));
            assert_eq!([read(0, 2)?, read(0, 9)?, read(3, 9)?], [(2, true), (3, true), (1, true)]);
            assert_eq!([read(4, 9)?, read(5, 9)?], [(1, false), (0, false)]);
            assert!(!tx.has_replied("t", 1)? && tx.has_replied("t", 2)?);
            assert!((5801..6000).contains(&tx.output_size("t")?));
            Ok(())
        })
    }
}
