//! Has settled tasks indexed for search: in the background, and before each search.

use std::time::Duration;

use hopgate_tasks::Result;

use crate::store::Store;

/// Long enough for a busy gateway to index many tasks in one commit. A search does not wait for it.
const INTERVAL: Duration = Duration::from_secs(10);

/// Returns when the index has every task that had settled.
pub(crate) async fn catch_up(store: &Store) -> Result<()> {
    while store.ledger().index_tasks().await? {}
    Ok(())
}

pub(crate) async fn keep_up(store: Store) {
    let mut has_failed = false;
    loop {
        let result = catch_up(&store).await;
        if let (Err(error), false) = (&result, has_failed) {
            tracing::warn!(%error, "cannot update the search index; it is tried again");
        }
        has_failed = result.is_err();
        tokio::time::sleep(INTERVAL).await;
    }
}
