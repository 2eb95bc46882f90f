//! Lets any number of readers follow a task's log.
//!
//! Invariant: the ledger is the stream. The channel only saves a reader that keeps up from reading it, so a
//! slow reader costs no memory and holds up no turn.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use futures::{StreamExt, future::OptionFuture, stream::BoxStream};
use hopgate_ledger::{Event, Ledger, Status, Update, WriteKind};
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::{Instant, sleep_until},
};

use crate::{shutdown::Shutdown, sync::lock};

/// How many events a reader may be behind before it falls back to the ledger, and how many it then reads at once.
const WINDOW: u32 = 32;
/// How many bytes of events a reader takes from the ledger at once, unless one alone is larger.
const WINDOW_SIZE: u64 = 256 << 10;
/// The channel keeps an event until the slowest reader has it, so a larger one is left to be read from the ledger.
const LARGEST_LIVE: usize = 32 << 10;
/// A stream outlasts a database that is away.
const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

const FOLLOW_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

/// A task's events, in order and each once.
pub type Updates = BoxStream<'static, Arc<Update>>;

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Streams(Arc<Shared>);

struct Shared {
    ledger: Ledger,
    shutdown: Arc<Shutdown>,
    /// One for each task that has a reader. `None` tells the readers to read the ledger.
    channels: Mutex<HashMap<String, broadcast::Sender<Option<Arc<Update>>>>>,
}

impl Streams {
    pub(crate) fn new(ledger: Ledger, shutdown: Arc<Shutdown>) -> Self {
        Self(Arc::new(Shared { ledger, shutdown, channels: Mutex::default() }))
    }

    pub(crate) fn publish(&self, task: &str, update: Arc<Update>) {
        if let Some(channel) = lock(&self.0.channels).get(task) {
            let _ = channel.send((size(&update.event) <= LARGEST_LIVE).then_some(update));
        }
    }

    /// Has a task's readers read the ledger, to which another node has added. False if it has none.
    pub(crate) fn refresh(&self, task: &str) -> bool {
        lock(&self.0.channels).get(task).map(|channel| channel.send(None)).is_some()
    }

    /// Has the other nodes tell no more of a task whose readers have gone.
    pub(crate) async fn unfollow(self, task: String) {
        let (ledger, kind) = (self.0.ledger.clone(), WriteKind::Log(task.clone()));
        let unfollowed = ledger.write_concurrently(kind, move |tx| {
            tx.unfollow(&task)?;
            let has_new_reader = lock(&self.0.channels).contains_key(&task);
            if has_new_reader { tx.follow(&task) } else { Ok(()) }
        });
        // After a failure the next event brings another try.
        let _ = unfollowed.await;
    }

    pub(crate) fn refresh_all(&self) {
        lock(&self.0.channels).values().for_each(|channel| drop(channel.send(None)));
    }

    /// Call it inside the transaction in which `last` is the task's last event.
    pub(crate) fn head_start(&self, task: &str, last: u64) -> HeadStart {
        HeadStart(Some(Arc::new(Mutex::new(Some(Reader::new(self, task, last, false))))))
    }

    /// The events after the one numbered `after`, to the one that settles the task.
    pub(crate) fn follow(&self, task: &str, after: u64) -> Updates {
        updates(Reader::new(self, task, after, true))
    }

    /// Waits for a status after event `after` that `wanted` accepts. False if the gateway stops first.
    pub(crate) async fn until(&self, task: &str, after: u64, wanted: impl Fn(&Status) -> bool) -> bool {
        let mut updates = self.follow(task, after);
        while let Some(update) = updates.next().await {
            if matches!(&update.event, Event::Status(status) if wanted(status)) {
                return true;
            }
        }
        false
    }

    /// Returns when a task has settled, or the gateway stops.
    pub(crate) async fn settled(&self, task: &str) {
        self.follow(task, 0).count().await;
    }
}

/// The bytes of an event that a caller or an agent can make large.
fn size(event: &Event) -> usize {
    match event {
        Event::Text(text) | Event::Note(text) | Event::Refused(text) => text.len(),
        Event::Artifact(file) => file.content.len(),
        Event::Asked(asked) => {
            asked.text.len() + asked.files.iter().map(|file| file.content.len()).sum::<usize>()
        }
        Event::Status(_) | Event::Tool(_) | _ => 0,
    }
}

