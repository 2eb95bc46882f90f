//! Opens the ledger and hands out transactions.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    thread::JoinHandle,
    time::Duration,
};

use tokio::sync::{Semaphore, mpsc::unbounded_channel, oneshot};

use crate::{
    attempt::Writers,
    backlog::{Backlog, Job, Work, WriteKind},
    bus,
    clock::Clock,
    error::{Error, Result},
    migrate::migrate,
    nodes::Taken,
    notice::Notices,
    sql::{Connection, Location, Server},
    tx::Tx,
    writer::{Lease, Writer},
};

pub(crate) const FILE: &str = "ledger.db";
const MOST_READERS: usize = 4;
/// On PostgreSQL, besides the one that writes logs.
const WRITERS: usize = 4;
/// How long PostgreSQL may take over a read, and over a migration.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
const MIGRATION_TIMEOUT: Duration = Duration::from_hours(1);

/// The open database. Clones share it.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    location: Location,
    lease: Lease,
    clock: Clock,
    backlog: Arc<Backlog>,
    writers: Mutex<Vec<JoinHandle<()>>>,
    idle_readers: Mutex<Vec<Connection>>,
    reading: Arc<Semaphore>,
    /// Held for each batch of the search index, so that two callers do not both read it.
    indexing: tokio::sync::Mutex<()>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.backlog.close();
    }
}

/// A write, and the caller that waits for it.
struct Call<T, E, F> {
    work: F,
    result: Option<Result<T, E>>,
    answer: oneshot::Sender<Result<T, E>>,
}

impl<T: Send, E: From<Error> + Send, F: FnMut(&mut Tx) -> Result<T, E> + Send> Work for Call<T, E, F> {
    fn run(&mut self, tx: &mut Tx) -> bool {
        // A panic must not leave an earlier run's result.
        self.result = None;
        let result = (self.work)(tx).and_then(|done| Ok(tx.finish().map(|()| done)?));
        self.result.insert(result).is_ok()
    }

    fn reply(self: Box<Self>, transaction: Result<()>) {
        let Self { work, result, answer } = *self;
        drop(work);
        let result =
            transaction.map_err(E::from).and_then(|()| result.unwrap_or_else(|| Err(Error::Closed.into())));
        drop(answer.send(result));
    }
}

fn once<T, E: From<Error>>(
    work: impl FnOnce(&mut Tx) -> Result<T, E>,
) -> impl FnMut(&mut Tx) -> Result<T, E> {
    let mut work = Some(work);
    move |tx| work.take().ok_or(Error::Closed)?(tx)
}

impl Ledger {
    /// Opens or creates the SQLite ledger in a data folder, which no other process can then open.
    pub fn open(folder: &Path) -> Result<(Self, Notices)> {
        let lock = lock_folder(folder)?;
        private_file(&folder.join(FILE)).map_err(|error| unusable(folder, &error))?;
        let location = Location::File(folder.join(FILE));
        let connection = location.connect(READ_TIMEOUT)?;
        migrate(&connection)?;
        Self::start(folder, lock, location, connection, READ_TIMEOUT)
    }

    /// Opens or creates a ledger on PostgreSQL, which several nodes share. The data folder is this node's alone.
    ///
    /// Writes fail until [`Ledger::join`]. `time_limit` is how long the server may take over one of them.
    pub async fn connect(folder: &Path, url: &str, time_limit: Duration) -> Result<(Self, Notices)> {
        let (lock, location) = (lock_folder(folder)?, Location::Server(Server::new(url)?));
        if folder.join(FILE).exists() {
            return Err(Error::Copy(format!(
                "{} is a ledger, and `database_url` names another; run `hopgate copy-ledger` to move it into an empty \
                 database, or move the file away",
                folder.join(FILE).display()
            )));
        }
        let target = location.clone();
        let migrated = tokio::task::spawn_blocking(move || {
            target.connect(READ_TIMEOUT)?.begin_read()?;
            migrate(&target.connect(MIGRATION_TIMEOUT)?)
        });
        migrated.await.map_err(|_| Error::Closed)??;
        let connection = location.connect(time_limit)?;
        Self::start(folder, lock, location, connection, time_limit)
    }

