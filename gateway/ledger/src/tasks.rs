//! Stores and finds tasks, and remembers which requests were seen.

use crate::{
    error::Result,
    locks::Key,
    new_rows,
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

// These name `live` so that they use `tasks_open_by_thread`, and cost the same however long a thread is.
const OPEN_OF_THREAD: &str = select_tasks!("WHERE thread = $1 AND live >= 0 AND settled_at IS NULL");
const LIVE_OF_THREAD: &str = select_tasks!("WHERE thread = $1 AND live = 1 AND settled_at IS NULL");
const ANOTHER_OPEN: &str =
    "SELECT 1 FROM tasks WHERE thread = $1 AND live >= 0 AND settled_at IS NULL AND id <> $2 LIMIT 1";
const NEXT_QUEUED: &str = select_tasks!(
    "WHERE thread = $1 AND live = 0 AND settled_at IS NULL AND outcome IS NULL AND worker = $2 AND id > $3 \
     ORDER BY id LIMIT 1"
);

impl Tx<'_> {
    /// Stores a new task.
    pub fn insert_task(&mut self, task: &Task) -> Result<()> {
        self.lock_task_in(&task.id, &task.thread)?;
        task.parent.iter().chain([&task.chain]).try_for_each(|ancestor| self.lock_task(ancestor))?;
        let (outcome, note, approval, live, node, canceling, spent, next) = Default::default();
        let (updated_at, task) = (task.created_at, task.clone());
        let row = Task { outcome, note, approval, live, node, canceling, spent, next, updated_at, ..task };
        self.insert_new_rows("tasks")?;
        let held_back = self.with_recent(|recent| {
            recent.tasks.insert(&row.id, row.clone());
            recent.new_task = Some(row.clone());
        });
        held_back.map_or_else(|| new_rows::insert_task(self.connection, &row), Ok)
    }

    /// Stores the parts of a task that change. The others must be as they were read.
    pub fn update_task(&mut self, task: &Task) -> Result<()> {
        self.lock_task_in(&task.id, &task.thread)?;
        let (id, node) = (&task.id, task.node.clone().filter(|_| task.live));
        if task.state.is_settled() {
            let cached = self.with_recent(|recent| recent.tasks.get_mut(id).map(|row| row.state));
            self.store_changes(task, node.as_deref(), self.summary_to_store(id)?)?;
            self.evict(|recent| &mut recent.tasks, id);
            return self.file_task(task, cached.flatten().is_some_and(|state| !state.is_settled()));
        }
        let row = || Task { node: node.clone(), ..task.clone() };
        let held_back = self.with_recent(|recent| {
            recent.new_task.as_mut().filter(|new| new.id == *id).map(|new| *new = row()).is_some()
        });
        if held_back != Some(true) {
            self.store_changes(task, node.as_deref(), None)?;
        }
        self.update_cached(|recent| &mut recent.tasks, id, |cached| *cached = row());
        Ok(())
    }

    fn store_changes(&mut self, task: &Task, node: Option<&str>, summary: Option<String>) -> Result<()> {
        let sql = "UPDATE tasks SET worker = $2, hop = $3, state = $4, outcome = $5, note = $6, approval = $7, \
                   live = $8, canceling = $9, spent = $10, next = $11, audit_seq = $12, updated_at = $13, \
                   settled_at = $14, node = $15, summary = $16 WHERE id = $1";
        let Task { id, worker, hop, note, approval, live, canceling, audit_seq, updated_at, .. } = task;
        let (state, outcome): (&str, Option<&str>) = (task.state.into(), task.outcome.map(Into::into));
        let (spent, next) = (serde_json::to_string(&task.spent)?, serde_json::to_string(&task.next)?);
        let settled_at = task.state.is_settled().then_some(updated_at);
        let values = params![
            id, worker, hop, state, outcome, note, approval, live, canceling, spent, next, audit_seq,
            updated_at, settled_at, node, summary
        ];
        self.execute(sql, values)
    }

    /// Makes a task read-only from now on, and stores it.
    pub fn make_read_only(&mut self, task: &mut Task) -> Result<()> {
        self.lock_task_in(&task.id, &task.thread)?;
        task.terms.read_only = true;
        let terms = serde_json::to_string(&task.terms)?;
        self.execute("UPDATE tasks SET terms = $2 WHERE id = $1", params![task.id, terms])?;
        self.update_task(task)
    }

    /// The task with this id.
    pub fn task(&self, id: &str) -> Result<Option<Task>> {
        self.lock_task(id)?;
        self.cached(
            |recent| &mut recent.tasks,
            id,
            || self.one(select_tasks!("WHERE id = $1"), params![id], read),
        )
    }

    /// A thread's tasks, oldest first.
    pub fn thread_tasks(&self, thread: &str) -> Result<Vec<Task>> {
        self.lock(Key::Thread, thread)?;
        self.all(select_tasks!("WHERE thread = $1 ORDER BY id"), params![thread], read)
    }

    /// The latest `most` tasks that came with files before this one in its thread, latest first.
    pub fn earlier_tasks_with_files(&self, task: &Task, most: u32) -> Result<Vec<Task>> {
        self.lock(Key::Thread, &task.thread)?;
        let sql = select_tasks!(
            r#"WHERE thread = $1 AND id < $2 AND next LIKE '%"has_files":true%' ORDER BY id DESC LIMIT $3"#
        );
        self.all(sql, params![task.thread, task.id, most], read)
    }

    /// The task that a thread's name stands for: the newest that is open, else the newest. A step never is.
    pub fn current_task(&self, thread: &str) -> Result<Option<Task>> {
        self.lock(Key::Thread, thread)?;
        let sql = select_tasks!(
            "WHERE thread = $1 AND door <> 'step' ORDER BY settled_at IS NULL DESC, id DESC LIMIT 1"
        );
        self.one(sql, params![thread], read)
    }

    /// Whether a thread has any task.
    pub fn has_tasks(&self, thread: &str) -> Result<bool> {
        self.lock(Key::Thread, thread)?;
        Ok(self.one("SELECT 1 FROM tasks WHERE thread = $1 LIMIT 1", params![thread], |_| Ok(()))?.is_some())
    }

    /// A thread's tasks that have not settled, oldest first.
    pub fn open_thread_tasks(&self, thread: &str) -> Result<Vec<Task>> {
        self.lock(Key::Thread, thread)?;
        let mut open = self.all(OPEN_OF_THREAD, params![thread], read)?;
        open.sort_unstable_by(|one, other| one.id.cmp(&other.id));
        Ok(open)
    }

    /// Whether every other task of this one's thread has settled.
    pub fn is_alone_in_thread(&self, task: &Task) -> Result<bool> {
        self.lock(Key::Thread, &task.thread)?;
        Ok(self.one(ANOTHER_OPEN, params![task.thread, task.id], |_| Ok(()))?.is_none())
    }

    /// Whether a task of this one's thread and seat is launched.
    pub fn is_seat_taken(&self, task: &Task) -> Result<bool> {
        self.lock(Key::Thread, &task.thread)?;
        Ok(self
            .all(LIVE_OF_THREAD, params![task.thread], read)?
            .iter()
            .any(|live| live.seat() == task.seat()))
    }

    /// The oldest task of this one's thread and seat that waits to be launched.
    pub fn next_in_seat(&self, task: &Task) -> Result<Option<Task>> {
        self.lock(Key::Thread, &task.thread)?;
        let mut after = String::new();
        loop {
            match self.one(NEXT_QUEUED, params![task.thread, task.worker, after], read)? {
                Some(other) if other.seat() != task.seat() => after = other.id,
                next => return Ok(next),
            }
        }
    }

    /// A client's tasks that are launched.
    pub fn live_tasks(&self, client: &str) -> Result<Vec<Task>> {
        self.lock(Key::Running, client)?;
        self.all(
            select_tasks!("WHERE settled_at IS NULL AND live = 1 AND client = $1"),
            params![client],
            read,
        )
    }

    /// All tasks that have not settled, oldest first.
    pub fn open_tasks(&self) -> Result<Vec<Task>> {
        self.lock_all()?;
        self.all(select_tasks!("WHERE settled_at IS NULL ORDER BY id"), params![], read)
    }

    /// How many of an author's tasks wait to be launched, counted up to `most`.
    pub fn count_queued(&self, author: &str, most: u32) -> Result<u64> {
        let sql = "SELECT COUNT(*) FROM (SELECT 1 FROM tasks WHERE settled_at IS NULL AND live = 0 \
                   AND outcome IS NULL AND author = $1 ORDER BY id LIMIT $2) AS queued";
        Ok(self.one(sql, params![author, most], |row| row.count())?.unwrap_or(0))
    }

    /// How many of a client's tasks wait to be launched, whoever wrote them, counted up to `most`.
    pub fn count_queued_of_client(&self, client: &str, most: u32) -> Result<u64> {
        /// Far more than all writers can add unseen. Only closer to `most` do a client's admissions take turns.
        const MARGIN: u32 = 1000;
        let sql = "SELECT COUNT(*) FROM (SELECT 1 FROM tasks WHERE settled_at IS NULL AND live = 0 \
                   AND outcome IS NULL AND client = $1 ORDER BY id LIMIT $2) AS queued";
        let count = |most: u32| {
            self.one(sql, params![client, most], |row| row.count()).map(Option::unwrap_or_default)
        };
        if self.is_concurrent() && most > MARGIN {
            let roughly = count(most - MARGIN)?;
            if roughly < u64::from(most - MARGIN) {
                return Ok(roughly);
            }
        }
        self.lock(Key::Queued, client)?;
        count(most)
    }

    /// The tasks that this one asked for and that have not settled.
    pub fn open_children(&self, parent: &str) -> Result<Vec<Task>> {
        self.open_relatives(select_tasks!("WHERE settled_at IS NULL AND parent = $1 ORDER BY id"), parent)
    }

    /// The tasks of a chain that have not settled.
    pub fn open_chain_tasks(&self, chain: &str) -> Result<Vec<Task>> {
        self.open_relatives(select_tasks!("WHERE settled_at IS NULL AND chain = $1 ORDER BY id"), chain)
    }

    /// The lock of `ancestor` keeps new ones out. They may be in other threads, which are locked too.
    fn open_relatives(&self, sql: &str, ancestor: &str) -> Result<Vec<Task>> {
        self.lock_task(ancestor)?;
        self.read_locked(
            || self.all(sql, params![ancestor], read),
            |tasks| {
                tasks
                    .iter()
                    .try_fold(false, |any, task| Ok(self.lock_anew(Key::Thread, &task.thread)? || any))
            },
        )
    }

    /// The task that a request with this digest made at `since` or later.
    pub fn repeat(&self, digest: &str, since: i64) -> Result<Option<String>> {
        self.lock(Key::Repeat, digest)?;
        self.one("SELECT task FROM repeats WHERE digest = $1 AND at >= $2", params![digest, since], |row| {
            row.get()
        })
    }

    /// Remembers which task a request made.
    pub fn remember_request(&mut self, digest: &str, task: &str) -> Result<()> {
        self.lock(Key::Repeat, digest)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        in_memory::InMemory,
        task::{Outcome, State},
    };

    #[test]
    fn what_is_next_in_a_thread_is_found_without_reading_the_thread() -> Result<()> {
        InMemory::new()?.write(|tx| {
            for sql in [OPEN_OF_THREAD, LIVE_OF_THREAD, ANOTHER_OPEN, NEXT_QUEUED] {
                let steps = tx.all(&format!("EXPLAIN QUERY PLAN {sql}"), params!["", "", ""], |row| {
                    (0..3).try_for_each(|_| row.count().map(drop))?;
                    row.get::<String>()
                })?;
                assert!(
                    matches!(&steps[..], [only] if only.contains("tasks_open_by_thread")),
                    "{sql}: {steps:?}"
                );
            }
            let mut tasks =
                ["1", "2", "3", "4"].map(|id| Task { id: id.into(), thread: "t".into(), ..Task::default() });
            (tasks[0].state, tasks[0].outcome) = (State::InputRequired, Some(Outcome::Question));
            (tasks[1].terms.seat, tasks[3].live) = (Some("step".into()), true);
            for task in &tasks {
                tx.insert_task(task)?;
                tx.update_task(task)?;
                assert_eq!(tx.is_alone_in_thread(task)?, task.id == "1");
            }
            assert_eq!(tx.next_in_seat(&tasks[3])?.map(|next| next.id).as_deref(), Some("3"));
            assert!(tx.is_seat_taken(&tasks[2])? && !tx.is_seat_taken(&tasks[1])?);
            Ok(())
        })
    }
}
