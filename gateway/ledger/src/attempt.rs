//! What one run of a write has locked, and why it may have to be run again.

use std::{
    any::Any,
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicBool},
};

pub(crate) type Answer = Box<dyn Any + Send>;
/// Work that is too slow for a transaction, and the name under which the next run finds its result.
pub(crate) type Question = (String, Box<dyn FnOnce() -> Answer + Send>);

#[derive(Default)]
pub(crate) struct Attempt {
    /// Whether it has the whole ledger to itself.
    pub(crate) is_exclusive: bool,
    /// `None` on SQLite, where writes are serial and lock nothing.
    pub(crate) writers: Option<Arc<Writers>>,
    /// The names of its locks on PostgreSQL.
    pub(crate) held: HashSet<String>,
    /// In debug builds, on either database: the ids and names whose rows it may write.
    pub(crate) covered: HashSet<String>,
    pub(crate) obstacle: Option<Obstacle>,
    /// Whether it can be run again with the answers to its questions.
    pub(crate) may_ask: bool,
    pub(crate) questions: Vec<Question>,
    pub(crate) answers: HashMap<String, Answer>,
    /// Each channel of another node, with a task of which it is to hear.
    pub(crate) news: BTreeSet<(String, String)>,
}

/// What a write has to wait for before it is run again.
pub(crate) enum Obstacle {
    Lock(String),
    WholeLedger,
}

/// What the writers of one node share.
#[derive(Default)]
pub(crate) struct Writers {
    /// Where other nodes tell this one what it has asked for.
    pub(crate) channel: String,
    /// The locks that writes have waited for in vain, and how many wait for each.
    pub(crate) contended: Mutex<HashMap<String, usize>>,
    /// The threads of recent tasks. A task never changes its thread.
    pub(crate) threads: Mutex<HashMap<String, String>>,
    /// Set when the other nodes could not be told of a commit.
    pub(crate) owes_news: AtomicBool,
}

pub(crate) fn guard<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
