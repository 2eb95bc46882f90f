//! Why work with the forge failed, and what becomes of the letter or the call behind it.

use std::time::Duration;

use hopgate_forge_mirror::ForgeError;

use crate::{Error, OutboxEntry, Undelivered, core::millis};

/// How long a letter waits in its place for an operator to mend a token, a right or an archived repository.
const RETRY_WINDOW: Duration = Duration::from_hours(24);
/// How long a caller or a turn waits for the forge.
const CALLER_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}. {remedy}", remedy = .0.remedy())]
    Forge(#[from] ForgeError),
    #[error("the forge did not answer in time. Check that Gitea runs and that `forge.url` is right.")]
    Slow,
    #[error("{ISSUE_DELETED}. `hopgate outbox retry` opens a new one for its thread.")]
    IssueDeleted,
    /// The forge refuses one kind of write, while the thread's comments can go on.
    #[error(
        "{what} was refused: {error}. Check that the repository has that feature on and that the account may use it."
    )]
    Extra { what: &'static str, error: ForgeError },
    #[error(transparent)]
    Core(#[from] Error),
}

pub(super) const ISSUE_DELETED: &str = "the issue was deleted";

pub(super) type Fallible<T> = Result<T, Fault>;

impl Fault {
    pub(super) fn is_temporary(&self) -> bool {
        match self {
            Self::Forge(error) => error.is_temporary(),
            Self::Slow | Self::Core(Error::Ledger(_) | Error::Unavailable(_)) => true,
            Self::IssueDeleted | Self::Extra { .. } | Self::Core(_) => false,
        }
    }

    /// For a write that no comment should wait behind, unless the comments would fail too.
    pub(super) fn of_extra(self, what: &'static str) -> Self {
        match self {
            Self::Forge(
                error @ (ForgeError::NotFound | ForgeError::Forbidden(_) | ForgeError::Refused { .. }),
            ) => Self::Extra { what, error },
            other => other,
        }
    }

    /// For the courier. `place` is the issue or repository that the letter is about.
    pub(super) fn undelivered(self, place: &str, letter: &OutboxEntry) -> Undelivered {
        let message = format!("{place}: {self}");
        // Giving up would let later letters overtake this one once the cause is mended.
        let may_be_mended = hopgate_ledger::now() - letter.at < millis(RETRY_WINDOW)
            && matches!(&self, Self::Forge(error) if !matches!(error, ForgeError::Refused { .. }));
        match &self {
            Self::Forge(error) if let Some(wait) = error.retry_after() => Undelivered::After(message, wait),
            _ if self.is_temporary() || may_be_mended => Undelivered::Later(message),
            _ => Undelivered::Never(message),
        }
    }

    /// For a caller. `place` is the issue or repository that it asked about.
    pub(super) fn for_caller(self, place: &str) -> Error {
        match self {
            Self::Core(error) => error,
            _ if self.is_temporary() => Error::Unavailable(format!("{place}: {self}")),
            _ => Error::Invalid(format!("{place}: {self}")),
        }
    }
}

/// Gives up on the forge sooner than the client would, because somebody waits.
pub(super) async fn promptly<T>(work: impl Future<Output = Fallible<T>>) -> Fallible<T> {
    tokio::time::timeout(CALLER_PATIENCE, work).await.unwrap_or(Err(Fault::Slow))
}
