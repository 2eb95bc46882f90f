//! Which nodes have a reader of a task's log. Only those hear of its events.
//!
//! Invariant: a node joins under the lock that each event is added under. So it finds an event in the ledger after
//! joining, or else is told of it.

use crate::{error::Result, event::Event, locks::Key, sql::params, tx::Tx};

impl Tx<'_> {
    /// Has other nodes tell this one of an open task's events from now on.
    pub fn follow(&mut self, task: &str) -> Result<()> {
        let Some(channel) = self.channel() else { return Ok(()) };
        self.lock(Key::Log, task)?;
        self.evict(|recent| &mut recent.followers, task);
        let sql = "INSERT INTO followers SELECT id, $2 FROM tasks WHERE id = $1 AND settled_at IS NULL \
                   ON CONFLICT DO NOTHING";
        self.execute(sql, params![task, channel])
    }

    /// Undoes [`Tx::follow`]. It returns with the lock in hand, so any later `follow` outlasts it.
    pub fn unfollow(&mut self, task: &str) -> Result<()> {
        let Some(channel) = self.channel() else { return Ok(()) };
        self.lock(Key::Log, task)?;
        self.evict(|recent| &mut recent.followers, task);
        let sql = "DELETE FROM followers WHERE task = $1 AND channel = $2";
        self.count_changes(sql, params![task, channel]).map(drop)
    }

    /// Reads ahead what [`Tx::append`] needs to know.
    pub fn prepare_to_append(&self, task: &str) {
        self.read_ahead(|tx| tx.last_event(task).and_then(|_| tx.followers(task)));
    }

    /// This node's, in a write on a shared ledger.
    pub(crate) fn channel(&self) -> Option<String> {
        self.attempt?.borrow().writers.as_ref().map(|writers| writers.channel.clone())
    }

    pub(crate) fn tell_followers(&mut self, task: &str, event: &Event) -> Result<()> {
        let (Some(own), Some(attempt)) = (self.channel(), self.attempt) else { return Ok(()) };
        let followers = self.followers(task)?;
        if !followers.is_empty() && matches!(event, Event::Status(status) if status.state.is_settled()) {
            self.execute("DELETE FROM followers WHERE task = $1", params![task])?;
        }
        let others = followers.into_iter().filter(|channel| *channel != own);
        attempt.borrow_mut().news.extend(others.map(|channel| (channel, task.to_owned())));
        Ok(())
    }

    fn followers(&self, task: &str) -> Result<Vec<String>> {
        let sql = "SELECT channel FROM followers WHERE task = $1";
        let load = || self.all(sql, params![task], |row| row.get()).map(Some);
        Ok(self.cached(|recent| &mut recent.followers, task, load)?.unwrap_or_default())
    }
}
