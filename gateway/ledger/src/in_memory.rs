//! A ledger with no file and no thread, for unit tests of the rules that run on it.

use std::cell::{Cell, RefCell};

use crate::{
    clock,
    error::{Error, Result},
    migrate::migrate,
    notice::Notice,
    recent::Recent,
    sql::Connection,
    tx::Tx,
};

/// An empty ledger in memory, with blocking writes.
pub struct InMemory {
    connection: Connection,
    now: Cell<Option<i64>>,
    recent: RefCell<Recent>,
    notices: RefCell<Vec<Notice>>,
}

impl InMemory {
    /// A ledger of the current format with no rows.
    pub fn new() -> Result<Self> {
        let connection = Connection::in_memory()?;
        migrate(&connection)?;
        Ok(Self { connection, now: Cell::new(None), recent: RefCell::default(), notices: RefCell::default() })
    }

    /// Stops its clock at this time.
    pub fn set_now(&self, millis: i64) {
        self.now.set(Some(millis));
    }

    /// Runs `work` as one transaction, and then its commit hooks. An error undoes all of it.
    pub fn write<T, E: From<Error>>(&self, work: impl FnOnce(&mut Tx) -> Result<T, E>) -> Result<T, E> {
        self.connection.begin_write()?;
        let mut tx = self.connection.tx_at(self.now.get().unwrap_or_else(clock::now));
        tx.recent = Some(&self.recent);
        let result =
            work(&mut tx).and_then(|done| Ok(tx.finish().and_then(|()| tx.sum_filings()).map(|()| done)?));
        if result.is_ok() {
            self.connection.run("COMMIT")?;
            self.notices.borrow_mut().append(&mut tx.notices);
        } else {
            self.recent.take();
            self.connection.undo("ROLLBACK")?;
        }
        tx.commit_hooks.into_iter().for_each(|hook| hook(result.is_ok()));
        result
    }

    /// Takes the notices of the commits since the last call.
    pub fn notices(&self) -> Vec<Notice> {
        self.notices.take()
    }
}
