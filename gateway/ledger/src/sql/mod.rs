//! Runs the one body of SQL on either database.
//!
//! Statements use `$1` placeholders and only null, integers, floats, text and bytes. What is particular to a
//! dialect is in that dialect's file.

mod connection;
mod postgres;
mod redo;
mod sqlite;
mod values;

pub(crate) use connection::{Connection, Location};
pub(crate) use postgres::{LOCK_WAIT, Opening, Postgres, Server};
pub(crate) use sqlite::Sqlite;
pub(crate) use values::{Cells, Param, Row, ToParam, params, without_nul, written_table};
