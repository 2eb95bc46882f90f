//! Handles what the poller has found on one issue or pull request.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use hopgate_ledger::ItemRef;
use hopgate_tasks::rights;

use super::{apply::Batch, claim::claim, fetcher::ActivityFetcher, missed, pull_status};
use crate::{
    forge::Fallible,
    mirror::{outbound::duplicates, restored, service::Mirror},
};

/// Handles everything on an item from `since` on that has not been processed.
pub(super) async fn catch_up(mirror: &Mirror, item: &ItemRef, since: DateTime<Utc>) -> Fallible<()> {
    let (client, roster) = (mirror.forge.client(), mirror.forge.roster().await?);
    let issue = client.issue(item).await?;
    let repo_id = match issue.repo_id {
        Some(id) => id,
        None => mirror.forge.repo_now(&item.repo).await?.id,
    };
    let Some(generation) = claim(mirror, &item.repo, repo_id).await? else { return Ok(()) };
    pull_status::seen(mirror, &issue).await?;
    let fetcher = ActivityFetcher { mirror, roster: &roster, issue: &issue, generation };
    let (events, comments) = fetcher.since(since).await?;
    let batch = |events| Batch {
        roster: Arc::clone(&roster),
        repo_id,
        issue: issue.clone(),
        received_at: None,
        events,
    };

    // An issue and its pull request have a lane each, and their requests must run in the order of their writing.
    let is_linked = missed::linked(&fetcher).await?.is_some();
    let watch = mirror.forge.settings().watched().find(|watch| rights::matches(watch, item.repo.path()));
    let mut due = Vec::new();
    for event in events {
        if let Some(watch) = watch.filter(|_| is_linked)
            && missed::is_new_request(&fetcher, &event).await?
        {
            batch(std::mem::take(&mut due)).apply(mirror).await?;
            missed::on_linked(&fetcher, watch, repo_id, std::slice::from_ref(&event)).await;
        }
        due.push(event);
    }
    batch(due).apply(mirror).await?;
    restored::note_unknown_tasks(mirror, &roster, &issue, &comments, since).await?;
    duplicates::remove(mirror, &roster, &issue, &comments).await
}
