//! Opens the ledger and hands out transactions.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use tokio::sync::{Semaphore, mpsc::unbounded_channel, oneshot};

use crate::{
    bus,
    clock::Clock,
    error::{Error, Result},
    migrate::migrate,
    nodes::Taken,
    notice::Notices,
    sql::{Connection, Location, Server},
    tx::Tx,
    writer::{self, Job, Lease, Order, Writer},
};

pub(crate) const FILE: &str = "ledger.db";
const MOST_READERS: usize = 4;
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
    orders: mpsc::Sender<Order>,
    writer: Mutex<Option<JoinHandle<()>>>,
    idle_readers: Mutex<Vec<Connection>>,
    reading: Arc<Semaphore>,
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
        let ((orders, order_queue), (notify, notices)) = (mpsc::channel(), unbounded_channel());
        let (lease, sender) = (Lease::new(None), uuid::Uuid::new_v4().to_string());
        if let Location::Server(server) = &location {
            tokio::spawn(bus::listen(server.clone(), sender.clone(), time_limit, notify.clone()));
        }
        let (clock, recent) = (Clock::default(), Default::default());
        let writer = Writer {
            connection,
            notices: notify,
            lease: lease.clone(),
            clock: clock.clone(),
            sender,
            recent,
        };
        let write = move || {
            writer.run(&order_queue);
            drop(lock);
        };
        let writer = std::thread::Builder::new()
            .name("ledger".into())
            .spawn(write)
            .map_err(|error| unusable(folder, &error))?;
        let (writer, reading) = (Mutex::new(Some(writer)), Arc::new(Semaphore::new(MOST_READERS)));
        let shared =
            Shared { location, lease, clock, orders, writer, idle_readers: Mutex::default(), reading };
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
    pub fn write<T, E, F>(&self, work: F) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        F: FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (needs_lease, lease) = (self.is_shared(), self.0.lease.borrow().clone());
        // What was asked under one lease is never done under the next.
        self.queue(needs_lease && lease.is_none(), move |tx| match needs_lease && tx.node != lease {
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
        self.queue(false, move |tx| {
            tx.node = node;
            work(tx)
        })
        .await?;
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
        refused: bool,
        work: F,
    ) -> impl Future<Output = Result<T, E>> + Send + use<T, E, F>
    where
        F: FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let job: Job = Box::new(move |tx| {
            let result = tx.map_err(E::from).and_then(|tx| {
                let done = work(tx)?;
                Ok(writer::keep(tx).map(|()| done)?)
            });
            let keep = result.is_ok();
            let reply =
                move |committed: Result<()>| drop(answer.send(committed.map_err(E::from).and(result)));
            (keep, Box::new(reply))
        });
        if refused {
            job(Err(Error::NoLease)).1(Ok(()));
        } else {
            // A closed ledger drops the job, and with it the answer.
            let _ = self.0.orders.send(Order::Write(job));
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

    /// Counts a request against a client's rate on all nodes. Returns how long to wait if it is over.
    pub async fn count_request(&self, client: &str, per_minute: u32) -> Result<Option<Duration>> {
        let (client, clock) = (client.to_owned(), self.0.clock.clone());
        self.on_pooled_connection(move |connection| {
            // One row of its own, so it need not wait for the writers' lock.
            match connection {
                Connection::Postgres(postgres) => postgres.begin("BEGIN ISOLATION LEVEL READ COMMITTED")?,
                Connection::Sqlite(_) => connection.begin_write().map(drop)?,
            }
            let early = connection.tx_at(clock.now()).count_request(&client, per_minute)?;
            connection.run("COMMIT")?;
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
        let _ = self.0.orders.send(Order::Close);
        let writer = self.0.writer.lock().unwrap_or_else(PoisonError::into_inner).take();
        let _ = tokio::task::spawn_blocking(move || writer.map(JoinHandle::join)).await;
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
    use super::*;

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
