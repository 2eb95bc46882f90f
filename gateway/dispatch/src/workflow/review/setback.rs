//! How an effect of the review loop fails.

use hopgate_launchers::{Failure, workspace::GitError};
use hopgate_tasks::Error;

/// Why an effect did not work.
pub(super) enum Setback {
    /// The loop stops with this reason and remedy, and can be resumed.
    Stop(String),
    Ledger(Error),
}

pub(super) type Attempt<T> = std::result::Result<T, Setback>;

pub(super) fn stop<T>(reason: impl Into<String>) -> Attempt<T> {
    Err(Setback::Stop(reason.into()))
}

impl Setback {
    /// The reason, as a sentence for people.
    pub(super) fn into_reason(self) -> String {
        match self {
            Self::Stop(reason) => reason,
            Self::Ledger(error) => format!("{error}."),
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        if matches!(error, Error::Ledger(_)) { Self::Ledger(error) } else { Self::Stop(format!("{error}.")) }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Stop(format!("{}. {}", failure.reason.trim_end_matches('.'), failure.remedy))
    }
}

impl From<GitError> for Setback {
    fn from(error: GitError) -> Self {
        Failure::from(error).into()
    }
}
