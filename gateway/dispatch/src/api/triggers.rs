//! The door for triggers' webhooks, and what an operator can do with triggers: list them, and run one now.

use std::time::Duration;

use hopgate_ledger::{Caller, Scope, State, Tx};
use hopgate_tasks::{
    Error, Result, Trigger, TriggerKind, rights,
    rows::new_id,
    text,
    triggers::{self, Cause, Fired},
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::{
    dispatcher::Dispatcher,
    triggers::{places, schedules, webhooks},
};

const LONGEST_KEY: usize = 256;

/// A trigger, and what it has done.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TriggerReport {
    /// Its name.
    pub name: String,
    /// What it waits for.
    pub on: TriggerKind,
    /// `None` is the agent that last pushed.
    pub agent: Option<String>,
    /// Its `repos`.
    pub repos: Vec<String>,
    /// A schedule's pattern and time zone, or the name of a label.
    pub detail: Option<String>,
    /// When it last made a task, in milliseconds since 1970.
    pub last_fired_at: Option<i64>,
    /// When a schedule is next due.
    pub next_at: Option<i64>,
    /// Latest first.
    pub events: Vec<TriggerEventReport>,
}

/// What became of one event.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TriggerEventReport {
    /// When it was decided.
    pub at: i64,
    /// What happened, in one line.
    pub what: String,
    /// The task that it made.
    pub task: Option<String>,
    /// That task's state now.
    pub state: Option<State>,
    /// Why it made no task, or why the task was rejected or waits for a person.
    pub reason: Option<String>,
}

/// One call of a webhook. Start from the default and set the rest.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WebhookEvent {
    /// The caller's name for the event. A repeat returns the first task.
    pub key: Option<String>,
    /// Which of the trigger's repositories it is about.
    pub repo: Option<String>,
    /// What is quoted to the agent.
    pub body: Vec<u8>,
}

/// The answer to a call of a webhook.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum WebhookReceipt {
    /// The id of the event's task.
    Task(String),
    /// The trigger's rate is used up for this long.
    TooMany(Duration),
}

impl Dispatcher {
    /// Every trigger, with up to `events` of its latest events.
    pub async fn triggers(&self, caller: &Caller, events: usize) -> Result<Vec<TriggerReport>> {
        rights::require(caller, Scope::Admin)?;
        let config = self.store.config();
        self.store
            .read(move |tx| config.rules.triggers.iter().map(|it| report(tx, it, events)).collect())
            .await
    }

    /// Fires a schedule or a webhook now, as its own client. Returns what became of it in each repository.
    pub async fn run_trigger(
        &self,
        caller: &Caller,
        name: &str,
        event: WebhookEvent,
    ) -> Result<Vec<TriggerEventReport>> {
        rights::require(caller, Scope::Admin)?;
        let trigger = self.ready_trigger(name)?;
        let (name, on) = (&trigger.name, trigger.on);
        if on.is_forge_event() {
            return Err(Error::Invalid(format!(
                "`{name}` needs a `{on}` event from the forge; only a schedule or a webhook can be run by hand"
            )));
        }
        if on == TriggerKind::Schedule && !event.body.is_empty() {
            return Err(Error::Invalid(format!("`{name}` is a schedule, and takes no data; leave it out")));
        }
        let places = if on == TriggerKind::Schedule && event.repo.is_none() {
            places::all(&self.store, &trigger).await?
        } else {
            let repo = places::chosen(&trigger, event.repo.as_deref())?;
            let name = repo.as_ref().map(ToString::to_string).unwrap_or_default();
            vec![(name, places::place(&self.store, repo).await)]
        };
        let (key, what) = (new_id(), format!("run by {}", caller.actor()));
        let cause = Cause::Person { name: caller.id.clone(), said_at: None };
        let ran = self.store.write(move |rules, tx| {
            let mut all = Vec::new();
            if on == TriggerKind::Schedule {
                all = schedules::run(rules, tx, &trigger, (&key, &what), &cause, places)?;
            } else if let Some((_, place)) = places.into_iter().next() {
                let fired = webhooks::fire(rules, tx, &trigger, (&key, &what), cause, place, &event.body)?;
                all.push((what, fired));
            }
            let report = |(what, fired)| match fired {
                Fired::Task(task) | Fired::Repeat(task) => {
                    event_report(tx, tx.now(), what, Some(task.id), None)
                }
                Fired::Refused(why) => event_report(tx, tx.now(), what, None, Some(why.to_string())),
            };
            all.into_iter().map(report).collect()
        });
        ran.await
    }

