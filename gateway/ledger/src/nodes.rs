//! Nodes' leases, what a node holds, and the other state that only a shared ledger has.

use crate::{
    error::Result,
    locks::Key,
    notice::{NodeEvent, Notice},
    sql::params,
    tx::Tx,
};

/// A gateway that holds a lease on a shared ledger.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// New with each lease.
    pub id: String,
    /// The same for every start on one data folder.
    pub name: String,
    /// The agents that it launches.
    pub agents: Vec<String>,
    /// When others may take its work, by the database's clock.
    pub expires_at: i64,
}

impl Node {
    /// A lease with all its parts.
    pub fn new(id: impl Into<String>, name: impl Into<String>, agents: Vec<String>, expires_at: i64) -> Self {
        Self { id: id.into(), name: name.into(), agents, expires_at }
    }
}

/// Whether this node got a task from the queue.
#[derive(Debug)]
pub enum Taken<T> {
    /// No other node will try to launch it, for as long as this one's lease lasts.
    Yes,
    /// Another node has it, or is just taking it.
    ByAnother,
    /// This stood in the way.
    No(T),
}

impl Tx<'_> {
    /// The id of the lease that this write is made under, on a shared ledger.
    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    /// Stores or renews a lease.
    pub fn save_node(&mut self, node: &Node) -> Result<()> {
        self.lock(Key::Name, &node.id)?;
        let sql = "INSERT INTO nodes VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE SET agents = $3, expires_at = $4";
        let (agents, channel) = (serde_json::to_string(&node.agents)?, self.channel().unwrap_or_default());
        self.execute(sql, params![node.id, node.name, agents, node.expires_at, channel])
    }

    /// Every lease, also those that have run out and are not yet removed.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.all("SELECT id, name, agents, expires_at FROM nodes", params![], |row| {
            Ok(Node { id: row.get()?, name: row.get()?, agents: row.json()?, expires_at: row.get()? })
        })
    }

    /// Ends a lease and its holds. From this commit on, that node's writes fail.
    pub fn remove_node(&mut self, id: &str) -> Result<()> {
        self.lock_all()?;
        if self.is_postgres() {
            // It may have ended between a commit and telling the others of it.
            self.notify(Notice::News(NodeEvent::Gap));
        }
        self.execute("DELETE FROM holds WHERE node = $1", params![id])?;
        self.execute("DELETE FROM nodes WHERE id = $1", params![id])
    }

    /// A crash of the server may undo this, which costs at most a needless try. So it does not wait for the disk.
    pub(crate) fn take_queued(&mut self, task: &str, node: &str) -> Result<bool> {
        if !self.is_postgres() {
            return Ok(true);
        }
        let sql = "UPDATE tasks SET node = $2 WHERE id = (\
                       SELECT id FROM tasks WHERE id = $1 AND live = 0 AND settled_at IS NULL \
                       AND (node IS NULL OR node = $2 OR node NOT IN (SELECT id FROM nodes)) FOR UPDATE SKIP LOCKED) \
                   RETURNING set_config('synchronous_commit', 'off', true)";
        Ok(self.count_changes(sql, params![task, node])? == 1)
    }

    /// Lets other nodes have a task that this one took from the queue and does not launch.
    pub fn put_back(&mut self, task: &str) -> Result<()> {
        self.lock_task(task)?;
        let Some(node) = self.node.clone() else { return Ok(()) };
        self.evict(|recent| &mut recent.tasks, task);
        self.execute(
            "UPDATE tasks SET node = NULL WHERE id = $1 AND live = 0 AND node = $2",
            params![task, *node],
        )
    }

    /// Takes a hold for this node. False if another has it.
    pub fn hold(&mut self, name: &str) -> Result<bool> {
        self.lock(Key::Lane, name)?;
        let Some(node) = self.node.clone() else { return Ok(true) };
        let sql = "INSERT INTO holds VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET node = $2 WHERE holds.node = $2";
        Ok(self.count_changes(sql, params![name, *node])? == 1)
    }

    /// Gives up a hold of this node's.
    pub fn release(&mut self, name: &str) -> Result<()> {
        self.lock(Key::Lane, name)?;
        let node = self.node.clone().unwrap_or_default();
        self.execute("DELETE FROM holds WHERE name = $1 AND node = $2", params![name, *node])
    }

    /// The outbox lanes that have something to deliver and no node to do it.
    pub fn unheld_lanes(&self) -> Result<Vec<String>> {
        let sql = "SELECT lane FROM outbox WHERE given_up = 0 EXCEPT SELECT name FROM holds";
        self.all(sql, params![], |row| row.get())
    }

    /// Counts a request against a rate that allows a minute's worth at once. Returns how many milliseconds
    /// too early it is, if it is. Requests are spaced on a time line, of which only the end is stored.
    pub fn count_request(&mut self, client: &str, per_minute: u32) -> Result<Option<i64>> {
        self.lock(Key::Name, client)?;
        const MINUTE: i64 = 60_000_000;
        let (now, spacing) = (self.now() * 1000, MINUTE / i64::from(per_minute.max(1)));
        let sql = "INSERT INTO rates VALUES ($1, $2 + $3) ON CONFLICT (client) DO UPDATE \
                   SET due_at = CASE WHEN rates.due_at > $2 THEN rates.due_at ELSE $2 END + $3 WHERE rates.due_at + $3 <= $4";
        if self.count_changes(sql, params![client, now, spacing, now + MINUTE])? == 1 {
            return Ok(None);
        }
        let due =
            self.one("SELECT due_at FROM rates WHERE client = $1", params![client], |row| row.get::<i64>())?;
        Ok(Some((due.unwrap_or(now) + spacing - now - MINUTE) / 1000))
    }

    /// The refs of a thread's branch, as they were last saved.
    pub fn branch_refs(&self, thread: &str) -> Result<Option<String>> {
        self.one("SELECT refs FROM branches WHERE thread = $1", params![thread], |row| row.get())
    }

    /// The objects behind [`Tx::branch_refs`].
    pub fn branch_pack(&self, thread: &str) -> Result<Vec<u8>> {
        let pack =
            self.one("SELECT pack FROM branches WHERE thread = $1", params![thread], |row| row.get())?;
        Ok(pack.unwrap_or_default())
    }

    /// Saves a thread's branch for the other nodes.
    pub fn save_branch(&mut self, thread: &str, refs: &str, pack: &[u8]) -> Result<()> {
        self.lock(Key::Name, thread)?;
        let sql = "INSERT INTO branches VALUES ($1, $2, $3) ON CONFLICT (thread) DO UPDATE SET refs = $2, pack = $3";
        self.execute(sql, params![thread, refs, pack])
    }
}
