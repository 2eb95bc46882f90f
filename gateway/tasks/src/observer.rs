//! How the rest of the gateway follows tasks, without the rules knowing of a forge, a stream or a metric.

use hopgate_ledger::{Task, Tx};

use crate::error::Result;

/// What has just happened to a task, in the transaction that stores it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It was made. `Held`, `Waiting` or `Settled` may follow in the same transaction.
    Admitted,
    /// A status was stored. This comes before the change that says what the status means.
    State {
        /// The number of the status event.
        seq: u64,
    },
    /// Its turn is running. This comes at most every five seconds, and not for a shorter turn.
    Progress,
    /// It is held at the hop cap.
    Held {
        /// Whether no other task of its thread is held.
        first: bool,
    },
    /// It is no longer held.
    Released,
    /// It waits for an answer or an approval; its `note` says for what.
    Waiting,
    /// It goes on after a wait.
    Resumed,
    /// The agent's events are due as a reply.
    Reply {
        /// The last event that an earlier reply covers.
        after: u64,
        /// The status event that ends the reply.
        through: u64,
    },
    /// It has ended for good.
    Settled,
}

/// Is told of every change to a task.
///
/// The transaction may still be rolled back, so an effect outside the ledger belongs in [`Tx::after_commit`].
pub trait TaskObserver: Send + Sync {
    /// Follows a change. An error undoes the whole transaction.
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()>;

    /// Shows the gateway's own words to the people in a thread.
    fn notice(&self, _tx: &mut Tx, _thread: &str, _markdown: &str) -> Result<()> {
        Ok(())
    }
}
