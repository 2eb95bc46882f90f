//! Which scopes a call sees, and in whose name it writes.
//!
//! Invariant: a call sees one scope of its own, and the fleet's if there is one. A thread with a repository
//! does not see its client's notes, since everyone who reads that repository reads the thread.

use std::sync::Arc;

use hopgate_ledger::{AuditKind, Tx, memory::Attribution};
use serde_json::json;

use super::MemoryEntry;
use crate::{
    AuditEntry, Caller, Error, Task, Thread, core::Core, error::Result, rights, text, turn::TurnHost,
};

const FLEET: &str = "fleet";
/// The thread whose audit has the writes that no task made.
const DIRECT_WRITES: &str = "memory";

pub(super) fn repo_scope(repo: &str) -> String {
    format!("repo:{repo}")
}

pub(super) fn client_scope(caller_id: &str) -> String {
    format!("client:{caller_id}")
}

pub(super) struct Access<'a> {
    pub(super) core: &'a Arc<Core>,
    pub(super) own: String,
    writer: Writer,
    host: Option<&'a TurnHost>,
}

impl<'a> Access<'a> {
    /// A task has the rights of its chain's first caller, who may have fewer than the thread's.
    pub(super) fn of_task(
        core: &'a Arc<Core>,
        task: &Task,
        thread: &Thread,
        host: Option<&'a TurnHost>,
    ) -> Self {
        let caller = &task.terms.caller;
        let repo = thread.repo.as_deref().filter(|repo| rights::require_repo(caller, repo).is_ok());
        let mut access =
            Self::of_client(core, caller, repo.map_or_else(|| client_scope(&caller.id), repo_scope));
        let source = &mut access.writer.source;
        (source.agent, source.task) = (Some(task.worker.clone()), Some(task.id.clone()));
        access.writer.thread = Some(task.thread.clone());
        Self { host, ..access }
    }

    /// The caller's right to `own` has been checked.
    pub(super) fn of_client(core: &'a Arc<Core>, caller: &Caller, own: String) -> Self {
        let mut source = Attribution::default();
        source.client.clone_from(&caller.id);
        Self { core, own, writer: Writer { source, thread: None }, host: None }
    }

    pub(super) fn read_scopes(&self) -> Vec<String> {
        let fleet = self.core.memory.settings.fleet.then(|| FLEET.to_owned());
        std::iter::once(self.own.clone()).chain(fleet).collect()
    }

    pub(super) fn written_scope(&self, fleet: Option<bool>) -> Result<String> {
        match (fleet, self.core.memory.settings.fleet) {
            (Some(true), true) => Ok(FLEET.into()),
            (Some(true), false) => Err(Error::Invalid(
                "there is no fleet-wide memory; leave `fleet` out, or set `fleet = true` under `[memory]`"
                    .into(),
            )),
            _ => Ok(self.own.clone()),
        }
    }

    /// One transaction. A turn that is over writes nothing.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Core, &mut Tx, &Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let writer = self.writer.clone();
        match self.host {
            Some(host) => host.write(move |core, tx, _| work(core, tx, &writer)).await,
            None => self.core.write(move |core, tx| work(core, tx, &writer)).await,
        }
    }
}

#[derive(Clone)]
pub(super) struct Writer {
    pub(super) source: Attribution,
    thread: Option<String>,
}

impl Writer {
    /// The entry gets a digest and not the words, which would otherwise outlast a `forget`.
    pub(super) fn audit(&self, tx: &mut Tx, change: &str, entry: &MemoryEntry) -> Result<()> {
        let Attribution { agent, task, client, .. } = &self.source;
        let thread = self.thread.as_deref().map_or_else(|| direct_writes(tx), Ok)?;
        let digest = text::digest([entry.words()]);
        let detail = json!({ "change": change, "id": entry.id, "scope": entry.scope, "digest": digest });
        let mut record =
            AuditEntry::new(thread, AuditKind::Memory, agent.as_ref().unwrap_or(client), &detail);
        record.task.clone_from(task);
        tx.audit(record)?;
        Ok(())
    }
}

fn direct_writes(tx: &mut Tx) -> Result<&'static str> {
    if tx.thread(DIRECT_WRITES)?.is_none() {
        let mut thread = Thread::default();
        // No request can name a context with a control character in it.
        (thread.id, thread.context) = (DIRECT_WRITES.into(), format!("{DIRECT_WRITES}\t"));
        tx.save_thread(&thread)?;
    }
    Ok(DIRECT_WRITES)
}