    fn start(
        folder: &Path,
        lock: File,
        location: Location,
        connection: Connection,
        time_limit: Duration,
    ) -> Result<(Self, Notices)> {
        let ((notify, notices), lock) = (unbounded_channel(), Arc::new(lock));
        type Role = fn(&Writer);
        let mut roles: Vec<(Connection, Role)> = Vec::new();
        let writers = if let Location::Server(server) = &location {
            let channel = format!("hopgate_{}", uuid::Uuid::new_v4().simple());
            tokio::spawn(bus::listen(server.clone(), channel.clone(), time_limit, notify.clone()));
            roles.push((connection, Writer::write_logs));
            for _ in 0..WRITERS {
                roles.push((location.connect(time_limit)?, Writer::write_singly));
            }
            Some(Arc::new(Writers { channel, ..Writers::default() }))
        } else {
            roles.push((connection, Writer::write_in_groups));
            None
        };
        let shared = Shared {
            location,
            lease: Lease::new(None),
            clock: Clock::default(),
            backlog: Arc::new(Backlog::new(writers)),
            writers: Mutex::default(),
            idle_readers: Mutex::default(),
            reading: Arc::new(Semaphore::new(MOST_READERS)),
            indexing: tokio::sync::Mutex::default(),
        };
        for (connection, role) in roles {
            let writer = Writer {
                connection,
                backlog: Arc::clone(&shared.backlog),
                notices: notify.clone(),
                lease: shared.lease.clone(),
                clock: shared.clock.clone(),
                recent: Default::default(),
            };
            let lock = Arc::clone(&lock);
            let write = move || {
                role(&writer);
                drop((writer, lock));
            };
            let thread = std::thread::Builder::new().name("ledger".into()).spawn(write);
            let thread = thread.map_err(|error| unusable(folder, &error))?;
            shared.writers.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
        }
        Ok((Self(Arc::new(shared)), notices))
    }

    /// Whether other nodes may use this ledger too.
    pub fn is_shared(&self) -> bool {
        matches!(self.0.location, Location::Server(_))
    }

    /// The time by the database's clock, as of this node's last write. Compare stored times with this.
    pub fn now(&self) -> i64 {
        self.0.clock.now()
    }