/// A reader that joined inside the transaction of its snapshot, and so has nothing to catch up on.
#[derive(Clone, Default)]
pub(crate) struct HeadStart(Option<Arc<Mutex<Option<Reader>>>>);

impl HeadStart {
    /// Says that this node runs the task. Most such tasks end before another node has anything to add.
    pub(crate) fn runs_here(&self) {
        if let Some(reader) = &self.0
            && let Some(Reader { follow_at: Some(at), .. }) = &mut *lock(reader)
        {
            *at += FOLLOW_DELAY;
        }
    }

    /// The reader's events, for the first who asks.
    pub(crate) fn take(&self) -> Option<Updates> {
        self.0.as_ref().and_then(|reader| lock(reader).take()).map(updates)
    }
}

impl std::fmt::Debug for HeadStart {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("..")
    }
}

fn updates(reader: Reader) -> Updates {
    let step = async |reader: Option<Box<Reader>>| {
        let mut reader = reader?;
        let update = reader.next().await?;
        let settles = matches!(&update.event, Event::Status(status) if status.state.is_settled());
        Some((update, (!settles).then_some(reader)))
    };
    futures::stream::unfold(Some(Box::new(reader)), step).boxed()
}

struct Reader {
    streams: Arc<Shared>,
    task: String,
    live: broadcast::Receiver<Option<Arc<Update>>>,
    seen: u64,
    behind: bool,
    backlog: VecDeque<Update>,
    /// On a shared ledger, when to ask the other nodes for the task's events, until that is done.
    follow_at: Option<Instant>,
}

impl Reader {
    fn new(Streams(streams): &Streams, task: &str, seen: u64, behind: bool) -> Self {
        let channel = || broadcast::Sender::new(WINDOW as usize);
        let live = lock(&streams.channels).entry(task.into()).or_insert_with(channel).subscribe();
        Self {
            streams: Arc::clone(streams),
            task: task.into(),
            live,
            seen,
            behind,
            backlog: VecDeque::new(),
            follow_at: streams.ledger.is_shared().then(Instant::now),
        }
    }

    /// While that fails, as it does without a lease, the reader looks at the ledger from time to time.
    async fn follow(&mut self) {
        let (kind, task) = (WriteKind::Log(self.task.clone()), self.task.clone());
        let followed = self.streams.ledger.write_concurrently(kind, move |tx| tx.follow(&task)).await;
        (self.follow_at, self.behind) = (followed.err().map(|_| Instant::now() + RETRY_PAUSE), true);
    }

    async fn next(&mut self) -> Option<Arc<Update>> {
        loop {
            if let Some(update) = self.backlog.pop_front() {
                self.seen = update.seq;
                return Some(Arc::new(update));
            }
            if self.behind {
                let (task, seen) = (self.task.clone(), self.seen);
                let read =
                    self.streams.ledger.read(move |tx| tx.events_within(&task, seen, WINDOW, WINDOW_SIZE));
                (self.backlog, self.behind) = match Box::pin(read).await {
                    Ok((events, more)) => (events.into(), more),
                    Err(hopgate_ledger::Error::Database(_)) => {
                        self.streams
                            .shutdown
                            .stopped
                            .run_until_cancelled(tokio::time::sleep(RETRY_PAUSE))
                            .await?;
                        continue;
                    }
                    Err(_) => return None,
                };
                continue;
            }
            let is_due = OptionFuture::from(self.follow_at.map(|at| Box::pin(sleep_until(at))));
            let received = tokio::select! {
                biased;
                received = self.live.recv() => received,
                () = self.streams.shutdown.stopped.cancelled() => return None,
                Some(()) = is_due => {
                    Box::pin(self.follow()).await;
                    continue;
                }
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
        let mut channels = lock(&self.streams.channels);
        // The receiver goes under the lock, so that of two readers that leave at once the second sees none.
        self.live = broadcast::channel(1).1;
        if channels.get(&self.task).is_some_and(|channel| channel.receiver_count() == 0) {
            channels.remove(&self.task);
        }
    }
}
