//! Why work with the forge failed, and what becomes of the outbox entry or the call behind it.

use crate::settings::ForgeSettings;
use std::{fmt::Display, time::Duration};

use hopgate_forge_mirror::ForgeError;
use hopgate_ledger::OutboxEntry;
use hopgate_tasks::{Error, rows::millis};

use crate::undelivered::{Undelivered, may_pass};

/// How long an outbox entry keeps its place while an operator fixes a token, a right or an archived repository.
const RETRY_WINDOW: Duration = Duration::from_hours(24);
/// How long a caller or a turn waits for the forge.
const CALLER_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Forge(#[from] ForgeError),
    #[error("the forge did not answer in time")]
    Slow,
    #[error("{ISSUE_DELETED}. `hopgate outbox retry` opens a new one for its thread.")]
    IssueDeleted,
    #[error(
        "{ISSUE_DELETED} or moved with its repository, and another has that name now. `hopgate outbox retry` opens a \
         new issue there for its thread."
    )]
    RepoReplaced,
    /// The forge refuses one kind of write, while the thread's comments can go on.
    #[error(
        "{what} was refused: {error}. Check that the repository has that feature on and that the account may use it."
    )]
    Extra { what: &'static str, error: ForgeError },
    /// The failure is the gateway's own, not the forge's.
    #[error(transparent)]
    Local(#[from] Error),
}

/// Stored as part of an outbox entry's error, by which a retry knows why the entry was given up.
pub(crate) const ISSUE_DELETED: &str = "the issue was deleted";

pub(crate) type Fallible<T> = Result<T, Fault>;

impl Fault {
    /// The message, with the remedy for the forge that it came from.
    pub(crate) fn explain(&self, forge: &ForgeSettings) -> String {
        let slow = ForgeError::Busy { status: 408, retry_after: None };
        let cause = match self {
            Self::Forge(error) => error,
            Self::Slow => &slow,
            Self::IssueDeleted | Self::RepoReplaced | Self::Extra { .. } | Self::Local(_) => {
                return self.to_string();
            }
        };
        format!("{self}. {}", cause.remedy_on(forge.kind, &forge.name))
    }

    pub(crate) fn is_temporary(&self) -> bool {
        match self {
            Self::Forge(error) => error.is_temporary(),
            Self::Local(error) => may_pass(error),
            Self::Slow => true,
            Self::IssueDeleted | Self::RepoReplaced | Self::Extra { .. } => false,
        }
    }

    /// For a write that no comment should wait behind, unless the comments would fail too.
    pub(crate) fn of_extra(self, what: &'static str) -> Self {
        match self {
            Self::Forge(
                error @ (ForgeError::NotFound | ForgeError::Forbidden(_) | ForgeError::Refused { .. }),
            ) => Self::Extra { what, error },
            other @ (Self::Forge(_)
            | Self::Slow
            | Self::IssueDeleted
            | Self::RepoReplaced
            | Self::Extra { .. }
            | Self::Local(_)) => other,
        }
    }

    /// For the outbox. `place` is the issue or repository that the entry is about.
    pub(crate) fn undelivered(
        self,
        forge: &ForgeSettings,
        place: impl Display,
        entry: &OutboxEntry,
    ) -> Undelivered {
        let message = format!("{place}: {}", self.explain(forge));
        // Giving up would let later entries overtake this one once the cause is fixed.
        let may_be_fixed = hopgate_ledger::now() - entry.at < millis(RETRY_WINDOW)
            && matches!(&self, Self::Forge(error) if !matches!(error, ForgeError::Refused { .. }));
        if let Self::Forge(error) = &self
            && let Some(wait) = error.retry_after()
        {
            Undelivered::After(message, wait)
        } else if self.is_temporary() || may_be_fixed {
            Undelivered::Later(message)
        } else {
            Undelivered::Never(message)
        }
    }

    /// For a caller. `place` is the issue or repository that it asked about.
    pub(crate) fn for_caller(self, forge: &ForgeSettings, place: impl Display) -> Error {
        if let Self::Local(error) = self {
            error
        } else if self.is_temporary() {
            Error::Unavailable(format!("{place}: {}", self.explain(forge)))
        } else {
            Error::Invalid(format!("{place}: {}", self.explain(forge)))
        }
    }
}

/// Whether the system account should try what an agent's account could not do.
pub(crate) fn lacks_access(error: &ForgeError) -> bool {
    matches!(error, ForgeError::Unauthorized | ForgeError::Forbidden(_) | ForgeError::NotFound)
}

/// Gives up on the forge sooner than the client would, because somebody waits.
pub(crate) async fn promptly<T>(work: impl Future<Output = Fallible<T>>) -> Fallible<T> {
    tokio::time::timeout(CALLER_TIMEOUT, work).await.unwrap_or(Err(Fault::Slow))
}
