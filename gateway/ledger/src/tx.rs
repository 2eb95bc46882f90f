//! One transaction: its statements, its cached rows, and what follows its commit. Each table's file adds its methods.

use std::{cell::RefCell, sync::Arc};

use crate::{
    clock,
    error::Result,
    notice::Notice,
    recent::{Kind, MOST_KEPT, Recent},
    sql::{Cells, Connection, Param, Row, params},
};

pub(crate) type CommitHook = Box<dyn FnOnce(bool) + Send>;

/// One transaction. Methods that take `&mut self` write.
pub struct Tx<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) notices: Vec<Notice>,
    pub(crate) commit_hooks: Vec<CommitHook>,
    pub(crate) now: i64,
    /// The lease that a write on a shared ledger is made under.
    pub(crate) node: Option<Arc<str>>,
    /// Only the writer has them.
    pub(crate) recent: Option<&'a RefCell<Recent>>,
}

impl Connection {
    /// For work that does not read the time.
    pub(crate) fn tx(&self) -> Tx<'_> {
        self.tx_at(clock::now())
    }

    pub(crate) fn tx_at(&self, now: i64) -> Tx<'_> {
        Tx { connection: self, notices: Vec::new(), commit_hooks: Vec::new(), now, node: None, recent: None }
    }
}

impl Tx<'_> {
    /// When the transaction began, by the database's clock.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Sends a notice once this transaction has committed.
    pub fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// The notices that this transaction is to send.
    pub fn notices(&mut self) -> &mut Vec<Notice> {
        &mut self.notices
    }

    /// Tells `hook` whether this write has been committed, once that is known. It must not block.
    pub fn after_commit(&mut self, hook: impl FnOnce(bool) + Send + 'static) {
        self.commit_hooks.push(Box::new(hook));
    }

    pub(crate) fn is_postgres(&self) -> bool {
        matches!(self.connection, Connection::Postgres(_))
    }

    /// The names of a table's columns. There are none if it does not exist.
    pub(crate) fn columns(&self, table: &str) -> Result<Vec<String>> {
        self.all(self.connection.columns_query(), params![table], |row| row.get())
    }

    pub(crate) fn tables(&self) -> Result<Vec<String>> {
        self.all(self.connection.tables_query(), params![], |row| row.get())
    }

    /// A failure may show only at a later statement, and at the commit at the latest.
    pub(crate) fn execute(&mut self, sql: &str, params: &[Param]) -> Result<()> {
        match self.connection {
            Connection::Sqlite(sqlite) => sqlite.execute(sql, params).map(drop),
            Connection::Postgres(postgres) => postgres.execute(sql, params),
        }
    }

    /// Executes a statement, and waits to learn how many rows it changed.
    pub(crate) fn count_changes(&mut self, sql: &str, params: &[Param]) -> Result<usize> {
        match self.connection {
            Connection::Sqlite(sqlite) => sqlite.execute(sql, params),
            Connection::Postgres(postgres) => postgres.count_changes(sql, params),
        }
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: &[Param],
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, params, |row| {
            found.push(read(row)?);
            Ok(true)
        })?;
        Ok(found)
    }

    pub(crate) fn one<T>(
        &self,
        sql: &str,
        params: &[Param],
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.into_iter().next())
    }

    /// Visits rows for as long as `visit` returns true.
    pub(crate) fn each(
        &self,
        sql: &str,
        params: &[Param],
        mut visit: impl FnMut(&mut Row) -> Result<bool>,
    ) -> Result<()> {
        let mut visit = |cells: &dyn Cells| visit(&mut Row::new(cells));
        match self.connection {
            Connection::Sqlite(sqlite) => sqlite.each(sql, params, &mut visit),
            Connection::Postgres(postgres) => postgres.each(sql, params, &mut visit),
        }
    }
}

impl Tx<'_> {
    pub(crate) fn cached<T: Clone>(
        &self,
        kind: Kind<T>,
        id: &str,
        load: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Some(recent) = self.recent else { return load() };
        if let Some(row) = kind(&mut recent.borrow_mut()).get(id) {
            return Ok(Some(row.clone()));
        }
        Ok(load()?.inspect(|row| self.cache(kind, id, row.clone())))
    }

    pub(crate) fn cache<T>(&self, kind: Kind<T>, id: &str, row: T) {
        let Some(mut recent) = self.recent.map(|recent| recent.borrow_mut()) else { return };
        let rows = kind(&mut recent);
        if rows.len() == MOST_KEPT {
            rows.clear();
        }
        rows.insert(id.into(), row);
    }

    /// Makes the change that a statement has just made.
    pub(crate) fn update_cached<T>(&self, kind: Kind<T>, id: &str, change: impl FnOnce(&mut T)) {
        let Some(mut recent) = self.recent.map(|recent| recent.borrow_mut()) else { return };
        kind(&mut recent).get_mut(id).map(change);
    }

    pub(crate) fn evict<T>(&self, kind: Kind<T>, id: &str) {
        self.recent.map(|recent| kind(&mut recent.borrow_mut()).remove(id));
    }
}
