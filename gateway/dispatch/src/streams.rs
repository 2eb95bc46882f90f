//! Lets any number of readers follow a task's log.
//!
//! Invariant: the ledger is the stream. The channel only saves a reader that keeps up from reading it, so a
//! slow reader costs no memory and holds up no turn.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use futures::{StreamExt, stream::BoxStream};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{
    Event, Status, Update,
    core::{Core, lock},
};

/// How many events a reader may be behind before it falls back to the ledger, and how many it then reads at once.
const WINDOW: u32 = 32;
/// A stream outlasts a database that is away.
const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

/// A task's events, in order and each once.
pub type Updates = BoxStream<'static, Arc<Update>>;

/// `None` on a channel says to look in the ledger.
#[derive(Default)]
pub(crate) struct Streams(Mutex<HashMap<String, broadcast::Sender<Option<Arc<Update>>>>>);

impl Streams {
    pub(crate) fn publish(&self, task: &str, update: Arc<Update>) {
        if let Some(channel) = lock(&self.0).get(task) {
            let _ = channel.send(Some(update));
        }
    }

    /// Another node has added to this task's log.
    pub(crate) fn look(&self, task: &str) {
        if let Some(channel) = lock(&self.0).get(task) {
            let _ = channel.send(None);
        }
    }

    pub(crate) fn look_all(&self) {
        lock(&self.0).values().for_each(|channel| drop(channel.send(None)));
    }
}

/// The events after the one numbered `after`, to the one that settles the task.
pub(crate) fn follow(core: &Arc<Core>, task: &str, after: u64) -> Updates {
    let live = lock(&core.streams.0)
        .entry(task.into())
        .or_insert_with(|| broadcast::Sender::new(WINDOW as usize))
        .subscribe();
    let reader = Reader {
        core: Arc::clone(core),
        task: task.into(),
        live,
        seen: after,
        behind: true,
        backlog: VecDeque::new(),
    };
    let step = async |reader: Option<Reader>| {
        let mut reader = reader?;
        let update = reader.next().await?;
        let settles = matches!(&update.event, Event::Status(status) if status.state.is_settled());
        Some((update, (!settles).then_some(reader)))
    };
    futures::stream::unfold(Some(reader), step).boxed()
}

/// Waits for a status after event `after` that `wanted` accepts. False if the gateway stops first.
pub(crate) async fn until(
    core: &Arc<Core>,
    task: &str,
    after: u64,
    wanted: impl Fn(&Status) -> bool,
) -> bool {
    let mut updates = follow(core, task, after);
    while let Some(update) = updates.next().await {
        if matches!(&update.event, Event::Status(status) if wanted(status)) {
            return true;
        }
    }
    false
}

/// Returns when a task has settled, or the gateway stops.
pub(crate) async fn settled(core: &Arc<Core>, task: &str) {
    follow(core, task, 0).count().await;
}

struct Reader {
    core: Arc<Core>,
    task: String,
    live: broadcast::Receiver<Option<Arc<Update>>>,
    seen: u64,
    behind: bool,
    backlog: VecDeque<Update>,
}

impl Reader {
    async fn next(&mut self) -> Option<Arc<Update>> {
        loop {
            if let Some(update) = self.backlog.pop_front() {
                self.seen = update.seq;
                return Some(Arc::new(update));
            }
            if self.behind {
                let (task, seen) = (self.task.clone(), self.seen);
                self.backlog = match self.core.read(move |tx| Ok(tx.events(&task, seen, WINDOW)?)).await {
                    Ok(events) => events.into(),
                    Err(crate::Error::Ledger(hopgate_ledger::Error::Database(_))) => {
                        self.core.stopped.run_until_cancelled(tokio::time::sleep(RETRY_PAUSE)).await?;
                        continue;
                    }
                    Err(_) => return None,
                };
                self.behind = self.backlog.len() == WINDOW as usize;
                continue;
            }
            let received = tokio::select! {
                biased;
                received = self.live.recv() => received,
                () = self.core.stopped.cancelled() => return None,
            };
            match received {
                Ok(Some(update)) if update.seq == self.seen + 1 => {
                    self.seen = update.seq;
                    return Some(update);
                }
                Ok(Some(update)) => self.behind = update.seq > self.seen,
                Ok(None) | Err(RecvError::Lagged(_)) => self.behind = true,
                Err(RecvError::Closed) => return None,
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut channels = lock(&self.core.streams.0);
        // The receiver goes under the lock, so that of two readers that leave at once the second sees none.
        self.live = broadcast::channel(1).1;
        if channels.get(&self.task).is_some_and(|channel| channel.receiver_count() == 0) {
            channels.remove(&self.task);
        }
    }
}