    /// Checks a webhook's secret, so that a door need read no body for a caller that lacks it.
    ///
    /// A wrong one is [`Error::Forbidden`]. It is not recorded, since anyone could fill the list that way.
    pub fn check_trigger_secret(&self, name: &str, secret: &str) -> Result<()> {
        let config = self.store.config();
        let own = config.rules.trigger(name).ok().and_then(|trigger| trigger.secret.as_ref());
        let own = own.ok_or_else(|| Error::NotFound(format!("the webhook `{}`", text::line(name, 80))))?;
        // How long digests take to compare says nothing about the secret.
        if text::digest([own.expose_secret()]) != text::digest([secret]) {
            return Err(Error::Forbidden(
                "send this trigger's `secret` as `Authorization: Bearer SECRET`".into(),
            ));
        }
        Ok(())
    }

    /// Records why a door has refused a call that had the webhook's secret.
    pub async fn refuse_trigger_event(&self, name: &str, secret: &str, reason: String) -> Result<()> {
        self.check_trigger_secret(name, secret)?;
        let trigger = self.ready_trigger(name)?;
        self.store
            .write(move |rules, tx| triggers::skip(rules, tx, &trigger, &new_id(), "a call", &reason))
            .await
    }

    /// Makes the task for a call of a webhook, and returns once it is stored.
    pub async fn fire_webhook(
        &self,
        name: &str,
        secret: &str,
        event: WebhookEvent,
    ) -> Result<WebhookReceipt> {
        self.check_trigger_secret(name, secret)?;
        let trigger = self.ready_trigger(name)?;
        let (key, what) = match event.key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
            Some(key) if key.len() > LONGEST_KEY => {
                let reason = format!("`Idempotency-Key` may have at most {LONGEST_KEY} bytes");
                self.refuse_trigger_event(name, secret, reason.clone()).await?;
                return Err(Error::Invalid(reason));
            }
            Some(key) => (format!("key:{}", text::digest([key])), format!("a call with the key {key}")),
            None => (new_id(), "a call".to_owned()),
        };
        // A repeat and a call over the rate are answered before the forge is asked anything.
        let (copy, own_key) = (trigger.clone(), key.clone());
        let answered = self.store.write(move |rules, tx| {
            if let Some(first) = triggers::fired(tx, &copy, &own_key)? {
                return Ok(Some(WebhookReceipt::Task(first.id)));
            }
            let rate = copy.requests_per_minute;
            let wait =
                if rate > 0 { tx.count_request(&format!("trigger {}", copy.name), rate)? } else { None };
            let Some(wait) = wait else { return Ok(None) };
            // A flood is one entry a minute.
            let key = format!("flood:{}", tx.now() / 60_000);
            let reason =
                format!("more than {rate} came in a minute; raise `requests_per_minute` to take them");
            triggers::skip(rules, tx, &copy, &key, "calls", &reason)?;
            Ok(Some(WebhookReceipt::TooMany(Duration::from_millis(wait.max(0).unsigned_abs()))))
        });
        if let Some(receipt) = answered.await? {
            return Ok(receipt);
        }
        let place =
            async { places::place(&self.store, places::chosen(&trigger, event.repo.as_deref())?).await }
                .await;
        let fired = self.store.write(move |rules, tx| {
            webhooks::fire(rules, tx, &trigger, (&key, &what), Cause::Service, place, &event.body)
        });
        match fired.await? {
            Fired::Task(task) | Fired::Repeat(task) => Ok(WebhookReceipt::Task(task.id)),
            Fired::Refused(refusal) => Err(refusal),
        }
    }

    fn ready_trigger(&self, name: &str) -> Result<Trigger> {
        let trigger = self.store.config().rules.trigger(name)?.clone();
        if self.store.shutdown().draining.is_cancelled() {
            return Err(hopgate_ledger::Error::Closed.into());
        }
        Ok(trigger)
    }
}

fn report(tx: &Tx, trigger: &Trigger, most: usize) -> Result<TriggerReport> {
    let events = tx.trigger_events(&trigger.name)?;
    Ok(TriggerReport {
        name: trigger.name.clone(),
        on: trigger.on,
        agent: trigger.agent.clone(),
        repos: trigger.repos.clone(),
        detail: trigger.schedule.as_ref().map(ToString::to_string).or_else(|| trigger.label.clone()),
        last_fired_at: events.iter().find(|event| event.task.is_some()).map(|event| event.at),
        next_at: schedules::next_run(tx, trigger)?,
        events: events
            .into_iter()
            .take(most)
            .map(|event| event_report(tx, event.at, event.what, event.task, event.reason))
            .collect::<Result<_>>()?,
    })
}

fn event_report(
    tx: &Tx,
    at: i64,
    what: String,
    task: Option<String>,
    reason: Option<String>,
) -> Result<TriggerEventReport> {
    let stored = task.as_deref().map(|id| tx.task(id)).transpose()?.flatten();
    let stopped = stored.as_ref().filter(|task| matches!(task.state, State::Rejected | State::AuthRequired));
    let reason = reason.or_else(|| Some(text::line(stopped?.note.lines().next()?, 500)));
    Ok(TriggerEventReport { at, what, task, state: stored.map(|task| task.state), reason })
}
