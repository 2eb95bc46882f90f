//! What is known of a running turn. Readers and the proxy write to it, and it sends out the events.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde_json::Value;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

use super::summarize;
use crate::{
    Event, ModelCall, Session, ToolCall, ToolState, Usage, agent::check_name, clock::Clock, inbox::Inbox,
    text, trouble::Trouble, watch::Watch,
};

const TOOL_NAME: usize = 200;
/// More than is ever shown, so that a secret is masked whole before the text is cut again.
const TOOL_INPUT: usize = 8 << 10;
const TOOL_OUTPUT: usize = 8 << 10;
/// Of different notes and refusals. A turn that loops on them must not fill the ledger.
const MAX_NOTICES: usize = 200;

/// What the CLI itself says of its turn.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Outcome {
    Done,
    Question(String),
    SessionGone,
    Failed(Trouble),
}

#[derive(Clone)]
pub(crate) struct Report {
    events: UnboundedSender<Event>,
    state: Arc<Mutex<State>>,
    ended: CancellationToken,
    pub(crate) watch: Watch,
}

#[derive(Default)]
struct State {
    session: Session,
    /// The session's usage before this turn.
    used_before: Usage,
    /// This turn's usage as the CLI states it, as the key proxy has counted it, and as it was last sent.
    stated: Usage,
    metered: Usage,
    sent: Usage,
    outcome: Option<Outcome>,
    clock: Clock,
    has_text: bool,
    new_message: bool,
    calls: HashMap<String, ToolCall>,
    has_calls: bool,
    notices: HashSet<String>,
    inbox: Inbox,
}

