//! The state that a node's environments share: snapshots, images, running set-ups and caches.
//!
//! Settings are read from the current config at each use, so they follow a reload.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use hopgate_launchers::{Failure, environment::Underlay, image::Images};
use hopgate_ledger::{CommitId, RepoRef, Repository};
use moka::sync::Cache;
use tokio::sync::{Notify, OnceCell};

use super::{
    blocking::blocking,
    running::RunningBuilds,
    snapshots::{EnvironmentRecord, Hold, Snapshots},
};
use crate::{changes::Changes, config::Config, store::Store};

const CACHE_ENTRIES: u64 = 256;

/// Something that was read from a commit, which never changes. It spares most turns every git command.
type CommitCache<K, V> = Cache<(CommitId, K), V>;

pub(crate) struct Environments {
    pub(crate) changes: Arc<Changes>,
    pub(super) snapshots: Snapshots,
    pub(super) images: Images,
    pub(super) builds: RunningBuilds,
    /// By path. `None` if the commit has no such file.
    pub(super) files: CommitCache<&'static str, Option<Arc<[u8]>>>,
    /// The digest of the files that the patterns of a `cache_key` match.
    pub(super) key_digests: CommitCache<Option<Vec<String>>, String>,
    /// The repositories that were pushed to and are not looked at yet. A burst of pushes is one entry.
    pub(super) pushed: Mutex<BTreeSet<RepoRef>>,
    pub(super) push_arrived: Notify,
    has_overlays: OnceCell<bool>,
}

impl Environments {
    pub(crate) fn new(changes: Arc<Changes>) -> Self {
        Self {
            snapshots: Snapshots::new(&changes.data_dir),
            images: Images::new(&changes.data_dir.join("images")),
            builds: RunningBuilds::new(),
            files: Cache::new(CACHE_ENTRIES),
            key_digests: Cache::new(CACHE_ENTRIES),
            pushed: Mutex::default(),
            push_arrived: Notify::new(),
            has_overlays: OnceCell::new(),
            changes,
        }
    }

    /// The snapshots of this node, the last used first.
    pub(crate) async fn list(self: &Arc<Self>) -> Result<Vec<EnvironmentRecord>, Failure> {
        let own = Arc::clone(self);
        blocking(move || Ok(own.snapshots.list())).await
    }

    /// Drops the snapshots of a repository, or of all, and returns them.
    pub(crate) async fn clear(
        self: &Arc<Self>,
        repo: Option<&Repository>,
    ) -> Result<Vec<EnvironmentRecord>, Failure> {
        let (own, repo) = (Arc::clone(self), repo.map(ToString::to_string));
        let cleared = blocking(move || {
            let cleared = own.snapshots.forget(|it| repo.as_ref().is_none_or(|repo| it.repo == *repo));
            own.sweep();
            Ok(cleared)
        });
        cleared.await
    }

    /// Blocks while it removes what a crash left, what is forgotten and what no longer fits.
    pub(crate) fn sweep(&self) {
        self.snapshots.sweep(self.config().environments.cache_size, &self.images);
    }

    /// The ready snapshot with this key.
    pub(super) async fn take(self: &Arc<Self>, key: &str) -> Option<Arc<Hold>> {
        let (own, key) = (Arc::clone(self), key.to_owned());
        blocking(move || Ok(own.snapshots.take(&key))).await.ok().flatten().map(Arc::new)
    }

    /// Whether the settings and the kernel both allow copy-on-write views.
    pub(super) async fn uses_overlays(&self) -> bool {
        self.config().environments.copy_on_write
            && *self.has_overlays.get_or_init(|| Underlay::works_in(&self.changes.data_dir)).await
    }

    pub(super) fn store(&self) -> &Store {
        &self.changes.store
    }

    pub(super) fn config(&self) -> Arc<Config> {
        self.store().config()
    }
}
