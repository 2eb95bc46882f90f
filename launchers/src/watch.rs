//! Decides when a turn has become hopeless: too long, too quiet, or retrying in vain.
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
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// The same where only the CLI's reports tell, and the turn ends at the first one after it.
const REPORTED_PATIENCE: Duration = Duration::from_secs(7);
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
    /// Calls through the key proxy that have no answer yet.
    requests: usize,
    calls: Calls,
    spell: Option<Spell>,
}

/// How the calls through the key proxy have gone.
#[derive(PartialEq)]
enum Calls {
    None,
    Made,
    AllRefused(Trouble),
    Answered,
}

/// Who saw trouble, from the least reliable to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Witness {
    StandardError,
    Event,
    Proxy,
}

/// Trouble of one kind, with no progress in between.
struct Spell {
    latest: Trouble,
    witness: Witness,
    first: Instant,
    last: Instant,
    strikes: u32,
    patience: Duration,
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
            State { started: now, active: now, waits: 0, requests: 0, calls: Calls::None, spell: None };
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
        if !state.spell.as_ref().is_some_and(Spell::is_real) {
            state.active = Instant::now();
        }
    }

    /// The model is answering, so earlier trouble is over.
    pub(crate) fn recovered(&self) {
        let mut state = self.state();
        (state.active, state.spell) = (Instant::now(), None);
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

    /// The key proxy saw a call fail. The turn has `patience` from the first such to recover.
    pub(crate) fn refused(&self, trouble: Trouble, patience: Duration) {
        let mut state = self.state();
        if state.calls != Calls::Answered {
            state.calls = Calls::AllRefused(trouble.clone());
        }
        state.record(trouble, patience, Witness::Proxy);
    }

    /// An event of the CLI says that it will try again.
    pub(crate) fn retrying(&self, trouble: Trouble) {
        self.state().record_report(trouble, Witness::Event);
    }

    /// A line that is no event: a retry if its words say so, else a sign of life.
    pub(crate) fn complaint(&self, trouble: Trouble) {
        match trouble.kind {
            FailureKind::Error => self.active_unless_troubled(),
            _ => self.state().record_report(trouble, Witness::StandardError),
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
        self.state().spell.as_ref().filter(|spell| spell.is_real()).map(|spell| spell.latest.clone())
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
    fn record_report(&mut self, trouble: Trouble, witness: Witness) {
        let patience = match trouble.resets_in {
            _ if trouble.kind == FailureKind::Error => SERVER_PATIENCE,
            Some(wait) if wait > SHORT_WAIT => Duration::ZERO,
            _ => REPORTED_PATIENCE,
        };
        if self.calls == Calls::None {
            self.record(trouble, patience, witness);
        }
    }

    fn record(&mut self, latest: Trouble, patience: Duration, witness: Witness) {
        let last = Instant::now();
        self.spell = Some(match self.spell.take() {
            Some(spell) if spell.latest.kind == latest.kind => Spell {
                latest,
                last,
                witness: spell.witness.max(witness),
                strikes: spell.strikes.saturating_add(1),
                patience: spell.patience.min(patience),
                ..spell
            },
            _ => Spell { latest, witness, first: last, last, strikes: 1, patience },
        });
    }

    fn verdict(&self, agent: &AgentSpec) -> Option<Failure> {
        let passed =
            |since: Instant, limit: Option<Duration>| limit.filter(|limit| since.elapsed() >= *limit);
        let total = passed(self.started, agent.limits.turn_timeout);
        let idle = passed(self.active, agent.limits.idle_timeout).filter(|_| self.waits == 0);
        if let Some(spell) = self.spell.as_ref().filter(|spell| spell.is_real()) {
            let given_up = self.requests == 0 && self.waits == 0 && spell.is_hopeless();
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
        self.witness > Witness::StandardError || self.strikes >= COMPLAINTS
    }

    /// Only the proxy knows that silence after a retry is not a call that is going well.
    fn is_hopeless(&self) -> bool {
        let until =
            if self.witness == Witness::Proxy && self.strikes > 1 { Instant::now() } else { self.last };
        until - self.first >= self.patience
    }
}
