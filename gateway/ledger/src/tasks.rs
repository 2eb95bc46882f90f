//! Stores and finds tasks, and remembers which requests were seen.

use crate::{
    error::Result,
    sql::{Row, params},
    task::Task,
    tx::Tx,
};

macro_rules! select_tasks {
    ($rest:literal) => {
        concat!(
            "SELECT id, thread, agent, worker, author, door, chain, parent, hop, state, outcome, note, approval, \
             live, canceling, spent, terms, next, audit_seq, created_at, updated_at, node FROM tasks ",
            $rest
        )
    };
}

impl Tx<'_> {
    /// Stores a new task.
    pub fn insert_task(&mut self, task: &Task) -> Result<()> {
        let sql = "INSERT INTO tasks (id, thread, agent, worker, author, door, chain, parent, hop, state, note, live, \
                   canceling, spent, terms, next, audit_seq, created_at, updated_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, '', 0, 0, '{}', $11, '{}', $12, $13, $13)";
        let Task { id, thread, agent, worker, author, chain, parent, hop, audit_seq, created_at, .. } = task;
        let (door, state): (&str, &str) = (task.door.into(), task.state.into());
        let terms = serde_json::to_string(&task.terms)?;
        let values = params![
            id, thread, agent, worker, author, door, chain, parent, hop, state, terms, audit_seq, created_at
        ];
        self.execute(sql, values)
    }

    /// Stores the parts of a task that change. The others must be as they were read.
    pub fn update_task(&mut self, task: &Task) -> Result<()> {
        let sql = "UPDATE tasks SET worker = $2, hop = $3, state = $4, outcome = $5, note = $6, approval = $7, \
                   live = $8, canceling = $9, spent = $10, next = $11, audit_seq = $12, updated_at = $13, \
                   settled_at = $14, node = $15 WHERE id = $1";
        let Task { id, worker, hop, note, approval, live, canceling, audit_seq, updated_at, .. } = task;
        let (state, outcome): (&str, Option<&str>) = (task.state.into(), task.outcome.map(Into::into));
        let (spent, next) = (serde_json::to_string(&task.spent)?, serde_json::to_string(&task.next)?);
        let node = task.node.clone().filter(|_| *live);
        let settled_at = task.state.is_settled().then_some(updated_at);
        let values = params![
            id, worker, hop, state, outcome, note, approval, live, canceling, spent, next, audit_seq,
            updated_at, settled_at, node
        ];
        self.execute(sql, values)?;
        if task.state.is_settled() {
            self.evict(|recent| &mut recent.tasks, id);
            return self.file_task(task);
        }
        self.update_cached(|recent| &mut recent.tasks, id, |row| *row = Task { node, ..task.clone() });
        Ok(())
    }

    /// The task with this id.
    pub fn task(&self, id: &str) -> Result<Option<Task>> {
        self.cached(
            |recent| &mut recent.tasks,
            id,
            || self.one(select_tasks!("WHERE id = $1"), params![id], read),
        )
    }

    /// A thread's tasks, oldest first.
    pub fn thread_tasks(&self, thread: &str) -> Result<Vec<Task>> {
        self.all(select_tasks!("WHERE thread = $1 ORDER BY id"), params![thread], read)
    }

    /// A thread's tasks that have not settled, oldest first.
    pub fn open_thread_tasks(&self, thread: &str) -> Result<Vec<Task>> {
        self.all(select_tasks!("WHERE thread = $1 AND settled_at IS NULL ORDER BY id"), params![thread], read)
    }

    /// All tasks that have not settled, oldest first.
    pub fn open_tasks(&self) -> Result<Vec<Task>> {
        self.all(select_tasks!("WHERE settled_at IS NULL ORDER BY id"), params![], read)
    }

    /// How many of an author's tasks wait to be launched, counted up to `most`.
    pub fn count_queued(&self, author: &str, most: u32) -> Result<u64> {
        let sql = "SELECT COUNT(*) FROM (SELECT 1 FROM tasks WHERE settled_at IS NULL AND live = 0 \
                   AND outcome IS NULL AND author = $1 ORDER BY id LIMIT $2) AS queued";
        Ok(self.one(sql, params![author, most], |row| row.count())?.unwrap_or(0))
    }

    /// The tasks that this one asked for and that have not settled.
    pub fn open_children(&self, parent: &str) -> Result<Vec<Task>> {
        self.all(select_tasks!("WHERE settled_at IS NULL AND parent = $1 ORDER BY id"), params![parent], read)
    }

    /// The task that a request with this digest made at `since` or later.
    pub fn repeat(&self, digest: &str, since: i64) -> Result<Option<String>> {
        self.one("SELECT task FROM repeats WHERE digest = $1 AND at >= $2", params![digest, since], |row| {
            row.get()
        })
    }

    /// Remembers which task a request made.
    pub fn remember_request(&mut self, digest: &str, task: &str) -> Result<()> {
        let sql = "INSERT INTO repeats VALUES ($1, $2, $3) \
                   ON CONFLICT (digest) DO UPDATE SET task = excluded.task, at = excluded.at";
        self.execute(sql, params![digest, task, self.now()])
    }
}

fn read(row: &mut Row) -> Result<Task> {
    Ok(Task {
        id: row.get()?,
        thread: row.get()?,
        agent: row.get()?,
        worker: row.get()?,
        author: row.get()?,
        door: row.word()?,
        chain: row.get()?,
        parent: row.get()?,
        hop: row.get()?,
        state: row.word()?,
        outcome: row.optional_word()?,
        note: row.get()?,
        approval: row.get()?,
        live: row.get()?,
        canceling: row.get()?,
        spent: row.json()?,
        terms: row.json()?,
        next: row.json()?,
        audit_seq: row.count()?,
        created_at: row.get()?,
        updated_at: row.get()?,
        node: row.get()?,
    })
}
