//! The one thread that writes. Whatever waits while a commit runs goes into the next one.
//!
//! Invariant: nobody hears of a change, by result or by notice, before its commit is on disk.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::Receiver,
};

use tokio::sync::mpsc::UnboundedSender;

use crate::{Error, Notice, Tx, error::Result, sql::Connection};

/// Bounds how long one commit keeps its first job waiting.
const MOST_PER_COMMIT: usize = 256;

/// Gives a job's caller its result, once the commit's own is known.
pub(crate) type Reply = Box<dyn FnOnce(Result<()>) + Send>;
/// Does the work, or hears why it cannot. Returns whether to keep what it wrote.
pub(crate) type Job = Box<dyn FnOnce(Result<&mut Tx>) -> (bool, Reply) + Send>;

pub(crate) enum Order {
    Write(Job),
    Close,
}

pub(crate) fn run(connection: &Connection, orders: &Receiver<Order>, notices: &UnboundedSender<Vec<Notice>>) {
    let mut open = true;
    while open && let Ok(Order::Write(first)) = orders.recv() {
        let mut group = Group { health: connection.begin_write(), replies: Vec::new(), notices: Vec::new() };
        group.add(connection, first);
        for order in orders.try_iter().take(MOST_PER_COMMIT) {
            match order {
                Order::Write(job) => group.add(connection, job),
                Order::Close => open = false,
            }
        }
        let committed = group.health.and_then(|()| connection.run("COMMIT"));
        match &committed {
            // Nobody listening is no fault: the ledger can be used without notices.
            Ok(()) if !group.notices.is_empty() => drop(notices.send(group.notices)),
            Ok(()) => {}
            Err(error) => {
                tracing::error!(%error, "a commit failed");
                // This fails where the database has rolled back by itself.
                let _ = connection.run("ROLLBACK");
            }
        }
        for reply in group.replies {
            reply(committed.clone());
        }
    }
}

struct Group {
    health: Result<()>,
    replies: Vec<Reply>,
    notices: Vec<Notice>,
}

impl Group {
    fn add(&mut self, connection: &Connection, job: Job) {
        if let Err(error) = self.health.clone().and_then(|()| connection.run("SAVEPOINT job")) {
            self.replies.push(job(Err(error.clone())).1);
            self.health = Err(error);
            return;
        }
        let mut tx = connection.tx();
        let (keep, reply) =
            catch_unwind(AssertUnwindSafe(|| job(Ok(&mut tx)))).unwrap_or((false, Box::new(drop)));
        self.replies.push(reply);
        if keep {
            self.notices.append(&mut tx.notices);
        } else {
            // A full disk takes the whole transaction with it, and then this fails the group.
            self.health = connection
                .run("ROLLBACK TO job")
                .map_err(|_| Error::Database("the transaction was rolled back; the disk may be full".into()));
        }
        self.health = self.health.clone().and_then(|()| connection.run("RELEASE job"));
    }
}
