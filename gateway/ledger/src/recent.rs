//! Rows that the writer has just read or written, so that it need not ask the database for them again.
//!
//! Invariant: each is what the database would answer. They are forgotten at any rollback, and on a shared ledger
//! at the end of each transaction, with the locks that kept them true.

use std::{collections::HashMap, sync::Arc};

use crate::{
    event::Update,
    task::{State, Task},
    thread::Thread,
};

/// Of each kind of row, this many of the latest are kept, and at most twice as many.
const GENERATION: usize = 64;

#[derive(Default)]
pub(crate) struct Recent {
    pub(crate) tasks: Rows<Task>,
    pub(crate) threads: Rows<Thread>,
    /// By task.
    pub(crate) last_events: Rows<u64>,
    pub(crate) followers: Rows<Vec<String>>,
    /// By chain.
    pub(crate) hops: Rows<u32>,
    /// By task, from its admission for as long as its log is short.
    pub(crate) logs: Rows<ShortLog>,
    /// By thread.
    pub(crate) members: Rows<Vec<String>>,
    /// The threads that have no session, and the tasks that have no push config.
    pub(crate) without_sessions: Rows<()>,
    pub(crate) without_receivers: Rows<()>,
    /// By setting.
    pub(crate) switches: Rows<bool>,
    /// New rows that are held back, so that each is inserted once and as it ends up. They are inserted when their
    /// write ends, or before a statement that names their table.
    pub(crate) new_thread: Option<Thread>,
    pub(crate) new_task: Option<Task>,
    /// Those of the earlier writes in this commit.
    pub(crate) filings: Vec<Filing>,
}

/// All of a task's events but for its progress.
#[derive(Clone, Default)]
pub(crate) struct ShortLog {
    pub(crate) updates: Vec<Arc<Update>>,
    /// Their size as they are stored.
    pub(crate) bytes: usize,
}

/// A row of `listings` that is not in the sums yet. A commit adds all of its own at once.
pub(crate) struct Filing {
    pub(crate) reader: String,
    pub(crate) agent: String,
    pub(crate) state: State,
    pub(crate) at: i64,
}

/// The newer of two rows with one id is the true one.
pub(crate) struct Rows<T> {
    newer: HashMap<String, T>,
    older: HashMap<String, T>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { newer: HashMap::new(), older: HashMap::new() }
    }
}

impl<T> Rows<T> {
    pub(crate) fn get_mut(&mut self, id: &str) -> Option<&mut T> {
        self.newer.get_mut(id).or_else(|| self.older.get_mut(id))
    }

    pub(crate) fn insert(&mut self, id: &str, row: T) {
        if self.newer.len() == GENERATION {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(id.into(), row);
    }

    pub(crate) fn remove(&mut self, id: &str) {
        self.newer.remove(id);
        self.older.remove(id);
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }
}

pub(crate) type Kind<T> = fn(&mut Recent) -> &mut Rows<T>;
