//! One lock for each thread's branch, within this node.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::OwnedMutexGuard;

use crate::sync::lock;

/// The branches that are locked on this node. A hold in the ledger only keeps other nodes out.
#[derive(Default)]
pub(super) struct BranchLocks(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl BranchLocks {
    pub(super) async fn lock(&self, thread: &str) -> OwnedMutexGuard<()> {
        let mutex = {
            let mut all = lock(&self.0);
            all.retain(|_, mutex| mutex.strong_count() > 0);
            let mutex = all.get(thread).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(thread.into(), Arc::downgrade(&mutex));
            mutex
        };
        mutex.lock_owned().await
    }
}
