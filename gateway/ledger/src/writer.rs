//! A thread that writes. SQLite has one, and whatever waits while its commit runs goes into the next.
//!
//! Invariant: nobody learns of a change, by result or by notice, before its commit is on disk.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio::sync::{mpsc::UnboundedSender, watch};

use crate::{
    attempt::Attempt,
    backlog::{Backlog, Job, WriteKind},
    clock::Clock,
    error::{Error, Result},
    notice::Notice,
    recent::Recent,
    sql::Connection,
    tx::{CommitHook, Tx},
};

/// Bounds how long one commit keeps its first job waiting.
const MOST_PER_COMMIT: usize = 256;

/// The id of this node's lease, while it has one.
pub(crate) type Lease = watch::Sender<Option<Arc<str>>>;

pub(crate) struct Writer {
    pub(crate) connection: Connection,
    pub(crate) backlog: Arc<Backlog>,
    pub(crate) notices: UnboundedSender<Vec<Notice>>,
    pub(crate) lease: Lease,
    pub(crate) clock: Clock,
    pub(crate) recent: RefCell<Recent>,
}

/// What one run of a job has left for after the commit.
pub(crate) struct Effects {
    pub(crate) is_ok: bool,
    pub(crate) notices: Vec<Notice>,
    pub(crate) hooks: Vec<CommitHook>,
}

struct Group {
    health: Result<()>,
    jobs: Vec<(Job, Vec<CommitHook>)>,
    notices: Vec<Notice>,
}

impl Writer {
    pub(crate) fn tx<'a>(&'a self, attempt: &'a RefCell<Attempt>, node: Option<Arc<str>>) -> Tx<'a> {
        let mut tx = self.connection.tx_at(self.clock.now());
        (tx.recent, tx.attempt, tx.node) = (Some(&self.recent), Some(attempt), node);
        tx
    }

    pub(crate) fn run_job(
        &self,
        job: &mut Job,
        attempt: &RefCell<Attempt>,
        node: Option<Arc<str>>,
    ) -> Effects {
        let mut tx = self.tx(attempt, node);
        let is_ok = catch_unwind(AssertUnwindSafe(|| job.work.run(&mut tx))).unwrap_or(false);
        Effects { is_ok, notices: tx.notices, hooks: tx.commit_hooks }
    }

    pub(crate) fn publish(&self, notices: Vec<Notice>) {
        if !notices.is_empty() {
            // Nobody listening is no fault: the ledger can be used without notices.
            let _ = self.notices.send(notices);
        }
    }

    /// The life of SQLite's writer.
    pub(crate) fn write_in_groups(&self) {
        while self.backlog.wait_for_any() {
            let health = self.connection.begin_write().map(drop);
            let mut group = Group { health, jobs: Vec::new(), notices: Vec::new() };
            let (mut normal, mut logs) = (0, 0);
            while normal + logs < MOST_PER_COMMIT
                && let Some(job) = self.backlog.next_for_group(normal, logs)
            {
                *(if matches!(job.kind, WriteKind::Log(_)) { &mut logs } else { &mut normal }) += 1;
                self.add(&mut group, job);
            }
            let committed = group.health.and_then(|()| self.connection.run("COMMIT"));
            match &committed {
                Ok(()) => self.publish(group.notices),
                Err(error) => {
                    tracing::error!(%error, "a commit failed");
                    // This fails where the database has rolled back by itself.
                    let _ = self.connection.undo("ROLLBACK");
                    self.recent.take();
                }
            }
            for (job, hooks) in group.jobs {
                hooks.into_iter().for_each(|hook| hook(committed.is_ok()));
                job.work.reply(committed.clone());
            }
        }
    }

    fn add(&self, group: &mut Group, mut job: Job) {
        group.health = group.health.clone().and_then(|()| self.connection.run("SAVEPOINT job"));
        if group.health.is_err() {
            return group.jobs.push((job, Vec::new()));
        }
        let attempt = RefCell::new(job.attempt(None));
        let node = self.lease.borrow().clone();
        let Effects { is_ok, mut notices, hooks } = self.run_job(&mut job, &attempt, node);
        let Attempt { questions, answers, .. } = attempt.into_inner();
        if is_ok && questions.is_empty() {
            group.health = self.connection.run("RELEASE job");
            group.notices.append(&mut notices);
            return group.jobs.push((job, hooks));
        }
        self.recent.take();
        hooks.into_iter().for_each(|hook| hook(false));
        // A full disk takes the whole transaction with it, and then this fails the group.
        let undone =
            self.connection.undo("ROLLBACK TO job").and_then(|()| self.connection.run("RELEASE job"));
        group.health = undone.map_err(|_| {
            Error::Database(
                "the transaction was rolled back; the disk may be full, or the database gone".into(),
            )
        });
        if questions.is_empty() {
            group.jobs.push((job, Vec::new()));
        } else {
            job.answers = answers;
            self.backlog.ask(job, questions);
        }
    }
}
