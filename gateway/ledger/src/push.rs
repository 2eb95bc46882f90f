//! Where callers want to be told of a task's progress.

use std::fmt;

use serde_json::Value;

use crate::{error::Result, sql::params, tx::Tx};

/// One receiver of a task's updates.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct PushConfig {
    /// Unique within its task.
    pub id: String,
    /// The address, credentials and protocol version, as the door wrote them.
    pub body: Value,
    /// The last event that the receiver has been sent.
    pub sent: u64,
}

impl PushConfig {
    /// A receiver that has been sent nothing.
    pub fn new(id: String, body: Value) -> Self {
        Self { id, body, sent: 0 }
    }
}

// The body holds the caller's credentials.
impl fmt::Debug for PushConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("PushConfig").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Tx<'_> {
    /// Adds a receiver, or replaces the one with its id.
    pub fn save_push_config(&mut self, task: &str, config: &PushConfig) -> Result<()> {
        self.lock_task(task)?;
        self.evict(|recent| &mut recent.without_receivers, task);
        let sql = "INSERT INTO push_configs VALUES ($1, $2, $3, $4) \
                   ON CONFLICT (task, id) DO UPDATE SET body = excluded.body";
        self.execute(sql, params![task, config.id, config.body.to_string(), config.sent])
    }

    /// A task's receivers.
    pub fn push_configs(&self, task: &str) -> Result<Vec<PushConfig>> {
        self.lock_task(task)?;
        if self.peek(|recent| &mut recent.without_receivers, task).is_some() {
            return Ok(Vec::new());
        }
        self.all(
            "SELECT id, body, sent FROM push_configs WHERE task = $1 ORDER BY id",
            params![task],
            |row| Ok(PushConfig { id: row.get()?, body: row.json()?, sent: row.count()? }),
        )
    }

    /// Records how far a receiver has been told.
    pub fn pushed(&mut self, task: &str, id: &str, seq: u64) -> Result<()> {
        self.lock_task(task)?;
        self.execute("UPDATE push_configs SET sent = $3 WHERE task = $1 AND id = $2", params![task, id, seq])
    }

    /// Removes a receiver, if it is there.
    pub fn delete_push_config(&mut self, task: &str, id: &str) -> Result<()> {
        self.lock_task(task)?;
        self.execute("DELETE FROM push_configs WHERE task = $1 AND id = $2", params![task, id])
    }
}