impl Report {
    pub(crate) fn new(resumed: Option<Session>) -> (Self, UnboundedReceiver<Event>) {
        let (events, receiver) = mpsc::unbounded_channel();
        let session = resumed.unwrap_or_default();
        let state = Arc::new(Mutex::new(State { used_before: session.used, session, ..State::default() }));
        (Self { events, state, ended: CancellationToken::new(), watch: Watch::new() }, receiver)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    pub(crate) fn set_clock(&self, clock: Clock) {
        self.state().clock = clock;
    }

    pub(crate) fn set_inbox(&self, inbox: Inbox) {
        self.state().inbox = inbox;
    }

    /// The CLI has taken up the message with this UUID.
    pub(super) fn heard(&self, uuid: &str) {
        let state = self.state();
        if let Some(number) = state.inbox.heard(uuid).filter(|_| state.outcome.is_none()) {
            self.send(Event::Heard(number));
        }
    }

    /// Ends the CLI's input. Returns whether it has messages that it has yet to answer.
    pub(crate) fn close_inbox(&self) -> bool {
        self.state().inbox.close()
    }

    pub(super) fn clock(&self) -> Clock {
        self.state().clock.clone()
    }

    pub(crate) fn text(&self, text: &str) {
        let mut state = self.state();
        if text.is_empty() || state.outcome.is_some() {
            return;
        }
        let gap = if std::mem::take(&mut state.new_message) && state.has_text { "\n\n" } else { "" };
        state.has_text = true;
        self.watch.recovered();
        self.send(Event::Text(format!("{gap}{text}")));
    }

    /// The next text begins a paragraph.
    pub(crate) fn new_message(&self) {
        self.state().new_message = true;
    }

    pub(crate) fn tool_started(&self, id: &str, name: &str, input: &Value) {
        let call = ToolCall {
            id: text::shorten(id, TOOL_NAME),
            name: text::shorten(name, TOOL_NAME),
            input: text::shorten(&summarize(input), TOOL_INPUT),
            ..ToolCall::default()
        };
        let mut state = self.state();
        (state.has_calls, state.new_message) = (true, true);
        self.watch.recovered();
        if state.calls.insert(call.id.clone(), call.clone()).is_none() {
            self.send(Event::ToolCall(call));
        }
    }

    pub(crate) fn tool_ended(&self, id: &str, output: &Value, failed: bool) {
        let Some(call) = self.state().calls.remove(&text::shorten(id, TOOL_NAME)) else { return };
        let state = if failed { ToolState::Failed } else { ToolState::Done };
        self.send(Event::ToolCall(ToolCall {
            output: text::shorten(&summarize(output), TOOL_OUTPUT),
            state,
            ..call
        }));
    }

    /// The CLI's own rules refused a call that has started.
    pub(crate) fn tool_denied(&self, id: &str) {
        let call = self.state().calls.get(id).cloned().unwrap_or_default();
        self.denied(&call.name, &call.input.into());
    }

    pub(crate) fn denied(&self, tool: &str, input: &Value) {
        self.refused(&format!("The tool `{tool}` was denied: {}", summarize(input)));
    }

    pub(crate) fn session(&self, id: Option<&str>) {
        let mut state = self.state();
        if let Some(id) = id.filter(|id| *id != state.session.id && check_name("session", id).is_ok()) {
            state.session = Session { id: id.to_owned(), ..Session::default() };
            state.used_before = Usage::default();
            self.send(Event::Session(state.session.clone()));
        }
    }

    /// What the CLI says that this turn has used so far.
    pub(crate) fn usage(&self, usage: Usage) {
        let mut state = self.state();
        state.stated = Usage { cost_usd: usage.cost_usd.filter(|cost| *cost > 0.0), ..usage };
        self.send_usage_if_changed(&mut state);
    }

    /// Adds what the key proxy has seen, for the next [`Report::send_usage`].
    pub(crate) fn metered(&self, more: Usage) {
        let mut state = self.state();
        state.metered = state.metered.plus(more);
    }

    pub(crate) fn model_call(&self, call: ModelCall) {
        self.send(Event::ModelCall(Box::new(call)));
    }

    pub(crate) fn send_usage(&self) {
        self.send_usage_if_changed(&mut self.state());
    }

    /// The larger count holds. Tokens that the CLI has not priced cost as much as those that it has.
    fn send_usage_if_changed(&self, state: &mut State) {
        let tokens = |usage: Usage| (usage.input_tokens as f64 + usage.output_tokens as f64).max(1.0);
        let mut used = state.stated.at_least(state.metered);
        if state.stated.has_tokens() {
            used.cost_usd = used.cost_usd.map(|cost| cost * (tokens(used) / tokens(state.stated)));
        }
        if std::mem::replace(&mut state.sent, used) != used {
            self.send(Event::Usage(used));
        }
    }

    /// What the whole session has used, from which this turn's share follows.
    pub(crate) fn session_usage(&self, total: Usage) {
        let mut state = self.state();
        if total == Usage::default() {
            return;
        }
        // A total that fell was started afresh by the CLI.
        let before = Some(state.used_before).filter(|before| before.input_tokens <= total.input_tokens);
        // The share also has the earlier turns that were cut short, and the proxy has counted those already.
        state.stated = if state.metered.has_tokens() {
            Usage::default()
        } else {
            total.minus(before.unwrap_or_default())
        };
        self.send_usage_if_changed(&mut state);
        state.session.used = total;
        if !state.session.id.is_empty() {
            self.send(Event::Session(state.session.clone()));
        }
    }

    pub(crate) fn note(&self, note: &str) {
        self.notice(note, Event::Note);
    }

    pub(crate) fn progress(&self, news: &str) {
        self.notice(news, Event::Progress);
    }

    pub(crate) fn refused(&self, what: &str) {
        self.notice(what, Event::Refused);
    }

    fn notice(&self, notice: &str, event: fn(String) -> Event) {
        let notice = text::one_line(notice);
        let mut state = self.state();
        if state.notices.len() < MAX_NOTICES && state.notices.insert(notice.clone()) {
            self.send(event(notice));
            if state.notices.len() == MAX_NOTICES {
                self.send(Event::Refused("Further notes and refusals of this turn are not recorded.".into()));
            }
        }
    }

    /// The CLI says that it will call its model again.
    pub(crate) fn retrying(&self, trouble: Trouble) {
        if !self.watch.model_called() {
            self.progress(&format!("Retrying: {}", trouble.message));
        }
        self.watch.retrying(trouble);
    }

    /// Only the first outcome counts.
    pub(crate) fn end(&self, outcome: Outcome) {
        self.state().outcome.get_or_insert(outcome);
        self.ended.cancel();
    }

    pub(crate) fn fail(&self, status: Option<u64>, message: &str) {
        let message =
            if message.trim().is_empty() { "the CLI reported an error, and no cause" } else { message };
        self.end(Outcome::Failed(Trouble::new(status, message)));
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        self.state().outcome.clone()
    }

    pub(crate) fn has_text(&self) -> bool {
        self.state().has_text
    }

    /// Whether the agent has said or done anything.
    pub(crate) fn has_progress(&self) -> bool {
        let state = self.state();
        state.has_text || state.has_calls
    }
}

impl Usage {
    fn has_tokens(self) -> bool {
        self.input_tokens > 0 || self.output_tokens > 0
    }

    /// Each count raised to that of `other`.
    pub(crate) fn at_least(self, other: Self) -> Self {
        self.plus(other.minus(self))
    }

    /// The tokens beyond those of `other`, with no cost.
    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_sub(other.output_tokens),
            cost_usd: None,
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd: [self.cost_usd, other.cost_usd].into_iter().flatten().reduce(|a, b| a + b),
        }
    }
}
