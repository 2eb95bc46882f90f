//! Finds what was said before a request and has not reached us, so that its turn is told of it.
//!
//! A webhook can overtake the poller, as after a restart, and a turn is told only what the record has before its
//! request. If the forge does not answer, the request goes ahead without it.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use hopgate_ledger::{ItemKind, ItemRef, Outcome, RepoId};

use super::{
    apply::{Batch, adds_a_request},
    clock::{Written, watched_since},
    event::IssueEvent,
    fetcher::ActivityFetcher,
};
use crate::{
    forge::{Fallible, promptly},
    mirror::{briefing, threads},
};

/// The texts that must be handled before a webhook's `events`, oldest first.
///
/// `watch` is the entry of the config that covers the repository.
pub(super) async fn before(
    fetcher: &ActivityFetcher<'_>,
    watch: &str,
    events: &[IssueEvent],
) -> Vec<IssueEvent> {
    promptly(find(fetcher, watch, events)).await.unwrap_or_else(|fault| {
        tracing::warn!(%fault, "a request goes ahead, and its turn may miss comments that no webhook brought");
        Vec::new()
    })
}

/// The other half of a piece of work: a pull request's issue, or an issue's pull request.
pub(super) async fn linked(fetcher: &ActivityFetcher<'_>) -> Fallible<Option<ItemRef>> {
    let here = fetcher.issue.clone();
    let found = fetcher.mirror.store.read(move |tx| {
        let Some(thread) = threads::working_at(tx, &here)? else { return Ok(None) };
        let pull = thread
            .forge_repo()
            .zip(tx.pull_of(&thread.id)?)
            .map(|(repo, number)| repo.item(ItemKind::Pull, number));
        Ok([thread.item(), pull]
            .into_iter()
            .flatten()
            .find(|item| item.repo == here.item.repo && *item != here.item))
    });
    Ok(found.await?)
}

/// Whether an event asks for something, and has not been handled.
pub(super) async fn is_new_request(fetcher: &ActivityFetcher<'_>, event: &IssueEvent) -> Fallible<bool> {
    let Some((source, _)) = last_request(fetcher, std::slice::from_ref(event)).await? else {
        return Ok(false);
    };
    let source = source.to_owned();
    Ok(fetcher.mirror.store.read(move |tx| Ok(tx.processed(&source)?.is_none())).await?)
}

/// Handles what was written on the [`linked`] issue or pull request before the last request among `events`.
pub(super) async fn on_linked(
    fetcher: &ActivityFetcher<'_>,
    watch: &str,
    repo_id: RepoId,
    events: &[IssueEvent],
) {
    let mirror = fetcher.mirror;
    let handled = promptly(async {
        let Some(request) = last_request(fetcher, events).await? else { return Ok(()) };
        let Some(item) = linked(fetcher).await? else { return Ok(()) };
        let issue = mirror.forge.client().issue(&item).await?;
        let events =
            earlier_than(&ActivityFetcher { issue: &issue, ..*fetcher }, watch, &[], request).await?;
        Batch { roster: mirror.forge.roster().await?, repo_id, issue, received_at: None, events }
            .apply(mirror)
            .await
    });
    if let Err(fault) = Box::pin(handled).await {
        tracing::warn!(%fault, "a request goes ahead, and its turn may miss the latest comments on its issue or pull request");
    }
}

async fn find(
    fetcher: &ActivityFetcher<'_>,
    watch: &str,
    events: &[IssueEvent],
) -> Fallible<Vec<IssueEvent>> {
    match last_request(fetcher, events).await? {
        Some(request) => earlier_than(fetcher, watch, events, request).await,
        None => Ok(Vec::new()),
    }
}

