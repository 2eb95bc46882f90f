//! Masks a turn's events and stores them, as many to a commit as have arrived.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, stream::Fuse};
use hopgate_launchers::{self as launchers, Ending, Events, Failure, FailureKind, Session};
use hopgate_ledger::{AuditKind, Event, Spent, ToolCall, ToolState, Topic, Tx, WriteKind};
use hopgate_tasks::{
    Change, Result, Rules, budget, lifecycle,
    mask::{MaskedStream, Masker},
    notes,
    replies::Summary,
    rows::load_task,
    steering, text,
};
use serde_json::json;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{runtime::Run, settings::Agent, store::Store};

const MOST_PER_COMMIT: usize = 256;
/// A commit takes no more events once it has this many bytes. On SQLite all other writes wait for it.
const LARGEST_COMMIT: usize = 256 << 10;
/// Keeps an event small enough for every client, even with each character escaped.
const LONGEST_CHUNK: usize = 256 << 10;
/// A longer reply is read ahead of the transaction that ends its task.
const LONG_REPLY: usize = 256 << 10;
const LONGEST_PROGRESS: usize = 8 << 10;
/// How many of the models that one turn calls are told apart.
const MOST_MODELS: usize = 16;
/// Text that follows a commit this closely waits for more, so that a fast model does not cost a commit a word.
const TEXT_INTERVAL: Duration = Duration::from_millis(25);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// Usage often comes just before the result, and work that is paid for should not be thrown away.
const BUDGET_GRACE: Duration = Duration::from_secs(1);

/// How a task's turns came out.
#[derive(Clone)]
pub(super) enum Ended {
    Turn(Ending),
    OverBudget(String),
    /// A cancel or a stop came during the wait for the quota, when no turn was running.
    WaitInterrupted,
}

/// What is to be stored next.
#[derive(Default)]
pub(super) struct Records {
    pub(super) events: Vec<Event>,
    /// Those that stay on the task.
    pub(super) notes: Vec<(Topic, String)>,
    pub(super) show_progress: bool,
    /// Whether a steering message came during the turn.
    pub(super) is_steered: bool,
    /// The steering messages that the model has been given.
    heard: Vec<u64>,
    used: Vec<Spent>,
    /// The turn's [`budget::estimate`], if it has changed.
    estimate: Option<f64>,
    /// The model that the turn has used most.
    model: Option<String>,
    /// With the last audit entry that it knows of.
    session: Option<(Session, u64)>,
    summary: Option<Summary>,
}

impl Records {
    /// Returns the budget that the turn has passed, if any.
    pub(super) fn store(&self, rules: &Rules, tx: &mut Tx, id: &str) -> Result<Option<String>> {
        if !self.is_only_text() {
            // The thread's lock before the log's, as every other write takes them.
            load_task(tx, id)?;
        }
        // First, so that what the model does next stands after them in the log.
        if !self.heard.is_empty() {
            let mut task = load_task(tx, id)?;
            steering::mark_sent(tx, &mut task, |seq| self.heard.contains(&seq))?;
        }
        for event in &self.events {
            tx.append(id, event.clone())?;
        }
        if self.is_only_text() {
            return Ok(None);
        }
        let mut task = load_task(tx, id)?;
        for event in &self.events {
            let (kind, detail) = match event {
                Event::Tool(call) => (
                    AuditKind::Tool,
                    json!({ "tool": call.name, "input": text::cut(&call.input, 1000), "state": call.state }),
                ),
                Event::Refused(what) => (AuditKind::Refusal, json!({ "reason": what })),
                Event::Asked(_)
                | Event::Status(_)
                | Event::Text(_)
                | Event::Artifact(_)
                | Event::Note(_)
                | _ => continue,
            };
            lifecycle::audit(tx, &task, kind, &task.worker, &detail)?;
        }
        for (topic, note) in &self.notes {
            notes::keep(rules, tx, &mut task, *topic, note)?;
        }
        if let Some(summary) = &self.summary {
            summary.store(tx, &mut task)?;
        }
        if let Some((session, seen)) = &self.session {
            tx.save_session(&task.thread, &task.seat(), session, *seen)?;
        }
        if self.show_progress {
            lifecycle::notify(rules, tx, &task, Change::Progress)?;
        }
        if self.model.is_some() && task.next.model.is_none() {
            task.next.model.clone_from(&self.model);
            tx.update_task(&task)?;
        }
        if self.used.is_empty() && self.estimate.is_none() {
            return Ok(None);
        }
        if let Some(estimate) = self.estimate {
            budget::set_estimate(rules, tx, &mut task, estimate)?;
        }
        self.used.iter().try_for_each(|more| budget::book(rules, tx, &mut task, more))?;
        tx.update_task(&task)?;
        budget::exceeded(rules, tx, &task, budget::Check::DuringTurn)
    }

