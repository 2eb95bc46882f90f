//! Finds the issues on which something happened, whether or not a webhook said so.
//!
//! Invariant: a repository's mark moves only in the transaction that stores an entry for each such issue.

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta};
use futures::future::join_all;
use hopgate_forge_mirror::{ForgeName, model::User};
use hopgate_ledger::{forge::Watch, now};
use hopgate_tasks::Result;

use super::{
    claim::claim,
    clock::on_forge_clock,
    entry::{Incoming, lane},
    old_entries, pull_status,
};
use crate::{
    forge::{Fallible, Forges},
    mirror::{
        service::Mirror,
        triggers::{Look, looks_at},
    },
    store::Store,
};

/// Notes from when each newly configured repository counts, and forgets those that are gone.
pub(crate) async fn watch(store: &Store, forges: &Forges) -> Result<()> {
    let mut names = Vec::new();
    for forge in forges.iter() {
        names.extend(forge.settings().watched().map(|watch| forge.name().qualify(watch)));
    }
    // A forge may keep only whole seconds. Starting on one puts all that came before us on one side, and the rest on the other.
    let since = (now() / 1000 + 1) * 1000;
    if store.write(move |_, tx| Ok(tx.watch_only(&names, since)?)).await? {
        tokio::time::sleep(Duration::from_millis(u64::try_from(since - now()).unwrap_or(0))).await;
    }
    Ok(())
}

/// Polls each configured forge by itself, at its interval and after each reload.
pub(crate) async fn keep_polling(store: Store) {
    let mut reloads = store.reloads();
    loop {
        let (mut polling, mut sweeping) = (Vec::new(), Vec::new());
        for forge in store.config().forges.iter() {
            sweeping.push(pull_status::keep_sweeping(Mirror::new(&store, forge)));
        }
        for forge in store.config().forges.iter().filter(|forge| !forge.poll_interval().is_zero()) {
            polling.push(keep_polling_one(Mirror::new(&store, forge)));
        }
        // It cannot fail, as `store` holds the sender. A poll that is cut short has moved no mark.
        tokio::select! {
            _ = reloads.changed() => {}
            _ = futures::future::join3(join_all(polling), join_all(sweeping), std::future::pending::<()>()) => {}
        }
    }
}

async fn keep_polling_one(mirror: Mirror) {
    let (forge, mut last_problems) = (mirror.forge.settings(), Vec::new());
    loop {
        let problems = poll_all(&mirror).await.unwrap_or_else(|fault| vec![fault.explain(forge)]);
        for problem in problems.iter().filter(|new| !last_problems.contains(*new)) {
            tracing::warn!(table = forge.name.table(), "the forge cannot be polled: {problem}");
        }
        last_problems = problems;
        tokio::time::sleep(forge.poll_interval).await;
    }
}

/// Returns what went wrong with single repositories, none of which holds up another.
async fn poll_all(mirror: &Mirror) -> Fallible<Vec<String>> {
    // With the roster cached, a mention gets through even if the forge's API is out of reach by then.
    mirror.forge.roster().await?;
    let skew = mirror.forge.client().clock_skew().await?;
    let mut problems = Vec::new();
    for watch in mirror.store.read(|tx| Ok(tx.watches()?)).await? {
        let (forge, entry) = ForgeName::split(&watch.name);
        if forge == *mirror.forge.name()
            && let Err(fault) = poll(mirror, &watch, entry, skew).await
        {
            problems.push(format!("{}: {}", watch.name, fault.explain(mirror.forge.settings())));
        }
    }
    Ok(problems)
}

/// `entry` is the watch's name in its forge's table.
async fn poll(mirror: &Mirror, watch: &Watch, entry: &str, skew: TimeDelta) -> Fallible<()> {
    let (client, began) = (mirror.forge.client(), now());
    let overlap = client.capabilities().listing_lag.num_milliseconds();
    // The forge's times are rounded down, so a fraction of a second here would hide what followed in that second.
    let since = on_forge_clock(watch.since.max(watch.polled - overlap), skew).trunc_subsecs(0);
    let roster = mirror.forge.roster().await?;
    let may_summon = |user: &User, text: &str| roster.speaker(user, text).name().is_some();
    let (mut entries, mut looks) = (Vec::new(), Vec::new());
    for (name, repo) in mirror.forge.covered_by(entry).await? {
        let name = mirror.ledger_name(repo.id, entry, name).await?;
        // Also a quiet repository gets its id recorded, so that a successor is told from it.
        claim(mirror, &name, repo.id).await?;
        // Neither a check nor a push to its base moves a pull request's time.
        if repo.has_pulls && !looks_at(&mirror.store.config().rules, &name).is_empty() {
            looks.push(Look::Repo(name.clone()));
        }
        let changed = client.changed_since(&name, since, &may_summon).await?;
        entries.extend(
            changed
                .into_iter()
                .map(|item| (lane(&mirror.forge, repo.id, &item), Incoming::CatchUp { item, since })),
        );
    }
    let name = watch.name.clone();
    let stored = mirror.store.write(move |_, tx| {
        for (lane, entry) in &entries {
            // A catch-up that has not been begun looks further back than this one would.
            if !tx.waiting_outbox_bodies(lane)?.iter().skip(1).any(|body| is_catch_up(body)) {
                tx.enqueue(lane, entry)?;
            }
        }
        looks.iter().try_for_each(|look| look.store(tx))?;
        Ok(tx.set_polled(&name, began)?)
    });
    Ok(stored.await?)
}

fn is_catch_up(body: &str) -> bool {
    matches!(old_entries::read(body), Ok(Incoming::CatchUp { .. }))
}
