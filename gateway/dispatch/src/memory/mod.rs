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
mod import;
mod input;
mod list;
mod notes;
mod service;
mod store;
mod tools;

pub use hopgate_memory::Source as EmbeddingSource;

pub use self::{
    answer::{MemoryAnswer, MemoryEntry},
    direct::MemoryScope,
    embedding::IndexProgress,
    import::{Import, Imported},
};
pub(crate) use self::{
    direct::{call_as_client, export},
    embedding::{progress, start},
    import::import,
    list::list,
    service::Memory,
    tools::{call, recollections, tools},
};
