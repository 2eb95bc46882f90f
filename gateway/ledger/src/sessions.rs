//! The CLI session of each seat in a thread, and how much of the thread it has been told.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Tx, error::Result, sql::params};

impl Tx<'_> {
    /// A seat's session, and the last audit entry that it knows of.
    pub fn session<S: DeserializeOwned>(&self, thread: &str, seat: &str) -> Result<Option<(S, u64)>> {
        let sql = "SELECT body, seen FROM sessions WHERE thread = $1 AND seat = $2";
        self.one(sql, params![thread, seat], |row| Ok((row.json()?, row.count()?)))
    }

    /// Stores a seat's session.
    pub fn save_session(
        &mut self,
        thread: &str,
        seat: &str,
        session: &impl Serialize,
        seen: u64,
    ) -> Result<()> {
        let sql = "INSERT INTO sessions VALUES ($1, $2, $3, $4) \
                   ON CONFLICT (thread, seat) DO UPDATE SET body = excluded.body, seen = excluded.seen";
        self.execute(sql, params![thread, seat, serde_json::to_string(session)?, seen]).map(drop)
    }

    /// Makes a seat's next turn a cold one.
    pub fn forget_session(&mut self, thread: &str, seat: &str) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE thread = $1 AND seat = $2", params![thread, seat]).map(drop)
    }
}
