//! The state that all calls of memory share.
//!
//! Invariant: an index and a backlog belong to one embedder. A reload that replaces the embedder starts both anew,
//! as a restart would.

use std::sync::Arc;

use hopgate_memory::{Embedder, Index};
use tokio::sync::{Mutex, Notify};

use crate::{store::Store, sync::lock};

pub(crate) struct Memory {
    pub(super) store: Store,
    /// Wakes the background work on the backlog.
    pub(super) behind: Notify,
    model: std::sync::Mutex<Arc<Model>>,
}

/// An embedder, and what has been worked out with it.
pub(super) struct Model {
    pub(super) embedder: Arc<Embedder>,
    /// Searches run one at a time, so they hold one of the ledger's readers and never all.
    pub(super) index: Arc<Mutex<Index>>,
    pub(super) backlog: Mutex<Backlog>,
}

/// Every note up to `through` has been sent to the model named `model`.
#[derive(Default)]
pub(super) struct Backlog {
    pub(super) model: String,
    pub(super) through: u64,
}

impl Memory {
    pub(crate) fn new(store: Store) -> Self {
        Self { model: Model::new(&store.config().embedder).into(), behind: Notify::new(), store }
    }

    /// The model that is configured now.
    pub(super) fn model(&self) -> Arc<Model> {
        // The config is read under the lock, so an older one cannot replace a newer one's model.
        let mut model = lock(&self.model);
        let config = self.store.config();
        if !Arc::ptr_eq(&model.embedder, &config.embedder) {
            *model = Model::new(&config.embedder);
        }
        Arc::clone(&model)
    }
}

impl Model {
    fn new(embedder: &Arc<Embedder>) -> Arc<Self> {
        Arc::new(Self { embedder: Arc::clone(embedder), index: Arc::default(), backlog: Mutex::default() })
    }
}
