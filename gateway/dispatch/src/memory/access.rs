//! Which scopes a call sees, and in whose name it writes.
//!
//! Invariant: a call sees one scope of its own, and the fleet's if there is one. A thread with a repository
//! does not see its client's notes, since everyone who reads that repository reads the thread.

use std::sync::Arc;

use hopgate_ledger::{
    AuditEntry, AuditKind, Caller, Place, Repository, Task, Thread, Tx, memory::Attribution,
};
use hopgate_tasks::{Error, Result, mask::Masker, rights, text};
use serde_json::json;

use super::{answer::MemoryEntry, service::Memory};
use crate::{changes::origin::cloned_from, config::Config, live_turn::LiveTurn};

pub(super) const FLEET: &str = "fleet";
/// The thread whose audit has the writes that no task made.
const DIRECT_WRITES: &str = "memory";

pub(super) fn repo_scope(repo: &Repository) -> String {
    format!("repo:{repo}")
}

pub(super) fn client_scope(caller_id: &str) -> String {
    format!("client:{caller_id}")
}

pub(super) struct Access<'a> {
    pub(super) memory: &'a Memory,
    /// One call sees one config, even across a reload.
    pub(super) config: Arc<Config>,
    own: String,
    /// A local clone's own scope, from before it shared its forge repository's.
    former: Option<String>,
    writer: Writer,
    turn: Option<&'a LiveTurn>,
}

impl<'a> Access<'a> {
    /// A task has the rights of its chain's first caller, who may have fewer than the thread's.
    pub(super) fn of_task(
        memory: &'a Memory,
        task: &Task,
        thread: &Thread,
        turn: Option<&'a LiveTurn>,
    ) -> Self {
        let caller = &task.terms.caller;
        let repo = thread.repository().filter(|repo| rights::require_repo(caller, repo).is_ok());
        let own = repo.as_ref().map_or_else(|| client_scope(&caller.id), repo_scope);
        let source = Attribution::new(caller.id.clone(), Some(task.worker.clone()), Some(task.id.clone()));
        let writer = Writer { source, thread: Some(task.thread.clone()) };
        Self { memory, config: memory.store.config(), own, former: None, writer, turn }
    }

    /// The caller's right to `own` has been checked.
    pub(super) fn of_client(memory: &'a Memory, caller: &Caller, own: String) -> Self {
        let writer = Writer { source: Attribution::new(caller.id.clone(), None, None), thread: None };
        Self { memory, config: memory.store.config(), own, former: None, writer, turn: None }
    }

    /// Has a local clone share the notes of the repository on the forge that it was cloned from.
    pub(super) async fn following_clone(mut self, caller: &Caller, repo: Option<&Repository>) -> Self {
        if let Some(local @ Repository::Local(folder)) = repo
            && !self.config.forges.is_empty()
            && self.own == repo_scope(local)
            && let Some(origin) = cloned_from(folder, &self.config.forges).await.map(Repository::from)
            && rights::require_repo(caller, &origin).is_ok()
        {
            self.former = Some(std::mem::replace(&mut self.own, repo_scope(&origin)));
        }
        self
    }

    /// Its scopes but the fleet's.
    pub(super) fn own_scopes(&self) -> Vec<String> {
        [self.own.clone()].into_iter().chain(self.former.clone()).collect()
    }

    pub(super) fn masker(&self) -> &Masker {
        &self.config.rules.masker
    }

    pub(super) fn read_scopes(&self) -> Vec<String> {
        let fleet = self.config.memory.fleet.then(|| FLEET.to_owned());
        self.own_scopes().into_iter().chain(fleet).collect()
    }

    pub(super) fn written_scope(&self, fleet: Option<bool>) -> Result<String> {
        match (fleet, self.config.memory.fleet) {
            (Some(true), true) => Ok(FLEET.into()),
            (Some(true), false) => Err(Error::Invalid(
                "there is no fleet-wide memory; leave `fleet` out, or set `fleet = true` under `[memory]`"
                    .into(),
            )),
            (Some(false) | None, _) => Ok(self.own.clone()),
        }
    }

    /// One transaction. A turn that is over writes nothing.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx, &Writer) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let writer = self.writer.clone();
        let locked = move |tx: &mut Tx| {
            tx.lock_memory()?;
            work(tx, &writer)
        };
        match self.turn {
            Some(turn) => turn.write(move |_, tx, _| locked(tx)).await,
            None => self.memory.store.write(move |_, tx| locked(tx)).await,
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
        // No request can name a context with a control character in it.
        let thread = Thread::new(DIRECT_WRITES.into(), format!("{DIRECT_WRITES}\t"), Place::default());
        tx.save_thread(&thread)?;
    }
    Ok(DIRECT_WRITES)
}
