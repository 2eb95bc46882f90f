//! Long-term memory: notes with their words and vectors, and facts with their dates.
//!
//! A scope is only a name here. Who may use which is the caller's decision.

mod facts;
mod notes;
mod pgvector;
mod vectors;
mod words;

pub use facts::{Fact, FactFilter};
pub use notes::Note;
pub(crate) use pgvector::PGVECTOR;
use serde::{Deserialize, Serialize};
pub(crate) use words::{POSTGRES_WORDS, SQLITE_WORDS};

/// Who wrote something to memory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attribution {
    /// The agent, unless a client wrote it directly.
    pub agent: Option<String>,
    /// The agent's task.
    pub task: Option<String>,
    /// The client that wrote it, or that began the task's chain.
    pub client: String,
}

#[cfg(test)]
mod tests;
