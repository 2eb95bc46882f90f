//! Each seat in a thread: its CLI's session, how much of the thread that has been told, and the node with its files.

use serde::{Serialize, de::DeserializeOwned};

use crate::{error::Result, locks::Key, sql::params, tx::Tx};

impl Tx<'_> {
    /// A seat's session, and the last audit entry that it knows of.
    pub fn session<S: DeserializeOwned>(&self, thread: &str, seat: &str) -> Result<Option<(S, u64)>> {
        self.lock(Key::Thread, thread)?;
        if self.peek(|recent| &mut recent.without_sessions, thread).is_some() {
            return Ok(None);
        }
        let sql = "SELECT body, seen FROM sessions WHERE thread = $1 AND seat = $2 AND body <> 'null'";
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
        self.lock(Key::Thread, thread)?;
        self.evict(|recent| &mut recent.without_sessions, thread);
        let sql = "INSERT INTO sessions VALUES ($1, $2, $3, $4, NULL) \
                   ON CONFLICT (thread, seat) DO UPDATE SET body = $3, seen = $4";
        self.execute(sql, params![thread, seat, serde_json::to_string(session)?, seen])
    }

    /// Makes a seat's next turn a cold one.
    pub fn forget_session(&mut self, thread: &str, seat: &str) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        self.execute(
            "UPDATE sessions SET body = 'null' WHERE thread = $1 AND seat = $2",
            params![thread, seat],
        )
    }

    /// On a shared ledger, the name of the node whose disk has a seat's folders.
    pub fn seat_node(&self, thread: &str, seat: &str) -> Result<Option<String>> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT node FROM sessions WHERE thread = $1 AND seat = $2";
        Ok(self.one(sql, params![thread, seat], |row| row.get())?.flatten())
    }

    /// Records that a seat has folders, and on which node.
    pub fn set_seat_node(&mut self, thread: &str, seat: &str, node: Option<&str>) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "INSERT INTO sessions VALUES ($1, $2, 'null', 0, $3) ON CONFLICT (thread, seat) DO UPDATE SET node = $3";
        self.execute(sql, params![thread, seat, node])
    }
}
