//! The CLI session of each seat in a thread, and how much of the thread it has been told.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Tx, error::Result, sql::params};

/// A seat's session and what goes with it.
#[derive(Debug, Clone)]
pub struct Seated<S> {
    /// What the runner needs to resume.
    pub session: S,
    /// The last audit entry that it knows of.
    pub seen: u64,
    /// On a shared ledger, the name of the node whose disk has it.
    pub node: Option<String>,
}

impl Tx<'_> {
    /// A seat's session.
    pub fn session<S: DeserializeOwned>(&self, thread: &str, seat: &str) -> Result<Option<Seated<S>>> {
        let sql = "SELECT body, seen, node FROM sessions WHERE thread = $1 AND seat = $2";
        self.one(sql, params![thread, seat], |row| {
            Ok(Seated { session: row.json()?, seen: row.count()?, node: row.get()? })
        })
    }

    /// Stores a seat's session.
    pub fn save_session(&mut self, thread: &str, seat: &str, seated: &Seated<impl Serialize>) -> Result<()> {
        let sql = "INSERT INTO sessions VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (thread, seat) DO UPDATE SET body = $3, seen = $4, node = $5";
        self.execute(
            sql,
            params![thread, seat, serde_json::to_string(&seated.session)?, seated.seen, seated.node],
        )
    }

    /// Makes a seat's next turn a cold one.
    pub fn forget_session(&mut self, thread: &str, seat: &str) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE thread = $1 AND seat = $2", params![thread, seat])
    }
}