async fn earlier_than(
    fetcher: &ActivityFetcher<'_>,
    watch: &str,
    events: &[IssueEvent],
    (source, asked_at): (&str, DateTime<Utc>),
) -> Fallible<Vec<IssueEvent>> {
    let mirror = fetcher.mirror;
    let unprocessed = unprocessed_times(fetcher, events, asked_at).await?;
    let (Some(oldest), Some(newest)) = (unprocessed.iter().min(), unprocessed.iter().max()) else {
        return Ok(Vec::new());
    };
    let watched = watched_since(mirror, watch).await?;
    if *newest < watched {
        return Ok(Vec::new());
    }

    let (mut earlier, _) = fetcher.since(watched.max(*oldest)).await?;
    let own = earlier.iter().position(|event| event.source() == Some(source));
    earlier.truncate(own.unwrap_or(usize::MAX));
    // With the poller off, a request runs only by its own webhook.
    let (config, is_polled) = (mirror.store.config(), !mirror.forge.poll_interval().is_zero());
    earlier.retain(|event| {
        matches!(event, IssueEvent::Said(said, Written::At(at))
            if (*at < asked_at || (*at == asked_at && (own.is_some() || is_older(&said.source, source)))) && (is_polled || !adds_a_request(&config, &mirror.forge, "", said)))
    });
    Ok(earlier)
}

/// Comments of one second are in the order of their ids, on whichever issue they are.
fn is_older(source: &str, other: &str) -> bool {
    let id = |source: &str| {
        source.strip_prefix("comment:")?.split('@').next()?.rsplit(':').next()?.parse::<u64>().ok()
    };
    id(source).zip(id(other)).is_none_or(|(id, other)| id < other)
}

/// The source and the time of the last event that may start a turn. Nothing comes before an issue's opening.
async fn last_request<'a>(
    fetcher: &ActivityFetcher<'_>,
    events: &'a [IssueEvent],
) -> Fallible<Option<(&'a str, DateTime<Utc>)>> {
    if events.is_empty() {
        return Ok(None);
    }
    let (store, issue) = (&fetcher.mirror.store, fetcher.issue.clone());
    let has_question = store.read(move |tx| {
        let Some(thread) = threads::working_at(tx, &issue)? else { return Ok(false) };
        Ok(tx.open_thread_tasks(&thread.id)?.iter().any(|task| task.outcome == Some(Outcome::Question)))
    });
    let (has_question, config) = (has_question.await?, store.config());
    Ok(events.iter().rev().find_map(|event| match event {
        IssueEvent::Said(said, Written::At(at)) if said.speaker.name().is_some() => (has_question
            || adds_a_request(&config, &fetcher.mirror.forge, "", said))
        .then_some((said.source.as_str(), *at)),
        IssueEvent::Assigned(assigned) => match assigned.written {
            Written::At(at) => Some((assigned.source.as_str(), at)),
            Written::AtOpening => None,
        },
        IssueEvent::Said(..)
        | IssueEvent::Edited { .. }
        | IssueEvent::Revised
        | IssueEvent::Labeled(..)
        | IssueEvent::Closed { .. }
        | IssueEvent::Touched { .. } => None,
    }))
}

/// When the unedited texts up to `until` were written that neither the ledger nor `events` have. On an issue that
/// is one call, and mostly there are none.
async fn unprocessed_times(
    fetcher: &ActivityFetcher<'_>,
    events: &[IssueEvent],
    until: DateTime<Utc>,
) -> Fallible<Vec<DateTime<Utc>>> {
    let ActivityFetcher { mirror, roster, issue, .. } = *fetcher;
    let known: HashSet<_> = events.iter().filter_map(IssueEvent::source).collect();
    let mut texts = briefing::fetch(&mirror.forge, roster, issue).await?;
    texts.retain(|text| {
        let is_unedited = text.changed <= text.written;
        text.said.speaker.name().is_some()
            && is_unedited
            && text.written <= until
            && !known.contains(&*text.said.source)
    });
    let unprocessed = mirror.store.read(move |tx| {
        let mut times = Vec::new();
        for text in &texts {
            times.extend(tx.processed(&text.said.source)?.is_none().then_some(text.written));
        }
        Ok(times)
    });
    Ok(unprocessed.await?)
}
