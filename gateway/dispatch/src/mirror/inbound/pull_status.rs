//! Keeps track of whether the pull requests that the gateway opened are merged or closed.
//!
//! Invariant: a webhook or a poll only prompts a question to the forge, and the answer is what is stored. So one that is
//! late or replayed changes nothing. The question has a lane of its own, where it holds up no mention.

use std::time::Duration;

use hopgate_forge_mirror::{
    ForgeError,
    model::{Issue, IssueState},
};
use hopgate_ledger::{ItemRef, PullStatus, Tx};
use hopgate_tasks::{Result, rows::load_thread};

use super::entry::{Incoming, LANE};
use crate::{
    forge::{Fallible, Fault},
    mirror::service::Mirror,
};

/// How often the forge is asked about those that are open, in case neither a webhook nor a poll tells of them.
const SWEEP_INTERVAL: Duration = Duration::from_hours(6);
/// Between two pull requests of a sweep, which must leave the forge's rate limit to other work.
const SWEEP_PAUSE: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_mins(1);

/// For an issue or a pull request as a webhook or a poll has shown it.
pub(super) async fn seen(mirror: &Mirror, issue: &Issue) -> Result<()> {
    if issue.is_pull() { prompt(mirror, &issue.item, issue.state == IssueState::Open).await } else { Ok(()) }
}

/// For a pull request that was reopened, edited or pushed to.
pub(crate) async fn pull_changed(mirror: &Mirror, pull: &ItemRef) -> Result<()> {
    prompt(mirror, pull, true).await
}

async fn prompt(mirror: &Mirror, pull: &ItemRef, seems_open: bool) -> Result<()> {
    let pull = pull.clone();
    let due = mirror.store.read(move |tx: &Tx| {
        let Some(thread) = tx.thread_by_item(&pull)?.map(|thread| thread.id) else { return Ok(None) };
        let lane = format!("{LANE}{}", pull.repo.forge().qualify(format_args!("status-{thread}")));
        let is_due = match tx.pull_status(&thread)? {
            None | Some(PullStatus::Merged) => false,
            // A question that is under way may have been answered before a reopening.
            Some(PullStatus::Open) if seems_open => !tx.waiting_outbox_bodies(&lane)?.is_empty(),
            // A closed one may have been reopened and merged since.
            Some(_) => true,
        };
        Ok(is_due.then_some((lane, Incoming::PullStatus { pull, thread })))
    });
    let Some((lane, entry)) = due.await? else { return Ok(()) };
    mirror.store.write(move |_, tx| Ok(tx.enqueue_once(&lane, &entry)?)).await
}

/// Asks the forge about the pull request whose own thread this is, and stores the answer.
pub(super) async fn update(mirror: &Mirror, thread: &str) -> Fallible<()> {
    loop {
        let id = thread.to_owned();
        let (own, before) =
            mirror.store.read(move |tx| Ok((load_thread(tx, &id)?, tx.pull_status(&id)?))).await?;
        let Some(number) = own.issue else { return Ok(()) };
        let status = match mirror.pull_in(&own, number).await? {
            Some(pull) if pull.is_merged() => PullStatus::Merged,
            Some(pull) if pull.is_open() => PullStatus::Open,
            Some(_) => PullStatus::Closed,
            None => return Ok(()),
        };
        if before == Some(status) {
            return Ok(());
        }
        let stored = mirror.store.write(move |_, tx| {
            // Otherwise a sweep and the lane have both asked, and nobody knows which answer is the newer.
            let is_unchanged = tx.pull_status(&own.id)? == before;
            if is_unchanged {
                tx.set_pull_status(&own.id, status)?;
            }
            Ok(is_unchanged)
        });
        if stored.await? {
            return Ok(());
        }
    }
}

/// Asks about those of unknown status at once, as after an upgrade, and about the open ones now and then.
pub(super) async fn keep_sweeping(mirror: Mirror) {
    loop {
        sweep(&mirror, PullStatus::Unknown).await;
        tokio::time::sleep(SWEEP_INTERVAL).await;
        sweep(&mirror, PullStatus::Open).await;
    }
}

async fn sweep(mirror: &Mirror, status: PullStatus) {
    let mut after = String::new();
    loop {
        let (forge, last) = (mirror.forge.name().clone(), after.clone());
        let next = mirror.store.read_retrying(move |tx| Ok(tx.next_pull_with(status, &forge, &last)?));
        let Ok(Some(thread)) = next.await else { return };
        let pause = match update(mirror, &thread).await {
            Ok(()) | Err(Fault::Forge(ForgeError::NotFound)) => SWEEP_PAUSE,
            Err(fault) => {
                let problem = fault.explain(mirror.forge.settings());
                tracing::warn!(thread, "a pull request's state cannot be read: {problem}");
                RETRY_PAUSE
            }
        };
        tokio::time::sleep(pause).await;
        after = thread;
    }
}
