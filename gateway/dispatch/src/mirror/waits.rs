//! Keeps what a status comment says of its task's wait true.
//!
//! No event tells that a queued task waits for something else now. So a task remembers what its comment says, and
//! the comment is edited when that differs: once for each change, and never for a queue that only moves.

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::Marker;
use hopgate_ledger::{Task, Tx};
use hopgate_tasks::{Result, Rules, Wait, lifecycle, rows::load_task};
use tokio::time::{Instant, sleep};

use super::outgoing::{Outgoing, STATUS_MARKER, is_quiet, lane};
use crate::{runtime::Scheduler, store::Store};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// The pause after a look is this many times as long as the look, so that a long queue costs little.
const REST: u32 = 20;
/// The writes of these tasks' threads wait for each commit, and on SQLite all do.
const MOST_PER_COMMIT: usize = 100;

/// The name of a task's wait, unless it waits for a person: that changes only with its state.
pub(super) fn name_of(task: &Task, wait: Option<Wait>) -> Option<String> {
    wait.filter(|_| !task.state.is_waiting()).map(|wait| <&str>::from(wait).to_owned())
}

pub(super) fn current(rules: &Rules, tx: &Tx, task: &Task) -> Result<Option<String>> {
    Ok(name_of(task, lifecycle::waits_for(rules, tx, task)?))
}

/// Has a comment that says `shown` edited if that is no longer so, and remembers what it is to say.
pub(super) fn correct(rules: &Rules, tx: &mut Tx, mut task: Task, shown: Option<&str>) -> Result<()> {
    let now = current(rules, tx, &task)?;
    if now.as_deref() != shown {
        tx.enqueue_once(&lane(task.shown_in()), &Outgoing::Status { task: task.id.clone() })?;
    }
    if task.next.shown_wait != now && !task.state.is_settled() {
        task.next.shown_wait = now;
        tx.update_task(&task)?;
    }
    Ok(())
}

/// Looks at the open tasks after the queue has moved, until the gateway begins to stop.
pub(crate) async fn keep_waits_true(store: Store, scheduler: Arc<Scheduler>) {
    let mut interval = SHORTEST_INTERVAL;
    loop {
        sleep(interval).await;
        if store.shutdown().draining.is_cancelled() {
            return;
        }
        let (moved, began) = (scheduler.moved.notified(), Instant::now());
        let stale = stale(&store).await;
        interval = SHORTEST_INTERVAL.max(began.elapsed() * REST).min(Duration::from_mins(1));
        match async { correct_all(&store, &stale?).await }.await {
            Ok(()) => moved.await,
            Err(error) => tracing::debug!(%error, "cannot bring the comments of waiting tasks up to date"),
        }
    }
}

async fn stale(store: &Store) -> Result<Vec<String>> {
    let config = store.config();
    if !config.rules.has_forge() {
        return Ok(Vec::new());
    }
    let read = store.read(move |tx| {
        let mut stale = Vec::new();
        for task in tx.open_tasks()?.into_iter().filter(|task| !is_quiet(task)) {
            // A comment that is not written yet will be right when it is.
            if current(&config.rules, tx, &task)? != task.next.shown_wait
                && tx.forge_post(task.shown_in(), Marker::new(STATUS_MARKER, &task.id).key())?.is_some()
            {
                stale.push(task.id);
            }
        }
        Ok(stale)
    });
    read.await
}

async fn correct_all(store: &Store, stale: &[String]) -> Result<()> {
    for ids in stale.chunks(MOST_PER_COMMIT).map(<[String]>::to_vec) {
        let corrected = store.write(move |rules, tx| {
            ids.iter().try_for_each(|id| {
                let task = load_task(tx, id)?;
                let shown = task.next.shown_wait.clone();
                correct(rules, tx, task, shown.as_deref())
            })
        });
        corrected.await?;
    }
    Ok(())
}
