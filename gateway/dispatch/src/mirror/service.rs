//! The ledger and one forge together. The files beside this one add its methods.

use hopgate_forge_mirror::{ForgeName, RepoRef};
use hopgate_ledger::Thread;
use std::sync::Arc;

use hopgate_tasks::{Error, Result};

use crate::{forge::Connection, store::Store};

/// Made for one piece of work and not kept, because a reload replaces the connection.
#[derive(Clone)]
pub(crate) struct Mirror {
    pub(crate) store: Store,
    pub(crate) forge: Arc<Connection>,
}

impl Mirror {
    pub(super) fn new(store: &Store, forge: &Arc<Connection>) -> Self {
        Self { store: store.clone(), forge: Arc::clone(forge) }
    }

    /// `None` if that forge is not configured now.
    pub(crate) fn on(store: &Store, forge: &ForgeName) -> Option<Self> {
        Some(Self::new(store, store.config().forges.get(forge)?))
    }

    /// Like [`Mirror::on`], for work that cannot be done without it.
    pub(crate) fn required(store: &Store, forge: &ForgeName) -> Result<Self> {
        let missing = || Error::NotFound(format!("a `[{:.80}]` table in the config", forge.table()));
        Self::on(store, forge).ok_or_else(missing)
    }

    /// The mirror of the forge that has a thread's issue, or is to have it.
    pub(crate) fn of_thread(store: &Store, thread: &Thread) -> Option<Self> {
        Some(Self::new(store, store.config().forges.of_thread(thread)?))
    }

    /// The mirror for a repository that somebody has named.
    pub(crate) fn of_repo(store: &Store, repo: &RepoRef) -> Result<Self> {
        Ok(Self::new(store, store.config().forges.of_repo(repo)?))
    }
}
