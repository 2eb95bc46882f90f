//! The locks of a concurrent write. Each method of [`Tx`] takes the one that guards its rows before it uses them.
//!
//! Invariant: a lock is kept to the end of the transaction, so writes come out as if they had run one after another.
//! None waits long for a lock while it holds others: it is rolled back, and run again.

use crate::{
    attempt::{Obstacle, guard},
    error::{Error, Result},
    sql::{Connection, Param, params, written_table},
    tx::Tx,
};

/// PostgreSQL keeps all locks in one table of a few thousand. A write that needs more takes the whole ledger.
const MOST_LOCKS: usize = 512;
const MOST_KNOWN_TASKS: usize = 4096;
/// Stands for all of long-term memory.
const MEMORY: &str = "notes and facts";
pub(crate) const SEARCH_INDEX: &str = "search index";

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Key {
    /// A thread with its tasks, audit, seats and mirror. A chain's count is under the thread where it began.
    Thread,
    /// The end of a task's log, and who follows it. Streamed text needs no other lock.
    Log,
    /// A context or an issue that has no thread yet.
    Place,
    Repeat,
    /// A client's queued tasks, when they come near their limit.
    Queued,
    /// A client's running tasks, if they have a limit.
    Running,
    /// An account that has a budget.
    Account,
    /// An outbox lane, or another thing that a node can hold.
    Lane,
    Source,
    /// One named row, or one person's or trigger's few.
    Name,
}

impl Key {
    pub(crate) fn of(self, name: &str) -> String {
        format!("{self} {name}")
    }
}

