//! Rows that the writer has just read or written, so that it need not ask the database for them again.
//!
//! Invariant: each is what the database would answer. They are forgotten at any rollback, and on a shared ledger
//! whenever another node may have written.

use std::collections::HashMap;

use crate::{Task, Thread, Tx, error::Result};

/// Of each kind of row.
const MOST_KEPT: usize = 128;

#[derive(Default)]
pub(crate) struct Recent {
    pub(crate) tasks: Rows<Task>,
    pub(crate) threads: Rows<Thread>,
    /// By task.
    pub(crate) last_events: Rows<u64>,
}

type Rows<T> = HashMap<String, T>;
type Kind<T> = fn(&mut Recent) -> &mut Rows<T>;

impl Tx<'_> {
    pub(crate) fn recall<T: Clone>(
        &self,
        kind: Kind<T>,
        id: &str,
        load: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Some(recent) = self.recent else { return load() };
        if let Some(row) = kind(&mut recent.borrow_mut()).get(id) {
            return Ok(Some(row.clone()));
        }
        Ok(load()?.inspect(|row| self.keep(kind, id, row.clone())))
    }

    pub(crate) fn keep<T>(&self, kind: Kind<T>, id: &str, row: T) {
        let Some(mut recent) = self.recent.map(|recent| recent.borrow_mut()) else { return };
        let rows = kind(&mut recent);
        if rows.len() == MOST_KEPT {
            rows.clear();
        }
        rows.insert(id.into(), row);
    }

    /// Makes the change that a statement has just made.
    pub(crate) fn amend<T>(&self, kind: Kind<T>, id: &str, change: impl FnOnce(&mut T)) {
        let Some(mut recent) = self.recent.map(|recent| recent.borrow_mut()) else { return };
        kind(&mut recent).get_mut(id).map(change);
    }

    pub(crate) fn forget<T>(&self, kind: Kind<T>, id: &str) {
        self.recent.map(|recent| kind(&mut recent.borrow_mut()).remove(id));
    }
}
