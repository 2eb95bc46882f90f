//! Embeddings and ranking for long-term memory.
//!
//! An [`Embedder`] turns text into vectors. An [`Index`] ranks the notes of a [`Store`] by meaning and by
//! words. The store is authoritative: an index is a cache of its vectors, and can be dropped at any time.

mod embedder;
mod endpoint;
mod error;
#[cfg(feature = "local-model")]
mod local;
mod search;
mod store;
mod vectors;
mod words;

pub use embedder::{Embedder, Embeddings, Source};
pub use error::Error;
pub use search::{Hit, Index, Meaning, Query, Ranking};
pub use store::{Compared, Store};
