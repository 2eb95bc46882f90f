//! Sorts PostgreSQL's errors into those that may pass and those that never will.

use std::error::Error as _;

use tokio_postgres::error::{Severity, SqlState};

use crate::error::Error;

/// The first thing that has gone wrong in a transaction.
#[derive(Clone)]
pub(crate) struct Setback {
    pub(crate) error: Error,
    /// Whether the server has said so itself, and has thus not committed.
    pub(crate) is_certain: bool,
    /// Whether a wait for a lock has ended it, and that lock's name if it has one.
    pub(crate) is_busy: bool,
    pub(crate) lock: Option<String>,
}

impl Setback {
    pub(super) fn new(error: tokio_postgres::Error, lock: Option<String>) -> Self {
        let is_certain = error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error));
        let waits = [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED];
        let is_busy = error.code().is_some_and(|state| waits.contains(state));
        Self { error: failed(error), is_certain, is_busy, lock }
    }
}

pub(super) fn failed(error: tokio_postgres::Error) -> Error {
    let cause = match error.as_db_error() {
        Some(refusal) if is_permanent(refusal.code().code()) => {
            return Error::Statement(refusal.message().into());
        }
        Some(refusal) => refusal.message().to_owned(),
        None => error.source().map_or_else(|| error.to_string(), ToString::to_string),
    };
    let remedy = match is_about_certificate(&error) {
        true => {
            "name the file of the server's authority with `sslrootcert` in `database_url`, and use \
             `sslmode=verify-ca` if the certificate has another name than the host"
        }
        false => "check PostgreSQL and `database_url`",
    };
    Error::Database(format!("{cause}; {remedy}"))
}

fn is_about_certificate(error: &tokio_postgres::Error) -> bool {
    let inner = error.source().and_then(|source| source.downcast_ref::<std::io::Error>()?.get_ref());
    matches!(inner.and_then(|inner| inner.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)))
}

/// Whether a SQLSTATE blames the statement or its values. An unknown one may pass: waiting loses no work.
fn is_permanent(state: &str) -> bool {
    match state.split_at_checked(2).unwrap_or_default() {
        // A missing right, column or table comes back when an operator's grant or restore is done.
        ("42", "501" | "703" | "P01") => false,
        // An unsupported feature, too many rows, bad data, a constraint, syntax, a view's check, too large.
        ("0A" | "21" | "22" | "23" | "42" | "44" | "54", _) => true,
        // Raised by a trigger or a function.
        ("09" | "27" | "2F" | "38" | "39" | "P0", _) => true,
        // Corrupt data or a corrupt index.
        ("XX", "001" | "002") => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_of_the_statement_is_permanent() {
        for state in [
            SqlState::CHECK_VIOLATION,
            SqlState::UNIQUE_VIOLATION,
            SqlState::NUMERIC_VALUE_OUT_OF_RANGE,
            SqlState::PROGRAM_LIMIT_EXCEEDED,
            SqlState::SYNTAX_ERROR,
            SqlState::RAISE_EXCEPTION,
        ] {
            assert!(is_permanent(state.code()), "{state:?}");
        }
    }

    #[test]
    fn a_fault_of_the_server_may_pass() {
        for state in [
            SqlState::CONNECTION_FAILURE,
            SqlState::ADMIN_SHUTDOWN,
            SqlState::CANNOT_CONNECT_NOW,
            SqlState::DISK_FULL,
            SqlState::IO_ERROR,
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::QUERY_CANCELED,
            SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
            SqlState::T_R_SERIALIZATION_FAILURE,
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::READ_ONLY_SQL_TRANSACTION,
            SqlState::INVALID_PASSWORD,
            SqlState::UNDEFINED_COLUMN,
        ] {
            assert!(!is_permanent(state.code()), "{state:?}");
        }
    }
}
