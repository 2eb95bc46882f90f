//! The ledger's five kinds of value, to and from PostgreSQL's binary format.

use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::{
    error::{Error, Result},
    sql::values::{Cells, Param, without_nul},
};

pub(super) fn type_of(param: &Param, sql: &str, number: usize) -> Type {
    match param {
        Param::Int(_) => Type::INT8,
        Param::Real(_) => Type::FLOAT8,
        Param::Bytes(_) => Type::BYTEA,
        // The server works out a null's type from where it stands, which it cannot do for one that is left out.
        Param::Null
            if sql
                .split(&format!("${number}"))
                .skip(1)
                .any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit())) =>
        {
            Type::UNKNOWN
        }
        Param::Null | Param::Text(_) => Type::TEXT,
    }
}

/// A parameter that outlives its call, in the format of its [`type_of`].
#[derive(Debug, PartialEq)]
pub(super) struct Encoded(Option<Vec<u8>>);

impl From<&Param<'_>> for Encoded {
    fn from(param: &Param) -> Self {
        Self(match param {
            Param::Null => None,
            Param::Int(value) => Some(value.to_be_bytes().into()),
            Param::Real(value) => Some(value.to_be_bytes().into()),
            Param::Text(value) => Some(without_nul(value).into_owned().into()),
            Param::Bytes(value) => Some(value.to_vec()),
        })
    }
}

impl ToSql for Encoded {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let Some(bytes) = &self.0 else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl Cells for tokio_postgres::Row {
    fn cell(&self, column: usize) -> Result<Param<'_>> {
        macro_rules! read {
            ($type:ty, $param:path) => {
                self.try_get::<_, Option<$type>>(column).map(|value| value.map(|value| $param(value.into())))
            };
        }
        let cell = match self.columns().get(column).map(|column| column.type_()) {
            Some(&Type::INT8) => read!(i64, Param::Int),
            Some(&Type::INT4) => read!(i32, Param::Int),
            Some(&Type::BOOL) => read!(bool, Param::Int),
            Some(&Type::FLOAT8) => read!(f64, Param::Real),
            Some(&Type::FLOAT4) => read!(f32, Param::Real),
            Some(&Type::BYTEA) => read!(&[u8], Param::Bytes),
            _ => read!(&str, Param::Text),
        };
        Ok(cell.map_err(|error| Error::Corrupt(error.to_string()))?.unwrap_or(Param::Null))
    }
}