    fn is_only_text(&self) -> bool {
        self.events.iter().all(|event| matches!(event, Event::Text(_)))
            && self.heard.is_empty()
            && self.notes.is_empty()
            && !self.show_progress
            && self.used.is_empty()
            && self.estimate.is_none()
            && self.model.is_none()
            && self.session.is_none()
            && self.summary.is_none()
    }

    fn add_text(&mut self, mut text: &str) {
        while !text.is_empty() {
            let (chunk, rest) = text.split_at(text.floor_char_boundary(LONGEST_CHUNK));
            match self.events.last_mut() {
                Some(Event::Text(last)) if last.len() + chunk.len() <= LONGEST_CHUNK => last.push_str(chunk),
                _ => self.events.push(Event::Text(chunk.into())),
            }
            text = rest;
        }
    }
}

pub(super) struct Recorder<'a> {
    store: &'a Store,
    run: &'a Run,
    agent: &'a Agent,
    seen: u64,
    reply: MaskedStream,
    reply_size: usize,
    booked: Spent,
    estimate: f64,
    /// The tokens of each model that has answered. CLIs call a small one on the side.
    models: BTreeMap<String, u64>,
    /// Whether the turn has done what only a model does.
    used_model: bool,
    has_session: bool,
    records: Records,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(store: &'a Store, run: &'a Run, agent: &'a Agent, seen: u64) -> Self {
        Self {
            store,
            run,
            agent,
            seen,
            reply: MaskedStream::default(),
            reply_size: 0,
            booked: Spent::default(),
            estimate: 0.0,
            models: BTreeMap::new(),
            used_model: false,
            has_session: false,
            records: Records::default(),
        }
    }

    /// Returns the ending, and the last records for the transaction that stores it.
    pub(super) async fn record(
        mut self,
        events: Events,
        stop: &CancellationToken,
    ) -> Result<(Ended, Records)> {
        let has_forge = self.store.config().rules.has_forge();
        let mut events = events.fuse();
        let (mut progress_due, mut progress_changed) = (Instant::now() + PROGRESS_INTERVAL, true);
        let mut over_budget: Option<(String, Instant)> = None;
        let mut text_due = Instant::now();
        let ending = loop {
            let stop_at = over_budget.as_ref().map_or(progress_due, |(_, at)| *at);
            let batch = tokio::select! {
                biased;
                () = sleep_until(stop_at), if over_budget.is_some() && !stop.is_cancelled() => {
                    stop.cancel();
                    continue;
                }
                () = sleep_until(progress_due), if progress_changed && has_forge => {
                    (progress_due, progress_changed) = (Instant::now() + PROGRESS_INTERVAL, false);
                    self.records.show_progress = true;
                    Some(Vec::new())
                }
                batch = next_batch(&mut events) => batch,
                () = sleep_until(text_due), if !self.records.events.is_empty() => Some(Vec::new()),
            };
            let Some(batch) = batch else {
                let remedy = "Try again, and report it if it happens again.";
                break Ending::Failed(Failure::new(
                    FailureKind::Error,
                    "The agent's runner ended with no result.",
                    remedy,
                ));
            };
            let config = self.store.config();
            if let Some(ending) = batch.into_iter().find_map(|event| self.add(&config.rules.masker, event)) {
                break ending;
            }
            self.update_estimate(self.used_model);
            let (now, chunks) = (Instant::now(), self.records.events.len());
            if self.records.is_only_text() && (chunks == 0 || (chunks == 1 && now < text_due)) {
                continue;
            }
            if chunks > 0 {
                text_due = now + TEXT_INTERVAL;
            }
            let (records, id) = (std::mem::take(&mut self.records), self.run.task.clone());
            progress_changed |= !records.notes.is_empty()
                || records.events.iter().any(|event| !matches!(event, Event::Text(_)));
            let kind = if records.is_only_text() { WriteKind::Log(id.clone()) } else { WriteKind::Normal };
            if let Some(why) =
                self.store.write_retrying_as(kind, move |rules, tx| records.store(rules, tx, &id)).await?
            {
                over_budget.get_or_insert((why, Instant::now() + BUDGET_GRACE));
            }
        };
        let rest = self.reply.finish(&self.store.config().rules.masker);
        self.records.add_text(&rest);
        self.records.model =
            self.models.iter().max_by_key(|(_, tokens)| **tokens).map(|(model, _)| model.clone());
        self.update_estimate(match &ending {
            Ending::Done | Ending::Question(_) | Ending::SessionGone => false,
            // A model may think for the whole of a turn and show nothing.
            Ending::Failed(failure) if failure.kind == FailureKind::Timeout => {
                self.used_model || self.has_session
            }
            Ending::Failed(_) | Ending::Canceled | _ => self.used_model,
        });
        let ended = match (ending, over_budget) {
            (Ending::Canceled, Some((why, _))) => Ended::OverBudget(why),
            (ending, _) => Ended::Turn(ending),
        };
        if self.reply_size > LONG_REPLY {
            self.read_ahead().await?;
        }
        Ok((ended, self.records))
    }

    /// Stores the rest of the reply, and reads all of it where that holds up no write.
    async fn read_ahead(&mut self) -> Result<()> {
        let (records, id) = (std::mem::take(&mut self.records), self.run.task.clone());
        self.store.write_retrying(move |rules, tx| records.store(rules, tx, &id)).await?;
        let (config, id) = (self.store.config(), self.run.task.clone());
        let read = move |tx: &Tx| Summary::read_ahead(&config.rules, tx, &load_task(tx, &id)?);
        self.records.summary = Some(self.store.read_retrying(read).await?);
        Ok(())
    }

    fn update_estimate(&mut self, cut_short: bool) {
        let estimate = budget::estimate(&self.booked, self.agent.prices, cut_short);
        if estimate != self.estimate {
            (self.estimate, self.records.estimate) = (estimate, Some(estimate));
        }
    }

    /// Returns the ending when it comes.
    fn add(&mut self, masker: &Masker, event: launchers::Event) -> Option<Ending> {
        let short = |text: &str| text::cut(&masker.mask(text), LONGEST_PROGRESS);
        self.has_session |= matches!(event, launchers::Event::Session(_));
        // Only a bare model is given the history. Other text may be a script's.
        self.used_model |= matches!(event, launchers::Event::ToolCall(_))
            || (matches!(event, launchers::Event::Text(_)) && self.agent.runner.needs().history);
        match event {
            launchers::Event::Text(chunk) => {
                self.reply_size += chunk.len();
                self.records.add_text(&self.reply.push(masker, &chunk));
            }
            launchers::Event::ToolCall(reported) => {
                let state = match reported.state {
                    launchers::ToolState::Started => ToolState::Started,
                    launchers::ToolState::Done => ToolState::Done,
                    launchers::ToolState::Failed | _ => ToolState::Failed,
                };
                let (id, name) = (text::line(&reported.id, 200), text::line(&short(&reported.name), 200));
                let call = ToolCall::new(id, name, short(&reported.input), short(&reported.output), state);
                self.records.events.push(Event::Tool(call));
            }
            launchers::Event::Usage(launchers::Usage {
                input_tokens,
                cached_tokens,
                output_tokens,
                cost_usd,
                ..
            }) => {
                let usage = budget::Usage { input_tokens, cached_tokens, output_tokens, cost_usd };
                self.records.used.push(budget::growth(&mut self.booked, &usage, self.agent.prices))
            }
            launchers::Event::Session(session) => self.records.session = Some((session, self.seen)),
            launchers::Event::Note(note) => self.records.notes.push((Topic::Turn, short(&note))),
            launchers::Event::Progress(news) => self.records.events.push(Event::Note(short(&news))),
            launchers::Event::Refused(what) => self.records.events.push(Event::Refused(short(&what))),
            launchers::Event::Heard(seq) => self.records.heard.push(seq),
            launchers::Event::Result(ending) => return Some(ending),
            launchers::Event::ModelCall(call) => {
                if let (Some(model), Some(usage)) = (call.model.or(call.requested_model), call.usage) {
                    let model = text::line(&short(&model), 200);
                    if self.models.len() < MOST_MODELS || self.models.contains_key(&model) {
                        let tokens = self.models.entry(model).or_default();
                        *tokens =
                            tokens.saturating_add(usage.input_tokens).saturating_add(usage.output_tokens);
                    }
                }
            }
            _ => {}
        }
        None
    }
}

