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
        let may_pass = matches!(error, Error::Ledger(_) | Error::Unavailable(_));
        if may_pass { Self::Later(error.to_string()) } else { Self::Never(error.to_string()) }
    }
}
