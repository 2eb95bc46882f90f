//! The writers of a node on PostgreSQL. Each write is a transaction of its own, but logs share theirs.
//!
//! Invariant: no commit is made without a lease. Each write checks that while it holds the ledger's lock, shared or
//! not, and a lease is ended only by a write that has this lock to itself.

use std::{
    cell::RefCell,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use crate::{
    attempt::{Attempt, Obstacle, Writers},
    backlog::{Job, WriteKind},
    bus,
    error::{Error, Result},
    locks::Key,
    notice::Notice,
    sql::{Connection, LOCK_WAIT, Opening, Postgres},
    tx::CommitHook,
    writer::Writer,
};

/// All writes that come after an exclusive one wait with it. So it waits for no longer at a time, and rests as long.
const LONGEST_EXCLUSIVE_WAIT: Duration = Duration::from_secs(2);

/// Why a transaction was not committed.
enum Stop {
    /// It did not begin.
    Unopened(Error),
    NoLease,
    /// The work has failed, or wants to be run again.
    Work,
    Failed(Error),
    /// The answer to its commit was lost.
    InDoubt(Error),
}

struct Transaction<'a> {
    writer: &'a Writer,
    postgres: &'a Postgres,
    writers: &'a Writers,
    attempt: RefCell<Attempt>,
    lease: Option<Arc<str>>,
    was_connected: bool,
    notices: Vec<Notice>,
    hooks: Vec<CommitHook>,
}

impl Writer {
    pub(crate) fn write_singly(&self) {
        while let Some((job, _waiter)) = self.backlog.next() {
            self.transact(vec![job]);
        }
    }

    pub(crate) fn write_logs(&self) {
        while let Some(jobs) = self.backlog.next_logs() {
            self.transact(jobs);
        }
    }

    fn transact(&self, mut jobs: Vec<Job>) {
        let (Connection::Postgres(postgres), Some(writers), Some(first)) =
            (&self.connection, &self.backlog.writers, jobs.first_mut())
        else {
            return;
        };
        self.recent.take();
        let mut transaction = Transaction {
            writer: self,
            postgres,
            writers,
            attempt: RefCell::new(first.attempt(Some(Arc::clone(writers)))),
            lease: self.lease.borrow().clone(),
            was_connected: postgres.is_connected(),
            notices: Vec::new(),
            hooks: Vec::new(),
        };
        match transaction.work(&mut jobs).and_then(|()| transaction.commit()) {
            Ok(()) => transaction.finish(jobs),
            Err(stop) => transaction.undo(jobs, stop),
        }
    }
}

