//! Long-term memory: notes with their words and vectors, and facts with their dates.
//!
//! A scope is only a name here. Who may use which is the caller's decision.

mod attribution;
mod facts;
mod notes;
mod pgvector;
mod vectors;
mod words;

pub use attribution::Attribution;
pub use facts::{Fact, FactFilter};
pub use notes::Note;
pub(crate) use pgvector::PGVECTOR;
pub(crate) use words::{POSTGRES_WORDS, SQLITE_WORDS};

#[cfg(test)]
mod tests;
