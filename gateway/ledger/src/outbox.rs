//! What is still to be delivered. Each lane is delivered in order, and apart from the others.

use serde::Serialize;

use crate::{
    error::Result,
    locks::Key,
    notice::Notice,
    sql::{Row, params},
    tx::Tx,
};

/// One thing to deliver.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OutboxEntry {
    /// Never used twice, so it can mark what was delivered.
    pub id: i64,
    /// The lane that it waits in.
    pub lane: String,
    /// What to deliver, as JSON.
    pub body: String,
    /// How often delivery has failed.
    pub attempts: u32,
    /// Why it failed last.
    pub error: Option<String>,
    /// Whether it is no longer tried.
    pub given_up: bool,
    /// When it was written.
    pub at: i64,
}

impl Tx<'_> {
    /// Adds an entry to the end of a lane.
    pub fn enqueue(&mut self, lane: &str, body: &impl Serialize) -> Result<()> {
        self.lock(Key::Lane, lane)?;
        let sql = "INSERT INTO outbox (lane, body, attempts, given_up, at) VALUES ($1, $2, 0, 0, $3)";
        self.execute(sql, params![lane, serde_json::to_string(body)?, self.now()])?;
        self.notify(Notice::Outbox(lane.into()));
        Ok(())
    }

    /// Like [`Tx::enqueue`], unless the same entry waits already.
    /// The lane's first may be on its way, and does not count.
    pub fn enqueue_once(&mut self, lane: &str, body: &impl Serialize) -> Result<()> {
        self.lock(Key::Lane, lane)?;
        let sql = "SELECT 1 FROM outbox WHERE lane = $1 AND body = $2 AND given_up = 0 \
                   AND id > (SELECT MIN(id) FROM outbox WHERE lane = $1 AND given_up = 0) LIMIT 1";
        match self.one(sql, params![lane, serde_json::to_string(body)?], |_| Ok(()))? {
            Some(()) => Ok(()),
            None => self.enqueue(lane, body),
        }
    }

    /// The lanes that have something to deliver.
    pub fn busy_lanes(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT lane FROM outbox WHERE given_up = 0", params![], |row| row.get())
    }

    /// The entry that a lane delivers next.
    pub fn next_outbox_entry(&self, lane: &str) -> Result<Option<OutboxEntry>> {
        self.lock(Key::Lane, lane)?;
        let sql = "SELECT id, lane, body, attempts, error, given_up, at FROM outbox \
                   WHERE lane = $1 AND given_up = 0 ORDER BY id LIMIT 1";
        self.one(sql, params![lane], read)
    }

    /// The bodies of the entries that still wait in a lane, in order.
    pub fn waiting_outbox_bodies(&self, lane: &str) -> Result<Vec<String>> {
        self.lock(Key::Lane, lane)?;
        self.all(
            "SELECT body FROM outbox WHERE lane = $1 AND given_up = 0 ORDER BY id",
            params![lane],
            |row| row.get(),
        )
    }

    /// The oldest `limit` entries that have failed at least once.
    pub fn failed_outbox_entries(&self, limit: u32) -> Result<Vec<OutboxEntry>> {
        let sql = "SELECT id, lane, body, attempts, error, given_up, at FROM outbox \
                   WHERE attempts > 0 ORDER BY id LIMIT $1";
        self.all(sql, params![limit], read)
    }

    /// How many entries there are, and how many of them have failed at least once.
    pub fn count_outbox_entries(&self) -> Result<(u64, u64)> {
        let sql = "SELECT COUNT(*), COUNT(NULLIF(attempts, 0)) FROM outbox";
        Ok(self.one(sql, params![], |row| Ok((row.count()?, row.count()?)))?.unwrap_or_default())
    }

    /// Removes an entry that has arrived.
    pub fn delivered(&mut self, id: i64) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE id = $1", params![id])
    }

    /// Records a failed delivery. An entry that is given up stays, and no longer holds up its lane.
    pub fn delivery_failed(&mut self, id: i64, error: &str, give_up: bool) -> Result<()> {
        let sql = "UPDATE outbox SET attempts = attempts + 1, error = $2, given_up = $3 WHERE id = $1";
        self.execute(sql, params![id, error, give_up])
    }

    /// Tries every entry that was given up again, and returns how many there are.
    pub fn retry_outbox_entries(&mut self) -> Result<usize> {
        self.lock_all()?;
        let retried = self.count_changes("UPDATE outbox SET given_up = 0 WHERE given_up = 1", params![])?;
        for lane in self.busy_lanes()? {
            self.notify(Notice::Outbox(lane));
        }
        Ok(retried)
    }
}

fn read(row: &mut Row) -> Result<OutboxEntry> {
    Ok(OutboxEntry {
        id: row.get()?,
        lane: row.get()?,
        body: row.get()?,
        attempts: row.get()?,
        error: row.get()?,
        given_up: row.get()?,
        at: row.get()?,
    })
}