impl Transaction<'_> {
    fn work(&mut self, jobs: &mut [Job]) -> Result<(), Stop> {
        let exclusive_wait = jobs.iter().find(|job| job.is_exclusive).map(exclusive_wait);
        let opening =
            self.postgres.open_write(exclusive_wait, self.lease.as_deref()).map_err(Stop::Unopened)?;
        // A lease's end must come from the server's time as it is now: the last reading may have been held up.
        let is_checked_first =
            exclusive_wait.is_some() || jobs.iter().any(|job| job.kind == WriteKind::Urgent);
        // The others begin before the server has answered, which saves a round trip. They can be run again.
        if is_checked_first && !self.has_lease(&opening)? {
            self.lease = None;
        }
        let locked = self.lock_first(jobs);
        let is_ok = locked.is_ok()
            && jobs.iter_mut().all(|job| {
                let mut effects = self.writer.run_job(job, &self.attempt, self.lease.clone());
                self.notices.append(&mut effects.notices);
                self.hooks.append(&mut effects.hooks);
                effects.is_ok
            });
        if !is_checked_first && !self.has_lease(&opening)? {
            return Err(Stop::NoLease);
        }
        locked.map_err(Stop::Failed)?;
        let attempt = self.attempt.borrow();
        if is_ok && attempt.obstacle.is_none() && attempt.questions.is_empty() {
            Ok(())
        } else {
            Err(Stop::Work)
        }
    }

    /// Takes the locks that are known beforehand. All writes take them in one order.
    fn lock_first(&self, jobs: &[Job]) -> Result<()> {
        let tx = self.writer.tx(&self.attempt, None);
        let mut contended = jobs.iter().filter(|job| !job.is_exclusive).flat_map(|job| &job.contended);
        contended.try_for_each(|lock| tx.wait_for_lock(lock.clone()))?;
        let mut tasks = Vec::from_iter(jobs.iter().filter_map(log_of));
        tasks.sort_unstable();
        tasks.iter().for_each(|task| tx.prepare_to_append(task));
        // The first new event outdates the answers for all logs, and each would then cost a round trip.
        tasks.into_iter().try_for_each(|task| tx.last_event(task).map(drop))
    }

    /// The fence: whether the ledger still has the lease that this write is made under.
    fn has_lease(&self, opening: &Opening) -> Result<bool, Stop> {
        let (ahead, has_lease) = self.postgres.opened(opening).map_err(Stop::Unopened)?;
        self.writer.clock.set_ahead(ahead);
        if !has_lease {
            self.give_up_lease();
        }
        Ok(has_lease)
    }

    /// Another writer may have seen to that, and the node may have its next lease by now.
    fn give_up_lease(&self) {
        self.writer.lease.send_if_modified(|lease| *lease == self.lease && lease.take().is_some());
    }

    fn commit(&self) -> Result<(), Stop> {
        if let Some(setback) = self.postgres.setback() {
            return Err(Stop::Failed(setback.error));
        }
        if self.attempt.borrow().is_exclusive {
            self.announce(&self.notices).map_err(Stop::Failed)?;
        }
        self.postgres.commit().map_err(|error| match self.postgres.setback() {
            Some(setback) if setback.is_certain => Stop::Failed(error),
            Some(_) | None => Stop::InDoubt(error),
        })
    }

    fn announce(&self, notices: &[Notice]) -> Result<()> {
        let has_gap = self.writers.owes_news.swap(false, Ordering::Relaxed);
        let (mut tx, own) = (self.writer.connection.tx(), &self.writers.channel);
        let sent = bus::send(&mut tx, own, notices, &self.attempt.borrow().news, has_gap);
        let sent = sent.and_then(|()| self.postgres.flush());
        sent.inspect_err(|_| self.writers.owes_news.store(true, Ordering::Relaxed))
    }

    fn finish(mut self, jobs: Vec<Job>) {
        let is_announced = self.attempt.borrow().is_exclusive;
        let for_others = Vec::from_iter(self.notices.iter().filter(|it| bus::concerns_others(it)).cloned());
        // Hooks first, so that a caller who has its answer finds the task in the log and the metrics.
        self.hooks.drain(..).for_each(|hook| hook(true));
        self.writer.publish(std::mem::take(&mut self.notices));
        jobs.into_iter().for_each(|job| job.work.reply(Ok(())));
        // Only now, as PostgreSQL makes all commits that notify take turns.
        if !is_announced && let Err(error) = self.announce(&for_others) {
            tracing::warn!(%error, "the other nodes will hear of a commit only with the next one");
        }
    }

    fn undo(mut self, mut jobs: Vec<Job>, stop: Stop) {
        let _ = self.postgres.flush();
        let busy = self.postgres.setback().filter(|setback| setback.is_busy);
        self.postgres.roll_back();
        self.hooks.drain(..).for_each(|hook| hook(false));
        let Attempt { obstacle, questions, answers, .. } = self.attempt.take();
        if let Some(first) = jobs.first_mut() {
            first.answers = answers;
        }
        let backlog = &self.writer.backlog;
        let can_repeat = matches!(stop, Stop::Unopened(_)) || jobs.iter().all(|job| job.can_repeat);
        match (stop, busy, obstacle) {
            (Stop::InDoubt(error), ..) => {
                // A retry could do the work twice, so the node starts afresh from what the ledger holds.
                self.give_up_lease();
                fail(jobs, &error);
            }
            (Stop::NoLease, ..) => jobs.into_iter().for_each(|job| job.work.reply(Err(Error::NoLease))),
            (_, Some(busy), _) if can_repeat => self.wait(jobs, busy.lock, true),
            // A connection that has been idle may turn out to be dead, or its server no longer the primary.
            (Stop::Unopened(_), ..) if self.was_connected && jobs.iter().all(|job| !job.has_reconnected) => {
                self.postgres.disconnect();
                jobs.into_iter()
                    .rev()
                    .for_each(|job| backlog.push_again(Job { has_reconnected: true, ..job }));
            }
            (Stop::Unopened(error), ..) => fail(jobs, &error),
            (_, _, Some(Obstacle::Lock(lock))) => self.wait(jobs, Some(lock), false),
            _ if jobs.len() > 1 => {
                jobs.into_iter().rev().for_each(|job| backlog.push_again(Job { goes_alone: true, ..job }));
            }
            (_, _, Some(Obstacle::WholeLedger)) => {
                for job in jobs {
                    backlog.push_again(Job { is_exclusive: true, kind: WriteKind::Normal, ..job });
                }
            }
            (Stop::Failed(error), ..) => fail(jobs, &error),
            (Stop::Work, ..) => match jobs.pop() {
                Some(job) if questions.is_empty() => job.work.reply(Ok(())),
                Some(job) => backlog.ask(job, questions),
                None => {}
            },
        }
    }

    /// Has jobs run again that `lock`, or else the ledger's or a row's, has kept waiting.
    fn wait(&self, jobs: Vec<Job>, lock: Option<String>, has_timed_out: bool) {
        let (backlog, is_shared_commit) = (&self.writer.backlog, jobs.len() > 1);
        let is_about = |job: &Job, lock: &String| log_of(job).is_some_and(|task| Key::Log.of(task) == *lock);
        let has_culprit = lock.as_ref().is_some_and(|lock| jobs.iter().any(|job| is_about(job, lock)));
        for mut job in jobs.into_iter().rev() {
            if is_shared_commit && lock.as_ref().is_some_and(|lock| !is_about(&job, lock)) {
                backlog.push_again(Job { goes_alone: !has_culprit, ..job });
                continue;
            }
            if has_timed_out
                && job.waiting_since.get_or_insert_with(Instant::now).elapsed() > self.postgres.time_limit()
            {
                let cause = "another write has kept a lock for too long; look at `pg_locks` in PostgreSQL";
                fail(vec![job], &Error::Database(cause.into()));
                continue;
            }
            let pause = match job.is_exclusive {
                true => exclusive_wait(&job),
                false if has_timed_out && job.timeouts > 0 => LOCK_WAIT,
                false => Duration::ZERO,
            };
            job.timeouts += u32::from(has_timed_out);
            job.contended.extend(lock.clone());
            job.contended.sort_unstable();
            job.contended.dedup();
            if job.is_exclusive || !job.contended.is_empty() {
                backlog.park(job, pause)
            } else {
                backlog.push_again(job)
            }
        }
    }
}

fn exclusive_wait(job: &Job) -> Duration {
    LOCK_WAIT.saturating_mul(2_u32.saturating_pow(job.timeouts)).min(LONGEST_EXCLUSIVE_WAIT)
}

fn log_of(job: &Job) -> Option<&str> {
    if let WriteKind::Log(task) = &job.kind { Some(task) } else { None }
}

fn fail(jobs: Vec<Job>, error: &Error) {
    tracing::error!(%error, "a commit failed");
    jobs.into_iter().for_each(|job| job.work.reply(Err(error.clone())));
}
