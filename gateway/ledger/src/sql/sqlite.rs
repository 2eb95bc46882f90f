//! The SQLite dialect.

use std::{cell::RefCell, path::Path, time::Duration};

use rusqlite::{ErrorCode, config::DbConfig, types::ValueRef};

use super::{
    redo::Redo,
    values::{Cells, Param, Visit},
};
use crate::error::{Error, Result};

pub(super) const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table'";
pub(super) const COLUMNS: &str = "SELECT name FROM pragma_table_info($1)";

fn failed(error: rusqlite::Error) -> Error {
    use ErrorCode::{
        ApiMisuse, ConstraintViolation, DatabaseCorrupt, NotADatabase, ParameterOutOfRange, TooBig,
        TypeMismatch, Unknown,
    };
    let with_advice = || format!("{error}; check the data folder's disk, or restore a backup");
    match error.sqlite_error_code() {
        Some(DatabaseCorrupt | NotADatabase) => Error::Statement(with_advice()),
        // `Unknown` is SQLite's general error, as for bad syntax. Errors with no code come from rusqlite's own checks.
        Some(ApiMisuse | ConstraintViolation | ParameterOutOfRange | TooBig | TypeMismatch | Unknown)
        | None => Error::Statement(error.to_string()),
        // A lock, a full or failing disk, a lack of memory, or a file that cannot be opened or written.
        Some(_) => Error::Database(with_advice()),
    }
}

pub(crate) struct Sqlite {
    connection: rusqlite::Connection,
    redo: RefCell<Redo>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let connection = rusqlite::Connection::open(path).map_err(failed)?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(failed)?;
        // Otherwise SQLite plans a statement again each time its limit is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failed)?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(Self { connection, redo: RefCell::default() })
    }

    /// Makes every commit wait for the disk, and lets readers run beside the writer.
    pub(crate) fn make_durable(&self) -> Result<()> {
        self.script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
    }

    /// Begins a write that several jobs share.
    pub(crate) fn begin_jobs(&self) -> Result<()> {
        self.run("BEGIN IMMEDIATE", &[])?;
        self.redo.borrow_mut().begin();
        Ok(())
    }

    pub(crate) fn begin_job(&self) -> Result<()> {
        self.redo.borrow_mut().begin_job();
        self.on_savepoint("SAVEPOINT job")
    }

    pub(crate) fn keep_job(&self) -> Result<()> {
        self.on_savepoint("RELEASE job")
    }

    /// Undoes what was written since [`Sqlite::begin_job`].
    pub(crate) fn undo_job(&self) -> Result<()> {
        self.on_savepoint("ROLLBACK TO job")?;
        self.keep_job()?;
        let mut redo = self.redo.borrow_mut();
        if redo.needs_savepoint() || !redo.has_job_written() {
            return Ok(());
        }
        self.run("ROLLBACK", &[])?;
        self.run("BEGIN IMMEDIATE", &[])?;
        redo.replay(|sql, params| self.run(sql, params))
    }

    /// Runs `sql` if the job has a savepoint. Either way it fails where a full disk has ended the transaction.
    fn on_savepoint(&self, sql: &str) -> Result<()> {
        if self.connection.is_autocommit() {
            let cause = "the transaction was rolled back; the disk may be full, or the database gone";
            return Err(Error::Database(cause.into()));
        }
        if self.redo.borrow().needs_savepoint() { self.run(sql, &[]).map(drop) } else { Ok(()) }
    }

    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.redo.borrow_mut().miss();
        self.connection.execute_batch(sql).map_err(failed)
    }

    pub(crate) fn execute(&self, sql: &str, params: &[Param]) -> Result<usize> {
        let changed = self.run(sql, params);
        match changed {
            Ok(_) => self.redo.borrow_mut().record(sql, params),
            Err(_) => self.redo.borrow_mut().miss(),
        }
        changed
    }

    fn run(&self, sql: &str, params: &[Param]) -> Result<usize> {
        self.bound(sql, params)?.raw_execute().map_err(failed)
    }

    pub(crate) fn each(&self, sql: &str, params: &[Param], visit: Visit) -> Result<()> {
        let mut statement = self.bound(sql, params)?;
        if !statement.readonly() {
            self.redo.borrow_mut().miss();
        }
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(failed)?
            && visit(row)?
        {}
        Ok(())
    }

    fn bound(&self, sql: &str, params: &[Param]) -> Result<rusqlite::CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failed)?;
        for slot in 1..=statement.parameter_count() {
            // SQLite numbers `$2` by where it first stands, not by its digits.
            let number = statement.parameter_name(slot).and_then(|name| name.get(1..)?.parse::<usize>().ok());
            let param = number.and_then(|number| params.get(number.checked_sub(1)?));
            let param =
                *param.ok_or_else(|| Error::Statement(format!("a parameter is missing in `{sql}`")))?;
            statement.raw_bind_parameter(slot, ValueRef::from(param)).map_err(failed)?;
        }
        Ok(statement)
    }
}

impl Cells for rusqlite::Row<'_> {
    fn cell(&self, column: usize) -> Result<Param<'_>> {
        Ok(match self.get_ref(column).map_err(failed)? {
            ValueRef::Null => Param::Null,
            ValueRef::Integer(value) => Param::Int(value),
            ValueRef::Real(value) => Param::Real(value),
            ValueRef::Text(bytes) => {
                Param::Text(str::from_utf8(bytes).map_err(|error| Error::Corrupt(error.to_string()))?)
            }
            ValueRef::Blob(bytes) => Param::Bytes(bytes),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_or_a_lock_may_pass_and_a_bad_statement_never_does() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let [sqlite, other] = [(); 2].map(|()| Sqlite::open(&folder.path().join("test.db")).unwrap());
        sqlite
            .script("CREATE TABLE t (id INTEGER PRIMARY KEY, body NOT NULL); INSERT INTO t VALUES (1, '')")?;
        let is_transient = |sql| sqlite.execute(sql, &[]).unwrap_err().is_transient();

        for sql in [
            "INSERT INTO t VALUES (1, '')",
            "INSERT INTO t VALUES (2, NULL)",
            "INSERT INTO t VALUES ('two', '')",
            "INSERT INTO t VALUES (2, zeroblob(3000000000))",
            "INSERT INTO t VALUES (2, $1)",
            "INSERT INTO",
        ] {
            assert!(!is_transient(sql), "{sql}");
        }

        sqlite.script("PRAGMA max_page_count = 2; PRAGMA busy_timeout = 0")?;
        assert!(is_transient("INSERT INTO t VALUES (2, zeroblob(100000))"));
        other.script("BEGIN IMMEDIATE")?;
        assert!(is_transient("INSERT INTO t VALUES (2, '')"));
        Ok(())
    }
}
