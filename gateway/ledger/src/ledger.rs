//! Opens the ledger and hands out transactions.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread::JoinHandle,
};

use tokio::sync::{
    Semaphore,
    mpsc::{UnboundedReceiver, unbounded_channel},
    oneshot,
};

use crate::{
    Error, Task, Tx, Update,
    error::Result,
    migrate::migrate,
    sql::Connection,
    writer::{self, Job, Order},
};

const MOST_READERS: usize = 4;

/// Something that a commit changed. Notices come in commit order and only wake: the ledger has the truth.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Notice {
    /// This task has a new event.
    Event(String, Arc<Update>),
    /// This task waits to be launched.
    Queued(Box<Task>),
    /// This task's turn is to be ended.
    Cancel(String),
    /// The kill switch was set.
    Paused(bool),
    /// This outbox lane has something to deliver.
    Outbox(String),
    /// The approval with this id waits for a person.
    Approval(String),
}

/// The open database. Clones share it.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    path: PathBuf,
    orders: mpsc::Sender<Order>,
    writer: Mutex<Option<JoinHandle<()>>>,
    idle_readers: Mutex<Vec<Connection>>,
    reading: Arc<Semaphore>,
}

impl Ledger {
    /// Opens or creates the ledger in a data folder, which no other process can then open.
    pub fn open(folder: &Path) -> Result<(Self, UnboundedReceiver<Vec<Notice>>)> {
        let unusable =
            |error: std::io::Error| Error::Folder { path: folder.into(), cause: error.to_string() };
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
        let lock = private_file(&folder.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(folder.into()),
            TryLockError::Error(error) => unusable(error),
        })?;
        let path = folder.join("ledger.db");
        private_file(&path).map_err(unusable)?;
        let connection = Connection::open(&path)?;
        migrate(&connection)?;

        let (orders, order_queue) = mpsc::channel();
        let (notify, notices) = unbounded_channel();
        let write = move || {
            writer::run(&connection, &order_queue, &notify);
            drop((connection, lock));
        };
        let writer = std::thread::Builder::new().name("ledger".into()).spawn(write).map_err(unusable)?;
        let shared = Shared {
            path,
            orders,
            writer: Mutex::new(Some(writer)),
            idle_readers: Mutex::default(),
            reading: Arc::new(Semaphore::new(MOST_READERS)),
        };
        Ok((Self(Arc::new(shared)), notices))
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
        let (answer, answered) = oneshot::channel();
        let job: Job = Box::new(move |tx| {
            let result = tx.map_err(E::from).and_then(work);
            let keep = result.is_ok();
            let reply =
                move |committed: Result<()>| drop(answer.send(committed.map_err(E::from).and(result)));
            (keep, Box::new(reply))
        });
        // A closed ledger drops the job, and with it the answer.
        let _ = self.0.orders.send(Order::Write(job));
        async move { answered.await.unwrap_or_else(|_| Err(Error::Closed.into())) }
    }

    /// Runs `work` on one consistent view of what is committed.
    pub async fn read<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: FnOnce(&Tx) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let permit = Arc::clone(&self.0.reading).acquire_owned().await.map_err(|_| Error::Closed)?;
        let shared = Arc::clone(&self.0);
        let read = move || {
            let _permit = permit;
            let idle = || shared.idle_readers.lock().unwrap_or_else(PoisonError::into_inner);
            let spare = idle().pop();
            let connection = spare.map_or_else(|| Connection::open(&shared.path), Ok)?;
            connection.run("BEGIN")?;
            let result = work(&connection.tx());
            connection.run("ROLLBACK")?;
            idle().push(connection);
            result
        };
        tokio::task::spawn_blocking(read).await.unwrap_or_else(|_| Err(Error::Closed.into()))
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

fn private_file(path: &Path) -> std::io::Result<File> {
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
