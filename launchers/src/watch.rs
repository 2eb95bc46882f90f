//! Decides when to end a turn: it runs too long, is silent too long, or retries without success.
//!
//! CLIs retry a refused key or a used-up quota for minutes. Their retries are not progress. But one
//! refusal proves little: it may have been a side request, or the retry may be a long, silent success.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::{AgentSpec, Failure, FailureKind, text, trouble::Trouble};

/// How long a CLI may retry a refused login or quota. With its start-up this stays under 20 s.
pub(crate) const RETRY_WINDOW: Duration = Duration::from_secs(10);
/// The same where only the CLI's reports tell, and the turn ends at the first one after it.
const REPORTED_RETRY_WINDOW: Duration = Duration::from_secs(7);
/// How long it may retry a server that fails.
pub(crate) const SERVER_RETRY_WINDOW: Duration = Duration::from_secs(120);
/// A provider's wait up to this long is honoured. A longer one ends the turn.
pub(crate) const SHORT_WAIT: Duration = Duration::from_secs(30);
/// One or two lines on standard error may be about anything.
const MIN_STDERR_FAILURES: u32 = 3;
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Shared by all that take part in one turn.
#[derive(Clone)]
pub(crate) struct Watch(Arc<Mutex<State>>);

struct State {
    started: Instant,
    active: Instant,
    /// Calls to the gateway that are under way.
    waits: usize,
    /// Calls through the key proxy that have no answer yet.
    requests: usize,
    calls: Calls,
    streak: Option<Streak>,
}

/// How the calls through the key proxy have gone.
#[derive(PartialEq)]
enum Calls {
    None,
    Made,
    AllRefused(Trouble),
    Answered,
}

/// What reported the trouble, from the least reliable to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reporter {
    StandardError,
    Event,
    Proxy,
}

/// Trouble of one kind, with no progress in between.
struct Streak {
    latest: Trouble,
    reporter: Reporter,
    first: Instant,
    last: Instant,
    failures: u32,
    retry_window: Duration,
}

/// Undoes its count when dropped.
pub(crate) struct Counted(Watch, fn(&mut State));

impl Drop for Counted {
    fn drop(&mut self) {
        self.1(&mut self.0.state());
    }
}

impl Watch {
    pub(crate) fn new() -> Self {
        let now = Instant::now();
        let state =
            State { started: now, active: now, waits: 0, requests: 0, calls: Calls::None, streak: None };
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records activity, which restarts the idle timer.
    pub(crate) fn active(&self) {
        self.state().active = Instant::now();
    }

    /// Records activity that may be only the output of a retry.
    pub(crate) fn active_unless_troubled(&self) {
        let mut state = self.state();
        if !state.streak.as_ref().is_some_and(Streak::is_confirmed) {
            state.active = Instant::now();
        }
    }

    /// The model is answering, so earlier trouble is over.
    pub(crate) fn recovered(&self) {
        let mut state = self.state();
        (state.active, state.streak) = (Instant::now(), None);
    }

    /// Stops the idle timer while held.
    pub(crate) fn waiting(&self) -> Counted {
        self.state().waits += 1;
        Counted(self.clone(), |state| {
            state.waits -= 1;
            state.active = Instant::now();
        })
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.state().waits > 0
    }

    /// Held while a call through the key proxy may yet succeed.
    pub(crate) fn requesting(&self) -> Counted {
        let mut state = self.state();
        state.requests += 1;
        if state.calls == Calls::None {
            state.calls = Calls::Made;
        }
        Counted(self.clone(), |state| state.requests -= 1)
    }

    /// The key proxy saw a call succeed.
    pub(crate) fn answered(&self) {
        self.state().calls = Calls::Answered;
        self.recovered();
    }

    /// The key proxy saw a call fail. The turn has `retry_window` from the first such to recover.
    pub(crate) fn refused(&self, trouble: Trouble, retry_window: Duration) {
        let mut state = self.state();
        if state.calls != Calls::Answered {
            state.calls = Calls::AllRefused(trouble.clone());
        }
        state.record(trouble, retry_window, Reporter::Proxy);
    }

    /// An event of the CLI says that it will try again.
    pub(crate) fn retrying(&self, trouble: Trouble) {
        self.state().record_report(trouble, Reporter::Event);
    }

    /// A line that is no event: a retry if its words say so, else activity.
    pub(crate) fn stray_line(&self, trouble: Trouble) {
        if trouble.kind == FailureKind::Error {
            self.active_unless_troubled();
        } else {
            self.state().record_report(trouble, Reporter::StandardError);
        }
    }

    pub(crate) fn model_called(&self) -> bool {
        self.state().calls != Calls::None
    }

    pub(crate) fn model_answered(&self) -> bool {
        self.state().calls == Calls::Answered
    }

    /// Why the last call failed, if none succeeded.
    pub(crate) fn only_refusal(&self) -> Option<Trouble> {
        if let Calls::AllRefused(trouble) = &self.state().calls { Some(trouble.clone()) } else { None }
    }

    /// The trouble that the turn has not recovered from.
    pub(crate) fn open_trouble(&self) -> Option<Trouble> {
        self.state()
            .streak
            .as_ref()
            .filter(|streak| streak.is_confirmed())
            .map(|streak| streak.latest.clone())
    }

    /// Returns when the turn should be given up.
    pub(crate) async fn expired(&self, agent: &AgentSpec) -> Failure {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            if let Some(failure) = self.state().verdict(agent) {
                return failure;
            }
        }
    }
}