/// The next event, and those that have arrived with it.
async fn next_batch(events: &mut Fuse<Events>) -> Option<Vec<launchers::Event>> {
    let first = events.next().await?;
    let (mut bytes, mut batch) = (size(&first), vec![first]);
    while batch.len() < MOST_PER_COMMIT
        && bytes < LARGEST_COMMIT
        && let Some(Some(event)) = events.next().now_or_never()
    {
        bytes += size(&event);
        batch.push(event);
    }
    Some(batch)
}

fn size(event: &launchers::Event) -> usize {
    use launchers::Event::{
        Heard, ModelCall, Note, Progress, Refused, Result, Session, Text, ToolCall, Usage,
    };
    match event {
        Text(text) | Note(text) | Progress(text) | Refused(text) => text.len(),
        ToolCall(call) => call.input.len() + call.output.len(),
        Heard(_) | ModelCall(_) | Usage(_) | Session(_) | Result(_) | _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_backlog_of_text_is_taken_in_small_batches() {
        let text = launchers::Event::Text("y".repeat(LARGEST_COMMIT / 4));
        let (mut events, mut lengths) = (futures::stream::repeat(text).take(9).boxed().fuse(), Vec::new());
        while let Some(batch) = next_batch(&mut events).await {
            lengths.push(batch.len());
        }
        assert_eq!(lengths, [4, 4, 1]);
    }
}
