//! Parameters and result rows, in the five kinds of value that both dialects have.

use std::str::FromStr;

use hopgate_refs::{ForgeName, RepoId};
use rusqlite::types::{FromSql, ValueRef};
use serde::de::DeserializeOwned;

use self::Param::{Bytes, Int, Null, Real, Text};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy)]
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
    ForgeName => |value| Text(value.as_str());
    RepoId => |value| Int(value.0.cast_signed());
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

/// A dialect's row.
pub(crate) trait Cells {
    fn cell(&self, column: usize) -> Result<Param<'_>>;
}

pub(super) type Visit<'a> = &'a mut dyn FnMut(&dyn Cells) -> Result<bool>;

/// A result row, read from left to right.
pub(crate) struct Row<'a> {
    cells: &'a dyn Cells,
    column: usize,
}

impl<'a> Row<'a> {
    pub(crate) fn new(cells: &'a dyn Cells) -> Self {
        Self { cells, column: 0 }
    }

    pub(crate) fn cell(&mut self) -> Result<Param<'a>> {
        self.column += 1;
        self.cells.cell(self.column - 1)
    }

    /// rusqlite's conversions serve both dialects.
    pub(crate) fn get<T: FromSql>(&mut self) -> Result<T> {
        T::column_result(ValueRef::from(self.cell()?)).map_err(|error| Error::Corrupt(error.to_string()))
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

impl<'a> From<Param<'a>> for ValueRef<'a> {
    fn from(param: Param<'a>) -> Self {
        match param {
            Null => Self::Null,
            Int(value) => Self::Integer(value),
            Real(value) => Self::Real(value),
            Text(value) => Self::Text(value.as_bytes()),
            Bytes(value) => Self::Blob(value),
        }
    }
}

/// PostgreSQL's text cannot hold a NUL.
pub(crate) fn without_nul(text: &str) -> std::borrow::Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// The table that a statement changes. `None` for a query, and an empty name where it cannot be told.
pub(crate) fn written_table(sql: &str) -> Option<&str> {
    let mut words = sql.split([' ', '(', '\n']).filter(|word| !word.is_empty());
    match words.next() {
        Some("SELECT") => None,
        Some("UPDATE") => words.next(),
        Some("INSERT" | "DELETE") => words.nth(1),
        _ => Some(""),
    }
}
