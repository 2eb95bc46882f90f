//! What became of each trigger's latest events.

use crate::{error::Result, locks::Key, sql::params, tx::Tx};

/// Of each trigger's firings, and as many of its other events, so that neither kind crowds the other out.
const MOST_KEPT: u32 = 50;
/// A trigger that has left the config adds no row that would push its own out.
const LONGEST_KEPT: i64 = 400 * 86_400_000;

/// An event that a trigger has seen.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TriggerEvent {
    /// When it was decided.
    pub at: i64,
    /// What happened, in one line.
    pub what: String,
    /// The task that it made.
    pub task: Option<String>,
    /// Why it made none.
    pub reason: Option<String>,
}

impl Tx<'_> {
    /// Records the task that an event made, or else why it made none. An event that is decided as before keeps its time.
    pub fn record_trigger_event(
        &mut self,
        name: &str,
        digest: &str,
        what: &str,
        result: Result<&str, &str>,
    ) -> Result<()> {
        self.lock(Key::Name, name)?;
        let (now, task, reason) = (self.now(), result.ok(), result.err());
        let save = "INSERT INTO trigger_events VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name, digest) DO UPDATE \
                    SET at = excluded.at, what = excluded.what, task = excluded.task, reason = excluded.reason \
                    WHERE excluded.reason IS NULL OR excluded.reason <> trigger_events.reason";
        self.execute(save, params![name, digest, now, what, task, reason])?;
        let kind = if task.is_some() { "task IS NOT NULL" } else { "task IS NULL" };
        let trim = format!(
            "DELETE FROM trigger_events WHERE name = $1 AND {kind} AND digest NOT IN (\
             SELECT digest FROM trigger_events WHERE name = $1 AND {kind} ORDER BY at DESC, task DESC LIMIT {MOST_KEPT})"
        );
        self.execute(&trim, params![name])?;
        self.execute("DELETE FROM trigger_events WHERE at < $1", params![now - LONGEST_KEPT])
    }

    /// The events of a trigger that are kept, latest first.
    pub fn trigger_events(&self, name: &str) -> Result<Vec<TriggerEvent>> {
        let sql = "SELECT at, what, task, reason FROM trigger_events WHERE name = $1 ORDER BY at DESC, what";
        self.all(sql, params![name], |row| {
            Ok(TriggerEvent { at: row.get()?, what: row.get()?, task: row.get()?, reason: row.get()? })
        })
    }
}
