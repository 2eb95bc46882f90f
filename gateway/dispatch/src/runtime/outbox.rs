//! Delivers the outbox: each lane in order, and apart from the others.
//!
//! A letter is removed only after it has arrived, so whoever delivers it must tolerate a repeat.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::{Notify, Semaphore};

use crate::{
    Error, OutboxEntry,
    changes::publish,
    core::{Core, lock},
    error::Result,
    forge, push, text,
};

const MOST_AT_ONCE: usize = 64;
const MOST_GIT_PUSHES: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LEDGER_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Why a letter did not arrive.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Undelivered {
    /// It may work later.
    #[error("{0}")]
    Later(String),
    /// It may work after this long.
    #[error("{0}")]
    After(String, Duration),
    /// Trying again is no use until someone mends the cause.
    #[error("{0}")]
    Never(String),
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        match error {
            Error::Ledger(_) | Error::Unavailable(_) => Self::Later(error.to_string()),
            _ => Self::Never(error.to_string()),
        }
    }
}

pub(crate) struct Couriers {
    /// The lanes that have a courier, and whether a letter came since it last looked.
    lanes: Mutex<HashMap<String, bool>>,
    /// The forge has its own, so that slow receivers of push notifications cannot hold up the mirror.
    push_slots: Semaphore,
    git_slots: Semaphore,
    moved: Notify,
}

impl Default for Couriers {
    fn default() -> Self {
        Self {
            lanes: Mutex::default(),
            push_slots: Semaphore::new(MOST_AT_ONCE),
            git_slots: Semaphore::new(MOST_GIT_PUSHES),
            moved: Notify::new(),
        }
    }
}

impl Couriers {
    /// Their term has ended, and they with it.
    pub(crate) fn forget(&self) {
        lock(&self.lanes).clear();
    }
}

pub(crate) fn wake(core: &Arc<Core>, lane: String) {
    let term = core.node.term();
    if !term.ended.is_cancelled() && lock(&core.couriers.lanes).insert(lane.clone(), true).is_none() {
        core.spawn(term.within(serve(Arc::clone(core), lane)));
    }
}

/// Returns when every letter has arrived or waits behind one that has failed.
pub(crate) async fn drain(core: &Core) {
    until_tried(core, None).await;
}

/// Like [`drain`] for one lane, but gives up after a while.
pub(crate) async fn tried(core: &Core, lane: &str) {
    let _ = tokio::time::timeout(LONGEST_PAUSE, until_tried(core, Some(lane))).await;
}

async fn until_tried(core: &Core, lane: Option<&str>) {
    loop {
        let (moved, lane) = (core.couriers.moved.notified(), lane.map(str::to_owned));
        let untried = move |tx: &hopgate_ledger::Tx| {
            let lanes = lane.map_or_else(|| tx.busy_lanes(), |lane| Ok(vec![lane]))?;
            let firsts = lanes.iter().map(|lane| tx.next_outbox_entry(lane)).collect::<Result<Vec<_>, _>>()?;
            Ok(firsts.iter().flatten().any(|letter| letter.attempts == 0))
        };
        if !core.read(untried).await.unwrap_or(false) {
            return;
        }
        // Another node may be the one that delivers.
        let _ = tokio::time::timeout(FIRST_PAUSE, moved).await;
    }
}

async fn serve(core: Arc<Core>, lane: String) {
    loop {
        lock(&core.couriers.lanes).insert(lane.clone(), false);
        let step = deliver_next(&core, &lane).await;
        core.couriers.moved.notify_waiters();
        match step {
            Ok(Some(pause)) if pause.is_zero() => {}
            Ok(Some(pause)) => tokio::time::sleep(pause).await,
            Ok(None) => {
                let mut lanes = lock(&core.couriers.lanes);
                if lanes.get(&lane) != Some(&true) {
                    lanes.remove(&lane);
                    return;
                }
            }
            Err(error) => {
                tracing::error!(%error, lane, "cannot read or update the outbox");
                tokio::time::sleep(LEDGER_PAUSE).await;
            }
        }
    }
}

/// Returns how long to pause before the next try, or `None` if the lane is empty or another node's.
async fn deliver_next(core: &Arc<Core>, lane: &str) -> Result<Option<Duration>> {
    let Some(letter) = take_next(core, lane.to_owned()).await? else { return Ok(None) };
    let id = letter.id;
    let Err(failure) = deliver(core, &letter).await else {
        core.write(move |_, tx| Ok(tx.delivered(id)?)).await?;
        return Ok(Some(Duration::ZERO));
    };
    let error = text::line(&core.masker.mask(&failure.to_string()), 500);
    let backoff = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(letter.attempts)).min(LONGEST_PAUSE);
    let pause = match failure {
        Undelivered::Later(_) => backoff,
        Undelivered::After(_, asked) => asked.clamp(backoff, Duration::from_hours(1)),
        Undelivered::Never(_) => Duration::ZERO,
    };
    tracing::warn!(lane, error, given_up = pause.is_zero(), "a delivery failed");
    core.write(move |_, tx| Ok(tx.delivery_failed(id, &error, pause.is_zero())?)).await?;
    Ok(Some(pause))
}

/// On a shared ledger one node holds a lane until it is empty, so a letter that another node adds is not missed.
async fn take_next(core: &Arc<Core>, lane: String) -> Result<Option<OutboxEntry>> {
    if !core.node.is_shared() {
        return core.read(move |tx| Ok(tx.next_outbox_entry(&lane)?)).await;
    }
    let taken = core.write(move |_, tx| match tx.next_outbox_entry(&lane)? {
        Some(letter) => Ok(tx.hold(&lane)?.then_some(letter)),
        None => Ok(tx.release(&lane).map(|()| None)?),
    });
    taken.await
}

async fn deliver(core: &Arc<Core>, letter: &OutboxEntry) -> Result<(), Undelivered> {
    if letter.lane.starts_with(push::LANE) {
        let _slot = core.couriers.push_slots.acquire().await;
        push::deliver(core, letter).await
    } else if letter.lane.starts_with(publish::LANE) {
        let _slot = core.couriers.git_slots.acquire().await;
        publish::deliver(core, letter).await
    } else {
        forge::deliver(core, letter).await
    }
}
