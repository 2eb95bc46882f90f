//! The ledger and the forge together. The files beside this one add its methods.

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
    /// `None` if no forge is configured now.
    pub(crate) fn current(store: &Store) -> Option<Self> {
        Some(Self { forge: store.config().forge.clone()?, store: store.clone() })
    }

    /// Like [`Mirror::current`], for work that cannot be done without a forge.
    pub(crate) fn required(store: &Store) -> Result<Self> {
        Self::current(store).ok_or_else(|| Error::NotFound("a `[forge]` table in the config".into()))
    }
}
