//! Long-term memory for clients: the tools, the export and the index.

use hopgate_ledger::{Caller, Scope};
use hopgate_tasks::{Result, rights::require};
use serde_json::{Map, Value};

use crate::{
    dispatcher::Dispatcher,
    memory::{self, Import, Imported, IndexProgress, MemoryAnswer, MemoryEntry, MemoryScope},
};

impl Dispatcher {
    /// Calls one of the agents' memory tools, such as `memory_add`, in the caller's own name.
    pub async fn memory(
        &self,
        caller: &Caller,
        scope: &MemoryScope,
        tool: &str,
        arguments: &Map<String, Value>,
    ) -> Result<MemoryAnswer> {
        memory::call_as_client(&self.memory, caller, scope, tool, arguments).await
    }

    /// The newest notes and facts. An admin that names no scope gets every scope.
    pub async fn list_memory(
        &self,
        caller: &Caller,
        scope: &MemoryScope,
        topic: Option<&str>,
        limit: Option<u32>,
    ) -> Result<MemoryAnswer> {
        memory::list(&self.memory, caller, scope, topic, limit).await
    }

    /// Stores lines of an export in the caller's own name: all of them or none. Safe to repeat.
    pub async fn import_memory(
        &self,
        caller: &Caller,
        scope: &MemoryScope,
        import: &Import,
    ) -> Result<Imported> {
        memory::import(&self.memory, caller, scope, import).await
    }

    /// The next notes and then facts. Pass `None` first, then the last entry's id, until none come.
    /// An admin that names no scope gets every scope.
    pub async fn export_memory(
        &self,
        caller: &Caller,
        scope: &MemoryScope,
        after: Option<&str>,
    ) -> Result<Vec<MemoryEntry>> {
        memory::export(&self.memory, caller, scope, after).await
    }

    /// Fetches the model and embeds what lacks a vector. Call it until it is ready; the work goes on between calls.
    /// `afresh` tries again what has failed.
    pub async fn index_memory(&self, caller: &Caller, afresh: bool) -> Result<IndexProgress> {
        require(caller, Scope::Admin)?;
        memory::progress(&self.memory, afresh).await
    }
}
