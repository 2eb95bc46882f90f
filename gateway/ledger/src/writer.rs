//! The one thread that writes. Whatever waits while a commit runs goes into the next one.
//!
//! Invariant: nobody learns of a change, by result or by notice, before its commit is on disk. On a shared ledger
//! no commit is made without a lease, and that is checked under the lock that ends leases.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc::Receiver},
};

use tokio::sync::{mpsc::UnboundedSender, watch};

use crate::{
    bus,
    clock::Clock,
    error::{Error, Result},
    notice::Notice,
    recent::Recent,
    sql::Connection,
    tx::Tx,
};

/// Bounds how long one commit keeps its first job waiting.
const MOST_PER_COMMIT: usize = 256;

/// Gives a job's caller its result, once the commit's own is known.
pub(crate) type Reply = Box<dyn FnOnce(Result<()>) + Send>;
/// Does the work, or is told why it cannot. Returns whether it has ended with [`keep`].
pub(crate) type Job = Box<dyn FnOnce(Result<&mut Tx>) -> (bool, Reply) + Send>;
/// The id of this node's lease, while it has one.
pub(crate) type Lease = watch::Sender<Option<Arc<str>>>;

pub(crate) enum Order {
    Write(Job),
    Close,
}

pub(crate) struct Writer {
    pub(crate) connection: Connection,
    pub(crate) notices: UnboundedSender<Vec<Notice>>,
    pub(crate) lease: Lease,
    pub(crate) clock: Clock,
    /// Tells this process's notices from other nodes'.
    pub(crate) sender: String,
    pub(crate) recent: RefCell<Recent>,
}

struct Group {
    health: Result<()>,
    node: Option<Arc<str>>,
    replies: Vec<Reply>,
    notices: Vec<Notice>,
}

impl Writer {
    pub(crate) fn run(self, orders: &Receiver<Order>) {
        let mut open = true;
        while open && let Ok(Order::Write(first)) = orders.recv() {
            let mut group = self.begin();
            group.add(&self, first);
            for order in orders.try_iter().take(MOST_PER_COMMIT) {
                match order {
                    Order::Write(job) => group.add(&self, job),
                    Order::Close => open = false,
                }
            }
            let committed = group.health.and_then(|()| self.commit(&group.notices));
            match &committed {
                // Nobody listening is no fault: the ledger can be used without notices.
                Ok(()) if !group.notices.is_empty() => drop(self.notices.send(group.notices)),
                Ok(()) => {}
                Err(error) => {
                    tracing::error!(%error, "a commit failed");
                    // This fails where the database has rolled back by itself.
                    let _ = self.connection.undo("ROLLBACK");
                    self.recent.take();
                }
            }
            for reply in group.replies {
                reply(committed.clone());
            }
        }
    }

    fn begin(&self) -> Group {
        if self.connection.tx().is_postgres() {
            self.recent.take();
        }
        let mut group = Group { health: Ok(()), node: None, replies: Vec::new(), notices: Vec::new() };
        group.health = self.connection.begin_write().and_then(|ahead| {
            self.clock.set_ahead(ahead);
            group.node = self.lease.borrow().clone();
            if let Some(id) = &group.node
                && !self.connection.tx().has_lease(id)?
            {
                group.node = None;
                self.lease.send_replace(None);
            }
            Ok(())
        });
        group
    }

    fn commit(&self, notices: &[Notice]) -> Result<()> {
        let mut tx = self.connection.tx();
        if !tx.is_postgres() {
            return self.connection.run("COMMIT");
        }
        bus::send(&mut tx, &self.sender, notices)?;
        // The commit may have succeeded anyway. A retry could then do its work twice, so the lease is
        // given up, and the node starts afresh from what the ledger holds.
        self.connection.run("COMMIT").inspect_err(|_| drop(self.lease.send_replace(None)))
    }
}

impl Group {
    fn add(&mut self, Writer { connection, clock, recent, .. }: &Writer, job: Job) {
        let mut tx = connection.tx_at(clock.now());
        if let Err(error) = self.health.clone().and_then(|()| tx.execute("SAVEPOINT job", &[])) {
            self.replies.push(job(Err(error.clone())).1);
            self.health = Err(error);
            return;
        }
        tx.recent = Some(recent);
        tx.node.clone_from(&self.node);
        let (keep, reply) =
            catch_unwind(AssertUnwindSafe(|| job(Ok(&mut tx)))).unwrap_or((false, Box::new(drop)));
        for hook in std::mem::take(&mut tx.commit_hooks) {
            self.replies.push(Box::new(move |committed| hook(keep && committed.is_ok())));
        }
        self.replies.push(reply);
        if keep {
            self.notices.append(&mut tx.notices);
        } else {
            recent.take();
            // A full disk or a lost connection takes the whole transaction with it, and then this fails the group.
            self.health = connection.undo("ROLLBACK TO job").and_then(|()| self::keep(&tx)).map_err(|_| {
                Error::Database(
                    "the transaction was rolled back; the disk may be full, or the database gone".into(),
                )
            });
        }
    }
}

/// Ends a job whose work has succeeded. By now every statement of it has had its answer.
pub(crate) fn keep(tx: &Tx) -> Result<()> {
    tx.connection.run("RELEASE job")
}
