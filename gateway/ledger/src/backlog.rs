//! The writes that wait for a writer, and which of them goes next.
//!
//! Invariant: neither streamed text nor a lock that is held for long takes all writers from the other writes.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::{runtime::Handle, sync::Semaphore};

use crate::{
    attempt::{Answer, Attempt, Question, Writers, guard},
    error::Result,
    tx::Tx,
};

/// How many of a node's writers may wait for contended locks at once.
const MOST_WAITERS: usize = 2;
const MOST_LOGS_PER_COMMIT: usize = 100;
/// On SQLite so many go with any commit, so that text still flows under load.
const FEW_LOGS: usize = 4;
/// How many writes may have their questions answered at once.
const MOST_ASKERS: usize = 32;
/// A write whose questions change with every run gets its answers inside the transaction after so many.
const MOST_ROUNDS: u32 = 16;

/// When a concurrent write gets its turn.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteKind {
    /// In the order of arrival.
    Normal,
    /// Before all others, as a lease's renewal needs.
    Urgent,
    /// It touches only this task's log. Such writes share their commits, and hold up no other kind.
    Log(String),
}

pub(crate) trait Work: Send {
    /// Does the work, and keeps its result. Returns whether that is a success.
    fn run(&mut self, tx: &mut Tx) -> bool;
    /// Gives the caller the last run's result, unless its transaction has failed.
    fn reply(self: Box<Self>, transaction: Result<()>);
}

pub(crate) struct Job {
    pub(crate) work: Box<dyn Work>,
    pub(crate) kind: WriteKind,
    pub(crate) is_exclusive: bool,
    pub(crate) can_repeat: bool,
    /// The locks that it has had to wait for, in order. It takes them first.
    pub(crate) contended: Vec<String>,
    /// How often it has waited in vain, and since when.
    pub(crate) timeouts: u32,
    pub(crate) waiting_since: Option<Instant>,
    /// Set once a commit that it shared has failed.
    pub(crate) goes_alone: bool,
    pub(crate) has_reconnected: bool,
    pub(crate) answers: HashMap<String, Answer>,
    /// How often its questions have been answered.
    pub(crate) rounds: u32,
    pub(crate) runtime: Option<Handle>,
}

impl Job {
    /// One that cannot be repeated must find no lock in its way, so it is exclusive.
    pub(crate) fn new(work: Box<dyn Work>, kind: Option<WriteKind>) -> Self {
        Self {
            work,
            is_exclusive: kind.is_none(),
            can_repeat: kind.is_some(),
            kind: kind.unwrap_or(WriteKind::Normal),
            contended: Vec::new(),
            timeouts: 0,
            waiting_since: None,
            goes_alone: false,
            has_reconnected: false,
            answers: HashMap::new(),
            rounds: 0,
            runtime: Handle::try_current().ok(),
        }
    }

    pub(crate) fn attempt(&mut self, writers: Option<Arc<Writers>>) -> Attempt {
        Attempt {
            is_exclusive: self.is_exclusive,
            writers,
            may_ask: self.can_repeat && self.runtime.is_some() && self.rounds < MOST_ROUNDS,
            answers: std::mem::take(&mut self.answers),
            ..Attempt::default()
        }
    }
}

pub(crate) struct Backlog {
    state: Mutex<State>,
    arrived: Condvar,
    log_arrived: Condvar,
    askers: Semaphore,
    /// `None` on SQLite, whose one writer takes every kind.
    pub(crate) writers: Option<Arc<Writers>>,
}

#[derive(Default)]
struct State {
    normal: VecDeque<Job>,
    logs: VecDeque<Job>,
    /// Those that wait for a contended lock, each with the time of its next try.
    parked: VecDeque<(Instant, Job)>,
    /// How many writers have such a job, and the locks that those wait for.
    waiters: usize,
    awaited: HashSet<String>,
    is_closed: bool,
}

/// Counts a writer as waiting for contended locks, until it is dropped.
pub(crate) struct Waiter<'a> {
    backlog: &'a Backlog,
    locks: Vec<String>,
}

impl Backlog {
    pub(crate) fn new(writers: Option<Arc<Writers>>) -> Self {
        let (state, arrived, log_arrived) = Default::default();
        Self { state, arrived, log_arrived, askers: Semaphore::new(MOST_ASKERS), writers }
    }

    /// A closed backlog drops the job, and with it the answer.
    pub(crate) fn push(&self, job: Job) {
        let is_urgent = job.kind == WriteKind::Urgent;
        self.insert(job, is_urgent);
    }

    /// For a job that has had its turn already.
    pub(crate) fn push_again(&self, job: Job) {
        self.insert(job, true);
    }

    fn insert(&self, job: Job, is_first: bool) {
        let (is_log, mut state) = (matches!(job.kind, WriteKind::Log(_)), guard(&self.state));
        if state.is_closed {
            drop(state);
            return;
        }
        let jobs = if is_log { &mut state.logs } else { &mut state.normal };
        jobs.insert(if is_first { 0 } else { jobs.len() }, job);
        drop(state);
        if is_log && self.writers.is_some() { &self.log_arrived } else { &self.arrived }.notify_one();
    }

