//! Why an outbox entry was not delivered, which decides whether it is tried again.

use std::time::Duration;

use hopgate_tasks::Error;

/// Why an outbox entry was not delivered.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Undelivered {
    /// It may work later.
    #[error("{0}")]
    Later(String),
    /// It may work after this long.
    #[error("{0}")]
    After(String, Duration),
    /// Trying again is no use until someone fixes the cause.
    #[error("{0}")]
    Never(String),
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        if may_pass(&error) { Self::Later(error.to_string()) } else { Self::Never(error.to_string()) }
    }
}

/// Whether the same work may succeed later. A statement that never can must not hold up its lane.
pub(crate) fn may_pass(error: &Error) -> bool {
    matches!(error, Error::Ledger(_) | Error::Unavailable(_))
        && !matches!(error, Error::Ledger(hopgate_ledger::Error::Statement(_)))
}

#[cfg(test)]
mod tests {
    use hopgate_ledger::Error::{Database, NoLease, Statement};

    use super::*;

    #[test]
    fn only_a_statement_that_can_never_succeed_is_given_up() {
        let is_given_up = |error| matches!(Error::Ledger(error).into(), Undelivered::Never(_));
        assert_eq!(
            [Database("busy".into()), NoLease, Statement("check".into())].map(is_given_up),
            [false, false, true]
        );
    }
}
