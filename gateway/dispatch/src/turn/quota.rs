//! What an agent does when its quota is used up, if its operator has chosen: wait, or hand the task on.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use chrono::Utc;
use hopgate_launchers::{Failure, FailureKind};
use hopgate_ledger::Task;
use hopgate_tasks::rights;

use crate::{config::Config, runtime::Run, settings::Agent, shutdown::Shutdown, sync::lock};

/// The wait where the provider does not say when the quota returns.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// After this long an exhausted login is tried again, whatever the provider said.
const RETRY_AFTER: Duration = Duration::from_mins(15);
const RESUME_PROMPT: &str = "Your last turn was cut short by a rate limit. Go on from where you stopped.";

/// The agents whose quota is known to be used up, so that their next tasks do not each find it out.
#[derive(Default)]
pub(crate) struct Exhausted(Mutex<HashMap<String, (Instant, Failure)>>);

impl Exhausted {
    pub(super) fn note(&self, agent: &Agent, failure: &Failure) {
        // With nothing else to do, a task may as well try.
        if agent.fallback.is_some() || !agent.wait_for_quota.is_zero() {
            lock(&self.0).entry(agent.name.clone()).or_insert_with(|| (Instant::now(), failure.clone()));
        }
    }

    pub(super) fn failure(&self, agent: &str) -> Option<Failure> {
        let mut agents = lock(&self.0);
        let (since, mut failure) = agents.get(agent).map(|(at, failure)| (at.elapsed(), failure.clone()))?;
        failure.resets_in =
            failure.resets_in.and_then(|reset| reset.checked_sub(since)).filter(|_| since < RETRY_AFTER);
        if failure.resets_in.is_none() {
            agents.remove(agent);
            return None;
        }
        Some(failure)
    }
}

/// How long to wait before the turn is resumed, if that is within what the agent may wait.
pub(super) fn pause(agent: &Agent, failure: &Failure) -> Option<Duration> {
    let pause = failure.resets_in.unwrap_or(DEFAULT_WAIT.min(agent.wait_for_quota));
    (!agent.wait_for_quota.is_zero() && pause <= agent.wait_for_quota).then_some(pause)
}

pub(super) fn waiting_note(failure: &Failure, pause: Duration) -> String {
    format!("{} Waiting {} s for it to return{}.", failure.reason, pause.as_secs(), until(pause))
}

/// The task's status message for as long as it waits.
pub(super) fn waiting_status(agent: &Agent, pause: Duration) -> String {
    format!("Waiting for the quota of `{}`{}.", agent.name, until(pause))
}

fn until(pause: Duration) -> String {
    let end = chrono::TimeDelta::from_std(pause).ok().and_then(|pause| Utc::now().checked_add_signed(pause));
    end.map(|end| end.format(", until %F %R UTC").to_string()).unwrap_or_default()
}

/// `earlier` is what the turn that met the limit was to be told, such as a person's decision. It may not have heard it.
pub(super) fn resume_prompt(earlier: Option<&str>) -> String {
    match earlier {
        Some(earlier) if earlier.ends_with(RESUME_PROMPT) => earlier.into(),
        Some(earlier) => format!("{earlier}\n\n{RESUME_PROMPT}"),
        None => RESUME_PROMPT.into(),
    }
}

/// Waits without a slot. False if the task is canceled or the gateway begins to stop.
pub(super) async fn wait(run: &Run, shutdown: &Shutdown, pause: Duration) -> bool {
    let sleep = run.cancel.run_until_cancelled(tokio::time::sleep(pause));
    // Also while it is in line for its slot, which a drain may never give back.
    let waited = shutdown.draining.run_until_cancelled(run.without_slot(None, sleep)).await;
    waited.is_some() && !run.cancel.is_cancelled()
}

/// The agent that takes a task over. A fallback's own is never used, and any only within its caller's rights.
pub(super) fn fallback(config: &Config, task: &Task, failure: &Failure) -> Option<Arc<Agent>> {
    let is_fallback =
        task.next.earlier.last().map_or(task.worker != task.agent, |last| last.handoff.by.is_none());
    if is_fallback || !matches!(failure.kind, FailureKind::Quota | FailureKind::Login) {
        return None;
    }
    let fallback = config.agent(config.agent(&task.worker).ok()?.fallback.as_ref()?).ok()?;
    rights::may_use_agent(&task.terms.caller, &fallback.name).then_some(fallback)
}
