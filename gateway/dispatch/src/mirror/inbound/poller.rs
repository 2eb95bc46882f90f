//! Finds the issues on which something happened, whether or not a webhook said so.
//!
//! Invariant: a repository's mark moves only in the transaction that stores a letter for each such issue.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use hopgate_ledger::{forge::Watch, now};

use super::{Incoming, lane, on_forge_clock};
use crate::{
    core::Core,
    error::Result,
    forge::{Forge, ForgeSettings, fault::Fallible},
};

/// Gitea stamps a row before its transaction commits, so each poll reads this far into the last one.
const OVERLAP_MILLIS: i64 = 20_000;
/// Gitea tells its time in whole seconds, and the answer takes a while.
const SKEW_TOLERANCE: TimeDelta = TimeDelta::seconds(2);

/// Notes from when each newly configured repository counts, and forgets those that are gone.
pub(in crate::forge) async fn watch(core: &Arc<Core>, settings: &ForgeSettings) -> Result<()> {
    let names: Vec<_> = settings.watched().cloned().collect();
    // Gitea keeps whole seconds. Starting on one puts all that came before us on one side, and the rest on the other.
    let since = (now() / 1000 + 1) * 1000;
    if core.write(move |_, tx| Ok(tx.watch_only(&names, since)?)).await? {
        tokio::time::sleep(Duration::from_millis(u64::try_from(since - now()).unwrap_or(0))).await;
    }
    Ok(())
}

pub(in crate::forge) async fn keep_polling(core: Arc<Core>) {
    let Some(forge) = &core.forge else { return };
    let mut last_complaints = Vec::new();
    loop {
        let interval = forge.settings().poll_interval;
        if interval.is_zero() {
            forge.reloaded.notified().await;
            continue;
        }
        let complaints = poll_all(&core, forge).await.unwrap_or_else(|fault| vec![fault.to_string()]);
        for complaint in complaints.iter().filter(|new| !last_complaints.contains(*new)) {
            tracing::warn!("the forge cannot be polled: {complaint}");
        }
        last_complaints = complaints;
        drop(tokio::time::timeout(interval, forge.reloaded.notified()).await);
    }
}

/// Returns what went wrong with single repositories, none of which holds up another.
async fn poll_all(core: &Arc<Core>, forge: &Forge) -> Fallible<Vec<String>> {
    // Known in good time, it lets a mention through even if the forge's API is out of reach by then.
    forge.roster().await?;
    let skew = skew(forge).await?;
    let mut complaints = Vec::new();
    for watch in core.read(|tx| Ok(tx.watches()?)).await? {
        if let Err(fault) = poll(core, forge, &watch, skew).await {
            complaints.push(format!("{}: {fault}", watch.name));
        }
    }
    Ok(complaints)
}

async fn poll(core: &Arc<Core>, forge: &Forge, watch: &Watch, skew: TimeDelta) -> Fallible<()> {
    let began = now();
    let since = on_forge_clock(watch.since.max(watch.polled - OVERLAP_MILLIS), skew);
    let roster = forge.roster().await?;
    let mut letters = Vec::new();
    for (name, repo) in forge.covered_by(&watch.name).await? {
        let name = forge.ledger_name(core, repo.id, &watch.name, name).await?;
        let mut changed: BTreeSet<u64> =
            forge.gitea().issues_since(&name, since).await?.iter().map(|issue| issue.number).collect();
        // Editing a comment does not move its issue's time.
        let comments = forge.gitea().comments_since(&name, since).await?;
        let spoken =
            comments.iter().filter(|comment| roster.speaker(&comment.user, &comment.body).name().is_some());
        changed.extend(spoken.filter_map(|comment| comment.issue_number()));
        letters.extend(changed.into_iter().map(|issue| {
            (lane(repo.id, issue), Incoming::Changed { repo: name.clone(), issue, since: since.timestamp() })
        }));
    }
    let name = watch.name.clone();
    let stored = core.write(move |_, tx| {
        for (lane, letter) in &letters {
            // A letter that has not been begun looks further back than this one would.
            if tx.waiting_outbox_bodies(lane)?.iter().skip(1).all(|body| !is_catch_up(body)) {
                tx.enqueue(lane, letter)?;
            }
        }
        Ok(tx.set_polled(&name, began)?)
    });
    Ok(stored.await?)
}

fn is_catch_up(letter: &str) -> bool {
    matches!(serde_json::from_str(letter), Ok(Incoming::Changed { .. }))
}

/// When an entry of the config was first seen, on Gitea's clock.
pub(super) async fn watched_since(core: &Core, forge: &Forge, name: &str) -> Fallible<DateTime<Utc>> {
    let watches = core.read(|tx| Ok(tx.watches()?)).await?;
    let since = watches.iter().find(|watch| watch.name == name).map_or_else(now, |watch| watch.since);
    Ok(on_forge_clock(since, skew(forge).await?))
}

/// How far Gitea's clock is ahead of ours.
async fn skew(forge: &Forge) -> Fallible<TimeDelta> {
    let asked = Utc::now();
    let theirs = forge.gitea().now().await?;
    let answered = Utc::now();
    Ok(if theirs < asked - SKEW_TOLERANCE {
        theirs - asked
    } else if theirs > answered + SKEW_TOLERANCE {
        theirs - answered
    } else {
        TimeDelta::zero()
    })
}
