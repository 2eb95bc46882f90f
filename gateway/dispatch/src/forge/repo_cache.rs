//! Caches repositories by the name that they were asked for.

use std::time::Duration;

use hopgate_forge_mirror::{Forge, model::Repo};
use hopgate_ledger::RepoRef;
use moka::sync::Cache;

use super::fault::{Fallible, promptly};

const TIME_TO_LIVE: Duration = Duration::from_mins(1);
const CAPACITY: u64 = 10_000;

pub(super) struct RepoCache {
    recent: Cache<RepoRef, Repo>,
    /// Does not expire. It is used while the forge does not answer.
    last: Cache<RepoRef, Repo>,
}

impl RepoCache {
    pub(super) fn new() -> Self {
        let recent = Cache::builder().max_capacity(CAPACITY).time_to_live(TIME_TO_LIVE).build();
        Self { recent, last: Cache::new(CAPACITY) }
    }

    pub(super) async fn get(&self, client: &dyn Forge, name: &RepoRef) -> Fallible<Repo> {
        if let Some(repo) = self.recent.get(name) {
            return Ok(repo);
        }
        match (promptly(self.fetch(client, name)).await, self.last(name)) {
            (Err(fault), Some(last)) if fault.is_temporary() => {
                // The next caller does not wait for the same timeout.
                self.recent.insert(name.clone(), last.clone());
                Ok(last)
            }
            (fetched, _) => fetched,
        }
    }

    pub(super) async fn fetch(&self, client: &dyn Forge, name: &RepoRef) -> Fallible<Repo> {
        let repo = client.repo(name).await?;
        self.recent.insert(name.clone(), repo.clone());
        self.last.insert(name.clone(), repo.clone());
        Ok(repo)
    }

    pub(super) fn last(&self, name: &RepoRef) -> Option<Repo> {
        self.last.get(name)
    }
}