impl Tx<'_> {
    /// Makes this write the only one on all nodes. If it is not yet, it fails here and is run again as such.
    pub fn lock_all(&self) -> Result<()> {
        let Some(mut attempt) = self.attempt.map(|attempt| attempt.borrow_mut()) else { return Ok(()) };
        if attempt.is_exclusive || attempt.writers.is_none() {
            attempt.is_exclusive = true;
            return Ok(());
        }
        attempt.obstacle = Some(Obstacle::WholeLedger);
        Err(again())
    }

    /// Keeps other writes from notes and facts. Call it before a write reads or changes any.
    pub fn lock_memory(&self) -> Result<()> {
        self.lock(Key::Name, MEMORY)
    }

    /// Whether other writes may be running beside this one.
    pub(crate) fn is_concurrent(&self) -> bool {
        self.attempt
            .map(|attempt| attempt.borrow())
            .is_some_and(|it| it.writers.is_some() && !it.is_exclusive)
    }

    pub(crate) fn lock(&self, key: Key, name: &str) -> Result<()> {
        self.lock_anew(key, name).map(drop)
    }

    /// Returns whether the lock is new, so that what was read before may be out of date.
    pub(crate) fn lock_anew(&self, key: Key, name: &str) -> Result<bool> {
        self.cover(name);
        let Some(cell) = self.attempt.filter(|_| self.is_concurrent()) else { return Ok(false) };
        let (lock, mut attempt) = (key.of(name), cell.borrow_mut());
        if attempt.held.contains(&lock) {
            return Ok(false);
        }
        // Waiting for it here would only take another writer away from the other threads.
        if attempt.writers.as_ref().is_some_and(|writers| guard(&writers.contended).contains_key(&lock)) {
            attempt.obstacle.get_or_insert(Obstacle::Lock(lock));
            return Err(again());
        }
        let is_too_many = attempt.held.len() >= MOST_LOCKS;
        drop(attempt);
        if is_too_many { self.lock_all() } else { self.wait_for_lock(lock) }.map(|()| true)
    }

    /// The request travels with the next statement, which runs once the lock is granted.
    pub(crate) fn wait_for_lock(&self, lock: String) -> Result<()> {
        if let (Connection::Postgres(postgres), Some(attempt)) = (self.connection, self.attempt) {
            postgres.lock_ahead(&lock)?;
            attempt.borrow_mut().held.insert(lock);
        }
        Ok(())
    }

    /// For an id that was made just now. No other write knows it before the commit, so it needs no lock.
    pub(crate) fn own(&self, key: Key, id: &str) {
        self.cover(id);
        if let Some(attempt) = self.attempt.filter(|_| self.is_concurrent()) {
            attempt.borrow_mut().held.insert(key.of(id));
        }
    }

    /// Locks a task's thread.
    pub(crate) fn lock_task(&self, task: &str) -> Result<()> {
        self.cover(task);
        let Some(attempt) = self.attempt.filter(|_| self.is_concurrent()) else { return Ok(()) };
        let known = attempt.borrow().writers.as_ref().and_then(|it| guard(&it.threads).get(task).cloned());
        if let Some(thread) = known {
            return self.lock(Key::Thread, &thread);
        }
        let was_reading_ahead = self.is_reading_ahead.replace(false);
        let found =
            self.one("SELECT thread FROM tasks WHERE id = $1", params![task], |row| row.get::<String>());
        self.is_reading_ahead.set(was_reading_ahead);
        found?.map_or(Ok(()), |thread| self.lock_task_in(task, &thread))
    }

    /// Like [`Tx::lock_task`], where the thread is known.
    pub(crate) fn lock_task_in(&self, task: &str, thread: &str) -> Result<()> {
        self.cover(task);
        if let Some(attempt) = self.attempt
            && let Some(writers) = &attempt.borrow().writers
        {
            let mut threads = guard(&writers.threads);
            if threads.len() >= MOST_KNOWN_TASKS {
                threads.clear();
            }
            threads.insert(task.into(), thread.into());
        }
        self.lock(Key::Thread, thread)
    }

    /// For rows whose lock is known only once they are read: reads until `lock` finds nothing new to take.
    pub(crate) fn read_locked<T>(
        &self,
        read: impl Fn() -> Result<T>,
        lock: impl Fn(&T) -> Result<bool>,
    ) -> Result<T> {
        loop {
            let found = read()?;
            if !lock(&found)? {
                return Ok(found);
            }
        }
    }

    /// Notes that the rows of this id or name are under a lock that is held.
    pub(crate) fn cover(&self, name: &str) {
        if let Some(attempt) = self.attempt.filter(|_| cfg!(debug_assertions)) {
            attempt.borrow_mut().covered.insert(name.into());
        }
    }

    /// Whether a statement names something that this write has locked. Only debug builds can tell.
    pub(crate) fn may_write(&self, sql: &str, params: &[Param]) -> bool {
        let (Some(attempt), Some(table)) = (self.attempt, written_table(sql)) else { return true };
        let attempt = attempt.borrow();
        let is_covered =
            |param: &Param| matches!(param, Param::Text(name) if attempt.covered.contains(*name));
        // Totals have a row for each writer. An entry is removed by its lane's holder, and an old event by anyone.
        let needs_none = table == "spend"
            || table.starts_with("listing")
            || (matches!(table, "outbox" | "trigger_events") && !sql.starts_with("INSERT"));
        let is_memory = table.starts_with("note") || table == "facts";
        let is_search_index = table.starts_with("search_") && attempt.covered.contains(SEARCH_INDEX);
        attempt.is_exclusive
            || needs_none
            || is_search_index
            || if is_memory { attempt.covered.contains(MEMORY) } else { params.iter().any(is_covered) }
    }

    /// The number of this writer's own rows in tables of totals. No other connection has it, so none waits for them.
    pub(crate) fn slot(&self) -> i64 {
        match self.connection {
            Connection::Sqlite(_) => 0,
            Connection::Postgres(postgres) => postgres.slot(),
        }
    }
}

/// Only ends the work early. Its caller gets the result of the next run.
fn again() -> Error {
    Error::Database("the write waits for a lock".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Ledger, WriteKind};

    #[tokio::test]
    #[cfg(debug_assertions)]
    async fn a_write_to_a_thread_that_is_not_locked_is_caught_on_sqlite_too() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        let write = |locked: &'static str| {
            ledger.write_concurrently(WriteKind::Normal, move |tx| {
                tx.lock(Key::Thread, locked)?;
                tx.execute("UPDATE threads SET hops = 1 WHERE id = $1", params!["one"])
            })
        };
        assert_eq!(write("one").await, Ok(()));
        assert_eq!(write("another").await, Err(Error::Closed));
    }
}
