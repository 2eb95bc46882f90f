//! A thread that writes. SQLite has one, and whatever waits while its commit runs goes into the next.
//!
//! Invariant: nobody learns of a change, by result or by notice, before its commit is on disk.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{mpsc::UnboundedSender, watch};

use crate::{
    attempt::Attempt,
    backlog::{Backlog, Job, WriteKind},
    clock::Clock,
    error::Result,
    notice::Notice,
    recent::Recent,
    sql::{Connection, Sqlite},
    tx::{CommitHook, Tx},
};

/// Bounds how long one commit keeps its first job waiting.
const MOST_PER_COMMIT: usize = 256;

/// After a commit of so many jobs more are on their way, and the next waits [`GATHERING`] for them. A commit costs
/// as much as several jobs do. A lone write never waits, and neither does a backlog.
const BUSY: std::ops::Range<usize> = 3..32;
const GATHERING: Duration = Duration::from_millis(1);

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
        tx.filings = std::mem::take(&mut self.recent.borrow_mut().filings);
        let is_ok = catch_unwind(AssertUnwindSafe(|| job.work.run(&mut tx))).unwrap_or(false);
        self.recent.borrow_mut().filings = tx.filings;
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
        let Connection::Sqlite(sqlite) = &self.connection else { return };

        while self.backlog.wait_for_any() {
            let mut group = Group { health: sqlite.begin_jobs(), jobs: Vec::new(), notices: Vec::new() };
            let (mut normal, mut logs) = (0, 0);
            while normal + logs < MOST_PER_COMMIT
                && let Some(job) = self.backlog.next_for_group(normal, logs)
            {
                *(if matches!(job.kind, WriteKind::Log(_)) { &mut logs } else { &mut normal }) += 1;
                self.add(sqlite, &mut group, job);
            }
            let mut last = self.connection.tx();
            last.filings = std::mem::take(&mut self.recent.borrow_mut().filings);
            let committed =
                group.health.and_then(|()| last.sum_filings()).and_then(|()| self.connection.run("COMMIT"));
            // Before anyone is woken, so that a caller who has its answer finds the task in the log and the metrics.
            for (_, hooks) in &mut group.jobs {
                hooks.drain(..).for_each(|hook| hook(committed.is_ok()));
            }
            match &committed {
                Ok(()) => self.publish(group.notices),
                Err(error) => {
                    tracing::error!(%error, "a commit failed");
                    // This fails where the database has rolled back by itself.
                    let _ = self.connection.undo("ROLLBACK");
                    self.recent.take();
                }
            }
            for (job, _) in group.jobs {
                job.work.reply(committed.clone());
            }
            if BUSY.contains(&normal) {
                std::thread::sleep(GATHERING);
            }
        }
    }

    fn add(&self, sqlite: &Sqlite, group: &mut Group, mut job: Job) {
        group.health = group.health.clone().and_then(|()| sqlite.begin_job());
        if group.health.is_err() {
            return group.jobs.push((job, Vec::new()));
        }
        let attempt = RefCell::new(job.attempt(None));
        let (node, filed) = (self.lease.borrow().clone(), self.recent.borrow().filings.len());
        let Effects { is_ok, mut notices, hooks } = self.run_job(&mut job, &attempt, node);
        let Attempt { questions, answers, .. } = attempt.into_inner();
        if is_ok && questions.is_empty() {
            group.health = sqlite.keep_job();
            group.notices.append(&mut notices);
            return group.jobs.push((job, hooks));
        }
        // The earlier jobs' filings are still to be summed.
        let mut filings = self.recent.take().filings;
        filings.truncate(filed);
        self.recent.borrow_mut().filings = filings;
        hooks.into_iter().for_each(|hook| hook(false));
        group.health = sqlite.undo_job();
        if questions.is_empty() {
            group.jobs.push((job, Vec::new()));
        } else {
            job.answers = answers;
            self.backlog.ask(job, questions);
        }
    }
}
