//! Rows that the writer has just read or written, so that it need not ask the database for them again.
//!
//! Invariant: each is what the database would answer. They are forgotten at any rollback, and on a shared ledger
//! at the end of each transaction, with the locks that kept them true.

use std::collections::HashMap;

use crate::{task::Task, thread::Thread};

/// Of each kind of row.
pub(crate) const MOST_KEPT: usize = 128;

#[derive(Default)]
pub(crate) struct Recent {
    pub(crate) tasks: Rows<Task>,
    pub(crate) threads: Rows<Thread>,
    /// By task.
    pub(crate) last_events: Rows<u64>,
    pub(crate) followers: Rows<Vec<String>>,
    /// By chain.
    pub(crate) hops: Rows<u32>,
}

pub(crate) type Rows<T> = HashMap<String, T>;
pub(crate) type Kind<T> = fn(&mut Recent) -> &mut Rows<T>;
