//! Lets any number of readers follow a task's log.
//!
//! Invariant: the ledger is the stream. The channel only saves a reader that keeps up from reading it, so a
//! slow reader costs no memory and holds up no turn.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, Weak},
};

use futures::{StreamExt, stream::BoxStream};
use hopgate_ledger::Tx;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{
    Event, Snapshot, State, Status, Task, Update,
    core::{Core, load_task, lock},
    error::Result,
};

/// How many events a reader may be behind before it falls back to the ledger, and how many it then reads at once.
const WINDOW: u32 = 32;
/// A stream outlasts a database that is away.
const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

/// A task's events, in order and each once.
pub type Updates = BoxStream<'static, Arc<Update>>;

#[derive(Default)]
pub(crate) struct Streams(Mutex<HashMap<String, Channel>>);

struct Channel {
    /// `None` says to look in the ledger.
    events: broadcast::Sender<Option<Arc<Update>>>,
    /// Set while a caller waits for the task's last snapshot.
    ending: Weak<Mutex<Option<Snapshot>>>,
}

impl Streams {
    pub(crate) fn publish(&self, task: &str, update: Arc<Update>) {
        if let Some(channel) = lock(&self.0).get(task) {
            let _ = channel.events.send(Some(update));
        }
    }

    /// Another node has added to this task's log.
    pub(crate) fn look(&self, task: &str) {
        if let Some(channel) = lock(&self.0).get(task) {
            let _ = channel.events.send(None);
        }
    }

    pub(crate) fn look_all(&self) {
        lock(&self.0).values().for_each(|channel| drop(channel.events.send(None)));
    }

    /// Saves a caller that waits for this task from reading it again. The transaction may yet fail, so
    /// [`snapshot_at`] takes this only together with the committed event.
    pub(crate) fn offer_ending(&self, tx: &Tx, task: &Task) -> Result<()> {
        let wanted = lock(&self.0).get(&task.id).and_then(|channel| channel.ending.upgrade());
        if let Some(ending) = wanted {
            *lock(&ending) = Some(Snapshot::whole(tx, task.clone())?);
        }
        Ok(())
    }
}

/// A reader that joined inside the transaction of its snapshot, and so has nothing to catch up on.
#[derive(Clone, Default)]
pub(crate) struct HeadStart(Option<Arc<Mutex<Option<Reader>>>>);

impl HeadStart {
    pub(crate) fn new(core: &Arc<Core>, snapshot: &Snapshot) -> Self {
        let mut reader = Reader::new(core, &snapshot.task.id, snapshot.seq);
        reader.behind = false;
        Self(Some(Arc::new(Mutex::new(Some(reader)))))
    }
}

impl std::fmt::Debug for HeadStart {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("..")
    }
}

/// The events after a snapshot, to the one that settles the task.
pub(crate) fn follow_from(core: &Arc<Core>, snapshot: &Snapshot) -> Updates {
    let joined = snapshot.head_start.0.as_ref().and_then(|reader| lock(reader).take());
    updates(joined.unwrap_or_else(|| Reader::new(core, &snapshot.task.id, snapshot.seq)))
}

/// The task once its state is one that `wanted` accepts. `None` if the gateway stops first.
pub(crate) async fn snapshot_at(
    core: &Arc<Core>,
    snapshot: Snapshot,
    wanted: fn(State) -> bool,
) -> Result<Option<Snapshot>> {
    let (mut updates, ending) = (follow_from(core, &snapshot), Arc::default());
    let id = snapshot.task.id;
    if let Some(channel) = lock(&core.streams.0).get_mut(&id) {
        channel.ending = Arc::downgrade(&ending);
    }
    while let Some(update) = updates.next().await {
        if let Event::Status(status) = &update.event
            && wanted(status.state)
        {
            let offered = lock(&ending).take().filter(|last| {
                (last.seq, last.task.updated_at) == (update.seq, update.at)
                    && Status::from(&last.task) == *status
            });
            return match offered {
                None => core.read(move |tx| Snapshot::whole(tx, load_task(tx, &id)?)).await.map(Some),
                offered => Ok(offered),
            };
        }
    }
    Ok(None)
}

/// The events after the one numbered `after`, to the one that settles the task.
pub(crate) fn follow(core: &Arc<Core>, task: &str, after: u64) -> Updates {
    updates(Reader::new(core, task, after))
}

fn updates(reader: Reader) -> Updates {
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
    fn new(core: &Arc<Core>, task: &str, seen: u64) -> Self {
        let channel = || Channel { events: broadcast::Sender::new(WINDOW as usize), ending: Weak::new() };
        let live = lock(&core.streams.0).entry(task.into()).or_insert_with(channel).events.subscribe();
        Self { core: Arc::clone(core), task: task.into(), live, seen, behind: true, backlog: VecDeque::new() }
    }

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
        if channels.get(&self.task).is_some_and(|channel| channel.events.receiver_count() == 0) {
            channels.remove(&self.task);
        }
    }
}
