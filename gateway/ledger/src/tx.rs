//! One transaction: its statements, its cached rows, and what follows its commit. Each table's file adds its methods.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use crate::{
    attempt::Attempt,
    clock,
    error::Result,
    new_rows,
    notice::Notice,
    recent::{Filing, Kind, Recent},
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
    pub(crate) attempt: Option<&'a RefCell<Attempt>>,
    /// While set, a query is only sent, and seems to find nothing.
    pub(crate) is_reading_ahead: Cell<bool>,
    pub(crate) filings: Vec<Filing>,
}

impl Connection {
    /// For work that does not read the time.
    pub(crate) fn tx(&self) -> Tx<'_> {
        self.tx_at(clock::now())
    }

    pub(crate) fn tx_at(&self, now: i64) -> Tx<'_> {
        Tx {
            connection: self,
            notices: Vec::new(),
            commit_hooks: Vec::new(),
            now,
            node: None,
            recent: None,
            attempt: None,
            is_reading_ahead: Cell::new(false),
            filings: Vec::new(),
        }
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

    /// Sends the queries that `reads` makes with the next statement, so that making them again costs no round trip.
    ///
    /// Inside `reads` they find nothing. It is only a hint, for plain reads in a write on PostgreSQL: an answer that a
    /// later statement outdates is dropped.
    pub fn read_ahead<T, E>(&self, reads: impl FnOnce(&Self) -> Result<T, E>) {
        if self.is_postgres() && self.attempt.is_some() {
            let before = self.is_reading_ahead.replace(true);
            let _ = reads(self);
            self.is_reading_ahead.set(before);
        }
    }

    /// The result of work that must not keep other writes waiting. `name` stands for all that it depends on.
    ///
    /// `None` means that this write will be rolled back, and run again once the work is done: go on with any guess.
    /// Where the write cannot be run again, the work is done here.
    pub fn outside<T: Clone + Send + 'static>(
        &self,
        name: String,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let Some(mut attempt) = self.attempt.map(|attempt| attempt.borrow_mut()) else { return Some(work()) };
        if let Some(known) = attempt.answers.get(&name).and_then(|answer| answer.downcast_ref::<T>()) {
            return Some(known.clone());
        }
        if !attempt.may_ask {
            return Some(work());
        }
        attempt.questions.push((name, Box::new(move || Box::new(work()))));
        None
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
        debug_assert!(self.may_write(sql, params), "no lock is held for `{sql}`");
        self.insert_new_rows(sql)?;
        match self.connection {
            Connection::Sqlite(sqlite) => sqlite.execute(sql, params).map(drop),
            Connection::Postgres(postgres) => postgres.execute(sql, params),
        }
    }

    /// Executes a statement, and waits to learn how many rows it changed.
    pub(crate) fn count_changes(&mut self, sql: &str, params: &[Param]) -> Result<usize> {
        debug_assert!(self.may_write(sql, params), "no lock is held for `{sql}`");
        self.insert_new_rows(sql)?;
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
        self.insert_new_rows(sql)?;
        let mut visit = |cells: &dyn Cells| visit(&mut Row::new(cells));
        match self.connection {
            Connection::Sqlite(sqlite) => sqlite.each(sql, params, &mut visit),
            Connection::Postgres(postgres) if self.is_reading_ahead.get() => postgres.read_ahead(sql, params),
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
        if let Some(row) = kind(&mut recent.borrow_mut()).get_mut(id) {
            return Ok(Some(row.clone()));
        }
        Ok(load()?.inspect(|row| {
            if !self.is_reading_ahead.get() {
                self.cache(kind, id, row.clone());
            }
        }))
    }

    pub(crate) fn cache<T>(&self, kind: Kind<T>, id: &str, row: T) {
        self.with_recent(|recent| kind(recent).insert(id, row));
    }

    /// `None` outside the writer.
    pub(crate) fn with_recent<T>(&self, work: impl FnOnce(&mut Recent) -> T) -> Option<T> {
        self.recent.map(|recent| work(&mut recent.borrow_mut()))
    }

    /// A row if it is cached.
    pub(crate) fn peek<T: Clone>(&self, kind: Kind<T>, id: &str) -> Option<T> {
        self.with_recent(|recent| kind(recent).get_mut(id).cloned()).flatten()
    }

    /// Inserts the rows that are held back, if `sql` names their table.
    pub(crate) fn insert_new_rows(&self, sql: &str) -> Result<()> {
        let Some(mut recent) = self.recent.map(|recent| recent.borrow_mut()) else { return Ok(()) };
        if let Some(thread) = recent.new_thread.take_if(|_| sql.contains("threads")) {
            new_rows::insert_thread(self.connection, &thread, self.now)?;
        }
        match recent.new_task.take_if(|_| sql.contains("tasks")) {
            Some(task) => new_rows::insert_task(self.connection, &task),
            None => Ok(()),
        }
    }

    /// Makes the change that a statement has just made.
    pub(crate) fn update_cached<T>(&self, kind: Kind<T>, id: &str, change: impl FnOnce(&mut T)) {
        let Some(mut recent) = self.recent.map(|recent| recent.borrow_mut()) else { return };
        kind(&mut recent).get_mut(id).map(change);
    }

    pub(crate) fn evict<T>(&self, kind: Kind<T>, id: &str) {
        self.with_recent(|recent| kind(recent).remove(id));
    }
}
