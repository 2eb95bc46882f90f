//! Runs the one body of SQL on SQLite. Everything that is particular to this dialect is here.
//!
//! Statements use `$1` placeholders and only null, integers, floats, text and bytes, as PostgreSQL would take them.

use std::{path::Path, str::FromStr, time::Duration};

use rusqlite::types::ValueRef;
use serde::de::DeserializeOwned;

use crate::{
    Error, Notice,
    error::Result,
    sql::Param::{Bytes, Int, Null, Real, Text},
};

/// The holes that migrations leave for a dialect.
const DIALECT: [(&str, &str); 3] = [
    ("{bytes}", "BLOB"),
    ("{clustered}", "WITHOUT ROWID"),
    ("{serial_key}", "INTEGER PRIMARY KEY AUTOINCREMENT"),
];

fn failed(error: rusqlite::Error) -> Error {
    Error::Database(error.to_string())
}

pub(crate) struct Connection(rusqlite::Connection);

impl Connection {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let connection = rusqlite::Connection::open(path).map_err(failed)?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(failed)?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(Self(connection))
    }

    /// Makes every commit wait for the disk, and lets readers run beside the writer.
    pub(crate) fn make_durable(&self) -> Result<()> {
        self.script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
    }

    pub(crate) fn script(&self, sql: &str) -> Result<()> {
        let sql = DIALECT.iter().fold(sql.to_owned(), |sql, (hole, text)| sql.replace(hole, text));
        self.0.execute_batch(&sql).map_err(failed)
    }

    pub(crate) fn run(&self, sql: &str) -> Result<()> {
        self.0.prepare_cached(sql).and_then(|mut statement| statement.raw_execute()).map(drop).map_err(failed)
    }

    pub(crate) fn begin_write(&self) -> Result<()> {
        self.run("BEGIN IMMEDIATE")
    }

    pub(crate) fn has_table(&self, name: &str) -> Result<bool> {
        self.0.table_exists(None, name).map_err(failed)
    }

    pub(crate) fn tx(&self) -> Tx<'_> {
        Tx { connection: &self.0, notices: Vec::new(), now: crate::now() }
    }
}

/// One transaction. Methods that take `&mut self` write.
pub struct Tx<'a> {
    connection: &'a rusqlite::Connection,
    pub(crate) notices: Vec<Notice>,
    now: i64,
}

impl Tx<'_> {
    /// When the transaction began.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Sends a notice once this transaction has committed.
    pub fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Returns how many rows changed.
    pub(crate) fn execute(&mut self, sql: &str, params: &[Param]) -> Result<usize> {
        self.bound(sql, params)?.raw_execute().map_err(failed)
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
        let mut statement = self.bound(sql, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(failed)? {
            if !visit(&mut Row { row, column: 0 })? {
                break;
            }
        }
        Ok(())
    }

    fn bound(&self, sql: &str, params: &[Param]) -> Result<rusqlite::CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failed)?;
        for slot in 1..=statement.parameter_count() {
            // SQLite numbers `$2` by where it first stands, not by its digits.
            let number = statement.parameter_name(slot).and_then(|name| name.get(1..)?.parse::<usize>().ok());
            let param = number.and_then(|number| params.get(number.checked_sub(1)?));
            let value =
                match *param.ok_or_else(|| Error::Database(format!("a parameter is missing in `{sql}`")))? {
                    Null => ValueRef::Null,
                    Int(value) => ValueRef::Integer(value),
                    Real(value) => ValueRef::Real(value),
                    Text(value) => ValueRef::Text(value.as_bytes()),
                    Bytes(value) => ValueRef::Blob(value),
                };
            statement.raw_bind_parameter(slot, value).map_err(failed)?;
        }
        Ok(statement)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Param<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

pub(crate) trait ToParam {
    fn to_param(&self) -> Param<'_>;
}

macro_rules! to_param {
    ($($type:ty => |$value:ident| $param:expr;)*) => {$(
        impl ToParam for $type {
            fn to_param(&self) -> Param<'_> {
                let $value = self;
                $param
            }
        }
    )*};
}

to_param! {
    str => |value| Text(value);
    String => |value| Text(value);
    [u8] => |value| Bytes(value);
    i64 => |value| Int(*value);
    u32 => |value| Int(i64::from(*value));
    u64 => |value| Int(i64::try_from(*value).unwrap_or(i64::MAX));
    bool => |value| Int(i64::from(*value));
    f64 => |value| Real(*value);
}

impl<T: ToParam + ?Sized> ToParam for &T {
    fn to_param(&self) -> Param<'_> {
        (**self).to_param()
    }
}

impl<T: ToParam> ToParam for Option<T> {
    fn to_param(&self) -> Param<'_> {
        self.as_ref().map_or(Null, ToParam::to_param)
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::ToParam::to_param(&$value)),*] };
}
pub(crate) use params;

/// A result row, read from left to right.
pub(crate) struct Row<'a> {
    row: &'a rusqlite::Row<'a>,
    column: usize,
}

impl Row<'_> {
    pub(crate) fn get<T: rusqlite::types::FromSql>(&mut self) -> Result<T> {
        self.column += 1;
        self.row.get(self.column - 1).map_err(|error| Error::Corrupt(error.to_string()))
    }

    pub(crate) fn count(&mut self) -> Result<u64> {
        Ok(u64::try_from(self.get::<i64>()?).unwrap_or(0))
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.get::<String>()?)?)
    }

    pub(crate) fn word<T: FromStr>(&mut self) -> Result<T> {
        self.optional_word()?.ok_or_else(|| Error::Corrupt("a word is missing".into()))
    }

    pub(crate) fn optional_word<T: FromStr>(&mut self) -> Result<Option<T>> {
        let parse = |word: String| word.parse().map_err(|_| Error::Corrupt(format!("unknown word `{word}`")));
        self.get::<Option<String>>()?.map(parse).transpose()
    }
}