    /// Runs `work` as one transaction and returns when it is on disk. An error undoes all of it.
    ///
    /// The work is queued at this call and is done even if the future is dropped. It must not block.
    /// On a shared ledger no other write of any node runs meanwhile; see [`Ledger::write_concurrently`].
    pub fn write<T, E, F>(&self, work: F) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        F: FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.queue_under_lease(None, once(work))
    }

    /// Like [`Ledger::write`], but beside the writes that need other rows. The outcome is as if they had taken turns.
    ///
    /// `work` may be rolled back and run again, so any effect outside the ledger belongs in [`Tx::after_commit`].
    pub fn write_concurrently<T, E, F>(
        &self,
        kind: WriteKind,
        work: F,
    ) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        F: FnOnce(&mut Tx) -> Result<T, E> + Clone + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.queue_under_lease(Some(kind), move |tx| work.clone()(tx))
    }

    fn queue_under_lease<T, E, F>(
        &self,
        kind: Option<WriteKind>,
        mut work: F,
    ) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (needs_lease, lease) = (self.is_shared(), self.0.lease.borrow().clone());
        // What was asked under one lease is never done under the next.
        self.queue(kind, needs_lease && lease.is_none(), move |tx| match needs_lease && tx.node != lease {
            true => Err(Error::NoLease.into()),
            false => work(tx),
        })
    }

    /// The write that makes the lease `id`, with [`Tx::save_node`]. Later writes are made under it.
    pub async fn join<E, F>(&self, id: &str, work: F) -> Result<(), E>
    where
        F: FnOnce(&mut Tx) -> Result<(), E> + Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let lease: Option<Arc<str>> = Some(id.into());
        let node = lease.clone();
        let joined = once(move |tx| {
            tx.node = node;
            work(tx)
        });
        self.queue(None, false, joined).await?;
        self.0.lease.send_replace(lease);
        Ok(())
    }

    /// Makes every write fail until the next [`Ledger::join`].
    pub fn give_up_lease(&self) {
        self.0.lease.send_replace(None);
    }

    /// Returns when this node has no lease.
    pub async fn lease_lost(&self) {
        let _ = self.0.lease.subscribe().wait_for(Option::is_none).await.map(drop);
    }

    fn queue<T, E, F>(
        &self,
        kind: Option<WriteKind>,
        refused: bool,
        work: F,
    ) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        F: FnMut(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let call = Box::new(Call { work, result: None, answer });
        if refused {
            call.reply(Err(Error::NoLease));
        } else {
            self.0.backlog.push(Job::new(call, kind));
        }
        async move { answered.await.unwrap_or_else(|_| Err(Error::Closed.into())) }
    }

    /// Runs `work` on one consistent view of what is committed.
    pub async fn read<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: FnOnce(&Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let clock = self.0.clock.clone();
        self.on_pooled_connection(move |connection| {
            connection.begin_read()?;
            let result = work(&connection.tx_at(clock.now()));
            connection.run("ROLLBACK")?;
            Ok(result)
        })
        .await?
    }

    /// Adds a batch of settled tasks to the index of [`Tx::search_tasks`]. Returns whether more may wait.
    pub async fn index_tasks(&self) -> Result<bool> {
        let _indexing = self.0.indexing.lock().await;
        let Some(batch) = self.read(|tx| tx.next_search_batch()).await? else { return Ok(false) };
        let (has_more, batch) = (!batch.is_last, Arc::new(batch));
        self.write_concurrently(WriteKind::Normal, move |tx| tx.index_batch(&batch)).await.map(|()| has_more)
    }

    /// Counts a request against a client's rate on all nodes. Returns how long to wait if it is over.
    pub async fn count_request(&self, client: &str, per_minute: u32) -> Result<Option<Duration>> {
        let (client, clock) = (client.to_owned(), self.0.clock.clone());
        self.on_pooled_connection(move |connection| {
            // One statement on a row of its own, so it needs no writer and no transaction.
            let count = || connection.tx_at(clock.now()).count_request(&client, per_minute);
            let early = count().or_else(|_| connection.ensure_connected().and_then(|()| count()))?;
            Ok(early.map(|early| Duration::from_millis(early.unsigned_abs())))
        })
        .await
    }

    /// Takes a queued task from a shared ledger's queue for this node, unless `obstacle` finds one. It waits for no
    /// lock, so nodes that want the same task do not line up for the writers'.
    ///
    /// This only sorts out who tries: a write must still check and record the launch.
    pub async fn take_queued<T, E, F>(&self, task: &str, obstacle: F) -> Result<Taken<T>, E>
    where
        F: FnOnce(&Tx) -> Result<Option<T>, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (task, node) = (task.to_owned(), self.0.lease.borrow().clone().ok_or(Error::NoLease)?);
        let clock = self.0.clock.clone();
        // No transaction: a node that froze inside one would keep the row from the writers.
        self.on_pooled_connection(move |connection| {
            connection.ensure_connected()?;
            let mut tx = connection.tx_at(clock.now());
            Ok(match obstacle(&tx) {
                Ok(None) if tx.take_queued(&task, &node)? => Ok(Taken::Yes),
                Ok(None) => Ok(Taken::ByAnother),
                Ok(Some(obstacle)) => Ok(Taken::No(obstacle)),
                Err(error) => Err(error),
            })
        })
        .await?
    }

    /// A connection on which `work` fails is not used again.
    async fn on_pooled_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.0.reading).acquire_owned().await.map_err(|_| Error::Closed)?;
        let shared = Arc::clone(&self.0);
        let blocking = move || {
            let _permit = permit;
            let idle = || shared.idle_readers.lock().unwrap_or_else(PoisonError::into_inner);
            let spare = idle().pop();
            let connection = spare.map_or_else(|| shared.location.connect(READ_TIMEOUT), Ok)?;
            work(&connection).inspect(|_| idle().push(connection))
        };
        tokio::task::spawn_blocking(blocking).await.unwrap_or(Err(Error::Closed))
    }

    /// Commits what is queued and gives up the data folder. Later calls get [`Error::Closed`].
    pub async fn close(&self) {
        self.0.reading.close();
        self.0.idle_readers.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.0.backlog.close();
        let writers = std::mem::take(&mut *self.0.writers.lock().unwrap_or_else(PoisonError::into_inner));
        let join = move || writers.into_iter().for_each(|writer| drop(writer.join()));
        let _ = tokio::task::spawn_blocking(join).await;
    }
}