impl State {
    /// What the CLI says counts only where the proxy sees nothing itself.
    fn record_report(&mut self, trouble: Trouble, reporter: Reporter) {
        let retry_window = match trouble.resets_in {
            _ if trouble.kind == FailureKind::Error => SERVER_RETRY_WINDOW,
            Some(wait) if wait > SHORT_WAIT => Duration::ZERO,
            _ => REPORTED_RETRY_WINDOW,
        };
        if self.calls == Calls::None {
            self.record(trouble, retry_window, reporter);
        }
    }

    fn record(&mut self, latest: Trouble, retry_window: Duration, reporter: Reporter) {
        let last = Instant::now();
        self.streak = Some(match self.streak.take() {
            Some(streak) if streak.latest.kind == latest.kind => Streak {
                latest,
                last,
                reporter: streak.reporter.max(reporter),
                failures: streak.failures.saturating_add(1),
                retry_window: streak.retry_window.min(retry_window),
                ..streak
            },
            _ => Streak { latest, reporter, first: last, last, failures: 1, retry_window },
        });
    }

    fn verdict(&self, agent: &AgentSpec) -> Option<Failure> {
        let passed =
            |since: Instant, limit: Option<Duration>| limit.filter(|limit| since.elapsed() >= *limit);
        let total = passed(self.started, agent.limits.turn_timeout);
        let idle = passed(self.active, agent.limits.idle_timeout).filter(|_| self.waits == 0);
        if let Some(streak) = self.streak.as_ref().filter(|streak| streak.is_confirmed()) {
            let given_up = self.requests == 0 && self.waits == 0 && streak.has_expired();
            if given_up || total.or(idle).is_some() {
                return Some(streak.latest.clone().into_failure(agent));
            }
        }
        let (reason, key) = match (total, idle) {
            (Some(limit), _) => {
                (format!("the turn took longer than {}", text::duration(limit)), "turn_timeout")
            }
            (_, Some(limit)) => (format!("the agent was idle for {}", text::duration(limit)), "idle_timeout"),
            _ => return None,
        };
        Some(Failure::new(FailureKind::Timeout, reason, format!("Ask it to continue, or raise `{key}`.")))
    }
}

impl Streak {
    fn is_confirmed(&self) -> bool {
        self.reporter > Reporter::StandardError || self.failures >= MIN_STDERR_FAILURES
    }

    /// Only the proxy knows that silence after a retry is not a call that is going well.
    fn has_expired(&self) -> bool {
        let until =
            if self.reporter == Reporter::Proxy && self.failures > 1 { Instant::now() } else { self.last };
        until - self.first >= self.retry_window
    }
}