    /// Keeps a job until a writer can be spared to wait for its locks, and for `pause` at least.
    pub(crate) fn park(&self, job: Job, pause: Duration) {
        if let Some(writers) = &self.writers {
            let mut contended = guard(&writers.contended);
            job.contended.iter().for_each(|lock| *contended.entry(lock.clone()).or_default() += 1);
        }
        let mut state = guard(&self.state);
        if !state.is_closed {
            state.parked.push_back((Instant::now() + pause, job));
        }
        drop(state);
        self.arrived.notify_one();
    }

    /// Answers a job's questions where no write waits for that, and then has it run again.
    pub(crate) fn ask(self: &Arc<Self>, mut job: Job, questions: Vec<Question>) {
        let (backlog, Some(runtime)) = (Arc::clone(self), job.runtime.clone()) else { return };
        runtime.spawn(async move {
            let _place = backlog.askers.acquire().await;
            let answer = move || Vec::from_iter(questions.into_iter().map(|(name, work)| (name, work())));
            if let Ok(answers) = tokio::task::spawn_blocking(answer).await {
                job.answers.extend(answers);
                job.rounds += 1;
                backlog.push_again(job);
            }
        });
    }

    /// The writers end when they have done what is queued.
    pub(crate) fn close(&self) {
        guard(&self.state).is_closed = true;
        self.arrived.notify_all();
        self.log_arrived.notify_all();
    }

    /// For SQLite's writer. False once nothing more will come.
    pub(crate) fn wait_for_any(&self) -> bool {
        let is_idle = |state: &State| state.normal.is_empty() && state.logs.is_empty();
        !is_idle(&wait_while(&self.arrived, guard(&self.state), is_idle))
    }

    /// For SQLite's writer: the next job for a commit that has so many of each kind.
    pub(crate) fn next_for_group(&self, normal: usize, logs: usize) -> Option<Job> {
        let mut state = guard(&self.state);
        let holds_up_nobody = normal == 0 && state.normal.is_empty();
        let log = if logs < FEW_LOGS || holds_up_nobody { state.logs.pop_front() } else { None };
        log.or_else(|| state.normal.pop_front())
    }

    /// For PostgreSQL's writer of logs: the jobs of its next commit.
    pub(crate) fn next_logs(&self) -> Option<Vec<Job>> {
        let mut state = wait_while(&self.log_arrived, guard(&self.state), |state| state.logs.is_empty());
        let sharing = state.logs.iter().take(MOST_LOGS_PER_COMMIT).take_while(|job| !job.goes_alone).count();
        (!state.logs.is_empty()).then(|| state.logs.drain(..sharing.max(1)).collect())
    }

    /// For PostgreSQL's other writers.
    pub(crate) fn next(&self) -> Option<(Job, Option<Waiter<'_>>)> {
        let mut state = guard(&self.state);
        loop {
            let (now, mut soonest) = (Instant::now(), None::<Instant>);
            let mut free = state.parked.iter().enumerate().filter(|(_, (_, job))| {
                state.waiters < MOST_WAITERS && !job.contended.iter().any(|lock| state.awaited.contains(lock))
            });
            let due = free.find_map(|(index, (at, _))| {
                soonest = Some(soonest.map_or(*at, |soonest| soonest.min(*at)));
                (*at <= now).then_some(index)
            });
            if let Some((_, job)) = due.and_then(|index| state.parked.remove(index)) {
                state.waiters += 1;
                state.awaited.extend(job.contended.iter().cloned());
                // This writer may have been woken for another job.
                self.arrived.notify_one();
                let locks = job.contended.clone();
                return Some((job, Some(Waiter { backlog: self, locks })));
            }
            if let Some(job) = state.normal.pop_front() {
                return Some((job, None));
            }
            if state.is_closed {
                let parked = std::mem::take(&mut state.parked);
                drop((state, parked));
                return None;
            }
            state = match soonest {
                Some(at) => {
                    self.arrived.wait_timeout(state, at - now).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.arrived.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}

fn wait_while<'a>(
    signal: &Condvar,
    state: MutexGuard<'a, State>,
    is_idle: impl Fn(&State) -> bool,
) -> MutexGuard<'a, State> {
    signal
        .wait_while(state, |state| is_idle(state) && !state.is_closed)
        .unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(writers) = &self.backlog.writers {
            let mut contended = guard(&writers.contended);
            for lock in &self.locks {
                if let Some(count) = contended.remove(lock).filter(|count| *count > 1) {
                    contended.insert(lock.clone(), count - 1);
                }
            }
        }
        let mut state = guard(&self.backlog.state);
        state.waiters -= 1;
        state.awaited.retain(|lock| !self.locks.contains(lock));
    }
}