/// Makes a data folder if need be, and keeps other processes out of it for as long as the file is open.
pub(crate) fn lock_folder(folder: &Path) -> Result<File> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let lock =
        made.and_then(|()| private_file(&folder.join("lock"))).map_err(|error| unusable(folder, &error))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(folder.into())),
        Err(TryLockError::Error(error)) => Err(unusable(folder, &error)),
    }
}

pub(crate) fn unusable(folder: &Path, error: &std::io::Error) -> Error {
    Error::Folder { path: folder.into(), cause: error.to_string() }
}

pub(crate) fn private_file(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().create(true).truncate(false).write(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn slow_work_holds_up_no_other_write_and_its_guess_is_never_stored() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        let (release, held) = mpsc::channel::<&str>();
        let held = Arc::new(Mutex::new(held));
        let slow = ledger.write_concurrently(WriteKind::Normal, move |tx| {
            let answer = tx.outside("question".into(), move || held.lock().unwrap().recv().unwrap());
            tx.set_setting("a", answer.unwrap_or("a guess"))
        });
        ledger.write(|tx| tx.set_setting("b", "2")).await.unwrap();
        assert_eq!(setting(&ledger, "a").await, None);
        release.send("the answer").unwrap();
        slow.await.unwrap();
        assert_eq!(setting(&ledger, "a").await.as_deref(), Some("the answer"));
    }

    async fn setting(ledger: &Ledger, name: &'static str) -> Option<String> {
        ledger.read(move |tx| tx.setting(name)).await.unwrap()
    }

    #[tokio::test]
    async fn a_failed_job_leaves_no_row_and_no_notice_and_spares_its_group() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, mut notices) = Ledger::open(folder.path()).unwrap();
        // Holding the writer puts the next jobs into this job's commit.
        let (release, held) = mpsc::channel::<()>();
        let first =
            ledger.write(move |tx| held.recv().map_err(|_| Error::Closed).and(tx.set_setting("a", "1")));
        let failing = ledger.write(|tx| tx.set_paused(true).and(Err::<(), _>(Error::Corrupt("no".into()))));
        let last = ledger.write(|tx| tx.set_setting("b", "2"));
        assert_eq!(setting(&ledger, "a").await, None);
        release.send(()).unwrap();

        assert!(first.await.is_ok() && last.await.is_ok());
        assert!(matches!(failing.await, Err(Error::Corrupt(_))));
        assert_eq!(setting(&ledger, "a").await.as_deref(), Some("1"));
        assert_eq!(setting(&ledger, "b").await.as_deref(), Some("2"));
        assert_eq!(setting(&ledger, "paused").await, None);
        assert!(notices.try_recv().is_err());
    }

    #[tokio::test]
    async fn a_backlog_of_text_does_not_go_before_another_write() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        let (release, held) = mpsc::channel::<()>();
        let first = ledger.write(move |_| held.recv().map_err(|_| Error::Closed));
        let (ran, order) = mpsc::channel();
        let kinds = std::iter::repeat_n(WriteKind::Log("task".into()), 50).chain([WriteKind::Normal]);
        let writes = Vec::from_iter(kinds.map(|kind| {
            let ran = ran.clone();
            ledger.write_concurrently(kind.clone(), move |_| ran.send(kind).map_err(|_| Error::Closed))
        }));
        release.send(()).unwrap();
        first.await.unwrap();
        futures::future::try_join_all(writes).await.unwrap();
        assert!(order.try_iter().position(|kind| kind == WriteKind::Normal).unwrap() < 5);
    }

    #[tokio::test]
    async fn one_gateway_per_folder() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        assert!(matches!(Ledger::open(folder.path()), Err(Error::InUse(_))));
        ledger.close().await;
        assert!(matches!(ledger.write(|tx| tx.set_paused(true)).await, Err(Error::Closed)));
        assert!(Ledger::open(folder.path()).is_ok());
    }

    #[tokio::test]
    async fn a_newer_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        ledger.write(|tx| tx.set_setting("format", "99")).await.unwrap();
        ledger.close().await;
        let bytes = || std::fs::read(folder.path().join("ledger.db")).unwrap();
        let before = bytes();
        assert!(matches!(Ledger::open(folder.path()), Err(Error::NewerFormat { found: 99, .. })));
        assert!(before == bytes());
    }
}
