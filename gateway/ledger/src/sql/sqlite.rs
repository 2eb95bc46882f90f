//! The SQLite dialect.

use std::{path::Path, time::Duration};

use rusqlite::{config::DbConfig, types::ValueRef};

use super::{Cells, Param, Visit};
use crate::{Error, error::Result};

pub(super) const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table'";
pub(super) const COLUMNS: &str = "SELECT name FROM pragma_table_info($1)";

fn failed(error: rusqlite::Error) -> Error {
    Error::Database(format!("{error}; check the data folder's disk, or restore a backup"))
}

pub(crate) struct Sqlite(rusqlite::Connection);

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let connection = rusqlite::Connection::open(path).map_err(failed)?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(failed)?;
        // Otherwise SQLite plans a statement again each time its limit is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failed)?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(Self(connection))
    }

    /// Makes every commit wait for the disk, and lets readers run beside the writer.
    pub(crate) fn make_durable(&self) -> Result<()> {
        self.script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
    }

    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.0.execute_batch(sql).map_err(failed)
    }

    pub(super) fn execute(&self, sql: &str, params: &[Param]) -> Result<usize> {
        self.bound(sql, params)?.raw_execute().map_err(failed)
    }

    pub(super) fn each(&self, sql: &str, params: &[Param], visit: Visit) -> Result<()> {
        let mut statement = self.bound(sql, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(failed)?
            && visit(row)?
        {}
        Ok(())
    }

    fn bound(&self, sql: &str, params: &[Param]) -> Result<rusqlite::CachedStatement<'_>> {
        let mut statement = self.0.prepare_cached(sql).map_err(failed)?;
        for slot in 1..=statement.parameter_count() {
            // SQLite numbers `$2` by where it first stands, not by its digits.
            let number = statement.parameter_name(slot).and_then(|name| name.get(1..)?.parse::<usize>().ok());
            let param = number.and_then(|number| params.get(number.checked_sub(1)?));
            let param =
                *param.ok_or_else(|| Error::Database(format!("a parameter is missing in `{sql}`")))?;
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
