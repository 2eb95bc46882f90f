//! A connection to either database, and the statements that begin and end its transactions.

use std::{path::PathBuf, time::Duration};

use super::{
    postgres::{self, Postgres, Server},
    sqlite,
};
use crate::error::Result;

/// Where a ledger is.
#[derive(Clone)]
pub(crate) enum Location {
    File(PathBuf),
    Server(Server),
}

impl Location {
    /// `time_limit` is how long a PostgreSQL server may take to answer.
    pub(crate) fn connect(&self, time_limit: Duration) -> Result<Connection> {
        Ok(match self {
            Self::File(path) => Connection::Sqlite(Box::new(sqlite::Sqlite::open(path)?)),
            Self::Server(server) => {
                Connection::Postgres(Box::new(Postgres::new(server.clone(), time_limit)?))
            }
        })
    }
}

pub(crate) enum Connection {
    Sqlite(Box<sqlite::Sqlite>),
    Postgres(Box<Postgres>),
}

impl Connection {
    pub(crate) fn in_memory() -> Result<Self> {
        sqlite::Sqlite::open(":memory:".as_ref()).map(|sqlite| Self::Sqlite(Box::new(sqlite)))
    }

    /// Several statements with no parameters.
    pub(crate) fn script(&self, sql: &str) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.script(sql),
            Self::Postgres(postgres) => postgres.script(sql),
        }
    }

    /// One statement that controls the transaction.
    pub(crate) fn run(&self, sql: &str) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.execute(sql, &[]).map(drop),
            Self::Postgres(postgres) => postgres.script(sql),
        }
    }

    /// Like [`Connection::run`], whatever has become of the statements before it.
    pub(crate) fn undo(&self, sql: &str) -> Result<()> {
        if let Self::Postgres(postgres) = self {
            let _ = postgres.flush();
        }
        self.run(sql)
    }

    /// Waits until no other connection writes. Returns how far the database's clock is ahead of ours.
    pub(crate) fn begin_write(&self) -> Result<i64> {
        match self {
            Self::Sqlite(_) => self.run("BEGIN IMMEDIATE").map(|()| 0),
            Self::Postgres(postgres) => postgres.begin_write(),
        }
    }

    /// Gets ready for statements that each commit by themselves.
    pub(crate) fn ensure_connected(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(postgres) => postgres.begin(""),
        }
    }

    pub(crate) fn begin_read(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => self.run("BEGIN"),
            Self::Postgres(postgres) => postgres.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
        }
    }

    /// The query for the names of all tables.
    pub(crate) fn tables_query(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => sqlite::TABLES,
            Self::Postgres(_) => postgres::TABLES,
        }
    }

    /// The query for the names of one table's columns.
    pub(crate) fn columns_query(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => sqlite::COLUMNS,
            Self::Postgres(_) => postgres::COLUMNS,
        }
    }
}
