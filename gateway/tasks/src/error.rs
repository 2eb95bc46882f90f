//! Why a call was refused, and why a dispatcher could not start.

use hopgate_ledger::{Scope, State};

/// A refused call. It made no task and changed nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No agent has this name.
    #[error("there is no agent named `{0}`; `hopgate agents` lists them")]
    UnknownAgent(String),
    /// The task, thread or approval does not exist, or is another client's.
    #[error("{0} was not found")]
    NotFound(String),
    /// The token lacks a scope.
    #[error("this call needs the scope `{0}`; add it to the client's `scopes`")]
    MissingScope(Scope),
    /// The client lacks another right.
    #[error("{0}")]
    Forbidden(String),
    /// The request itself is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The task's state does not allow this.
    #[error("{0}")]
    WrongState(String),
    /// The task has ended otherwise.
    #[error("the task is already {0}, so it cannot be canceled")]
    NotCancelable(State),
    /// The client's queue is full.
    #[error("this client already has {0} tasks in the queue; wait for some, or raise `limits.max_queued`")]
    QueueFull(u32),
    /// Something that the call needs cannot be reached now.
    #[error("{0}")]
    Unavailable(String),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] hopgate_ledger::Error),
}

/// Why a dispatcher could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The settings are wrong.
    #[error("{0}")]
    Settings(String),
    /// The ledger cannot be opened.
    #[error(transparent)]
    Ledger(#[from] hopgate_ledger::Error),
    /// The tasks that the last run left could not be taken up.
    #[error(transparent)]
    Recovery(#[from] Error),
}

/// The result of a call that may be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;
