//! Long-term memory: who may read and write what, the agents' tools, and recollections for briefings.
//!
//! An agent's tool call and a client's direct call are the same [`call::Call`], made with an [`access::Access`].
//!
//! Invariant: a note is stored before it is embedded, and no failure of a model fails a call.

mod access;
mod answer;
mod call;
mod direct;
mod embedding;
mod facts;
mod input;
mod notes;
mod service;
mod store;
mod tools;

pub use hopgate_memory::Source as EmbeddingSource;

pub use self::{
    answer::{MemoryAnswer, MemoryEntry},
    direct::MemoryScope,
    embedding::IndexProgress,
};
pub(crate) use self::{
    direct::{call_as_client, export},
    embedding::{progress, start},
    service::Memory,
    tools::{call, recollections, tools},
};
