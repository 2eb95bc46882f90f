//! Decides when a turn has become hopeless: too long, too quiet, or retrying in vain.
//!
//! CLIs retry a refused key or a used-up quota for minutes. Their retries are not progress.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::{AgentSpec, Failure, FailureKind, text, trouble::Trouble};

/// How long a CLI may retry a refused login or quota. With its start-up this stays under 20 s.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// How long it may retry a server that fails.
pub(crate) const SERVER_PATIENCE: Duration = Duration::from_secs(120);
/// A provider's wait up to this long is sat out. A longer one ends the turn.
pub(crate) const SHORT_WAIT: Duration = Duration::from_secs(30);
/// One or two lines on standard error may be about anything.
const COMPLAINTS: u32 = 3;
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Shared by all that take part in one turn.
#[derive(Clone)]
pub(crate) struct Watch(Arc<Mutex<State>>);

struct State {
    started: Instant,
    active: Instant,
    /// Calls to the gateway that are under way.
    waits: usize,
    /// Calls to the model that have no answer yet.
    requests: usize,
    model_called: bool,
    model_answered: bool,
    spell: Option<Spell>,
}

/// Trouble with no progress in between.
struct Spell {
    latest: Trouble,
    since: Instant,
    patience: Duration,
    strikes: u32,
    /// Whether the proxy or an event reported it, and not just standard error.
    certain: bool,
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
        let state = State {
            started: now,
            active: now,
            waits: 0,
            requests: 0,
            model_called: false,
            model_answered: false,
            spell: None,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A sign of life.
    pub(crate) fn active(&self) {
        self.state().active = Instant::now();
    }

    /// A sign of life that may be no more than the noise of a retry.
    pub(crate) fn active_unless_troubled(&self) {
        let mut state = self.state();
        if state.spell.is_none() {
            state.active = Instant::now();
        }
    }

    /// A line that is no event: a refusal if its words say so, else a sign of life.
    pub(crate) fn complaint(&self, trouble: Trouble) {
        match trouble.kind {
            FailureKind::Error => self.active_unless_troubled(),
            _ => self.retrying(trouble, false),
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.state().waits > 0
    }

    /// The model has answered, so earlier trouble is over.
    pub(crate) fn recovered(&self) {
        let mut state = self.state();
        state.active = Instant::now();
        state.model_answered = true;
        state.spell = None;
    }

    /// Stops the idle timer while held.
    pub(crate) fn waiting(&self) -> Counted {
        self.state().waits += 1;
        Counted(self.clone(), |state| {
            state.waits -= 1;
            state.active = Instant::now();
        })
    }

    /// Held while a model call that may yet succeed is under way.
    pub(crate) fn requesting(&self) -> Counted {
        let mut state = self.state();
        state.requests += 1;
        state.model_called = true;
        Counted(self.clone(), |state| state.requests -= 1)
    }

    pub(crate) fn model_called(&self) -> bool {
        self.state().model_called
    }

    pub(crate) fn model_answered(&self) -> bool {
        self.state().model_answered
    }

    /// Ends the turn unless it recovers within `patience` of the first trouble.
    pub(crate) fn trouble(&self, trouble: Trouble, patience: Duration) {
        self.record(trouble, patience, true);
    }

    /// As [`Watch::trouble`], for a retry that only the CLI saw: it does the waiting itself.
    pub(crate) fn retrying(&self, trouble: Trouble, certain: bool) {
        let patience = match trouble.resets_in {
            _ if trouble.kind == FailureKind::Error => SERVER_PATIENCE,
            Some(wait) if wait > SHORT_WAIT => Duration::ZERO,
            wait => PATIENCE + wait.unwrap_or_default(),
        };
        if !self.model_called() {
            self.record(trouble, patience, certain);
        }
    }

    fn record(&self, latest: Trouble, patience: Duration, certain: bool) {
        let mut state = self.state();
        state.spell = Some(match state.spell.take() {
            Some(spell) if spell.latest.kind == latest.kind => Spell {
                latest,
                since: spell.since,
                patience: spell.patience.min(patience),
                strikes: spell.strikes.saturating_add(1),
                certain: certain || spell.certain,
            },
            _ => Spell { latest, since: Instant::now(), patience, strikes: 1, certain },
        });
    }

    /// The trouble that the turn has not recovered from.
    pub(crate) fn open_trouble(&self) -> Option<Trouble> {
        self.state().spell.as_ref().filter(|spell| spell.is_real()).map(|spell| spell.latest.clone())
    }

    /// Returns when the turn should be given up.
    pub(crate) async fn expired(&self, agent: &AgentSpec) -> Failure {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            if let Some(failure) = self.verdict(agent) {
                return failure;
            }
        }
    }

    fn verdict(&self, agent: &AgentSpec) -> Option<Failure> {
        let state = self.state();
        let passed =
            |since: Instant, limit: Option<Duration>| limit.filter(|limit| since.elapsed() >= *limit);
        let total = passed(state.started, agent.limits.turn_timeout);
        let idle = passed(state.active, agent.limits.idle_timeout).filter(|_| state.waits == 0);
        if let Some(spell) = state.spell.as_ref().filter(|spell| spell.is_real()) {
            let given_up = state.requests == 0 && state.waits == 0 && spell.since.elapsed() >= spell.patience;
            if given_up || total.or(idle).is_some() {
                return Some(spell.latest.clone().into_failure(agent));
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

impl Spell {
    fn is_real(&self) -> bool {
        self.certain || self.strikes >= COMPLAINTS
    }
}
