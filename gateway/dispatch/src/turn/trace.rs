//! The spans of one turn: its own, and one for each model call and tool call among its events.
//!
//! Invariant: a name that an agent or its model chose gets into a span only through [`TurnTrace::plain`].

use std::{collections::HashMap, sync::Arc};

use futures::StreamExt;
use hopgate_launchers::{Ending, Event, Events, ModelCall, ToolCall, ToolState, Turn, Usage};
use hopgate_ledger::Task;
use hopgate_tasks::{
    SpanKind,
    traces::{self, Attribute, Span},
};

use crate::{config::Config, failure, settings::Agent};

/// Below one turn, so that an agent in a loop cannot crowd out other tasks' spans for long.
const MOST_SPANS: u64 = 2000;
const LONGEST_NAME: usize = 128;

pub(super) struct TurnTrace {
    config: Arc<Config>,
    span: Span,
    has_tool_names: bool,
    /// Those that are running, by the call's id.
    tools: HashMap<String, Span>,
    children: u64,
    has_ended: bool,
}

impl TurnTrace {
    /// Begins the turn's span and makes it the parent of what the turn calls. `None` if the task is not recorded.
    pub(super) fn begin(
        config: Arc<Config>,
        agent: &Agent,
        task: &Task,
        turn: &mut Turn,
    ) -> Option<Box<Self>> {
        let operation = if agent.is_workflow { "invoke_workflow" } else { "invoke_agent" };
        let mut span = traces::span(&config.rules, task, operation);
        (turn.traceparent, turn.reports_model_calls) = (Some(span.context()?.to_string()), true);
        let (spec, is_remote) = (agent.spec.as_ref(), agent.runner.needs().remote);
        let provider = match spec.map(|spec| spec.launcher.name()) {
            Some("claude") => "anthropic",
            Some("codex") => "openai",
            Some("gemini" | "antigravity") => "gcp.gen_ai",
            Some("grok") => "x_ai",
            Some(launcher) => launcher,
            None if is_remote => "a2a",
            None => "hopgate",
        };
        span.about(&agent.name)
            .kind(if is_remote { SpanKind::Client } else { SpanKind::Internal })
            .set(Attribute::Operation, operation)
            .set(Attribute::Provider, provider)
            .set(Attribute::Agent, &*agent.name)
            .set(Attribute::Thread, &*task.thread);
        let has_tool_names = spec.is_some_and(|spec| spec.launcher.has_tool_names());
        let mut trace =
            Self { config, span, has_tool_names, tools: HashMap::new(), children: 0, has_ended: false };
        let model =
            turn.model.as_deref().or_else(|| spec?.usual_model()).and_then(|model| trace.plain(model));
        trace.span.set_known(Attribute::RequestModel, model);
        Some(Box::new(trace))
    }

    /// The same events. The spans end when they are dropped.
    pub(super) fn follow(mut self: Box<Self>, events: Events) -> Events {
        events.inspect(move |event| self.see(event)).boxed()
    }

    /// `name`, if it looks like a name or an id and holds no secret.
    fn plain<'a>(&self, name: &'a str) -> Option<&'a str> {
        let is_plain = (1..=LONGEST_NAME).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@+[]".contains(c));
        (is_plain && self.config.rules.masker.mask(name) == name).then_some(name)
    }

    fn see(&mut self, event: &Event) {
        if let Event::ModelCall(call) = event {
            self.model_call(call);
        } else if let Event::ToolCall(call) = event {
            self.tool_call(call);
        } else if let Event::Usage(usage) = event {
            set_usage(&mut self.span, usage);
        } else if let Event::Result(ending) = event {
            self.has_ended = true;
            let outcome = match ending {
                Ending::Question(_) => "question",
                Ending::Canceled => "canceled",
                Ending::SessionGone => "session-gone",
                Ending::Failed(cause) => {
                    let outcome: &str = failure::outcome(cause.kind).into();
                    self.span.fail(outcome);
                    outcome
                }
                Ending::Done | _ => "ok",
            };
            self.span.set(Attribute::Outcome, outcome);
        }
    }

    fn child(&mut self, operation: &str) -> Option<Span> {
        self.children += 1;
        if self.children > MOST_SPANS {
            self.span.set(Attribute::DroppedSpans, self.children - MOST_SPANS);
            return None;
        }
        let mut span = self.span.child(operation);
        span.set(Attribute::Operation, operation);
        Some(span)
    }

    fn model_call(&mut self, call: &ModelCall) {
        let Some(mut span) = self.child(call.operation) else { return };
        if let Some(model) = call.requested_model.as_deref().and_then(|model| self.plain(model)) {
            span.about(model).set(Attribute::RequestModel, model);
        }
        span.since(call.start)
            .kind(SpanKind::Client)
            .set(Attribute::Provider, call.provider)
            .set(Attribute::ServerAddress, &*call.host)
            .set_known(Attribute::ServerPort, call.port.map(u64::from))
            .set_known(Attribute::ResponseModel, call.model.as_deref().and_then(|model| self.plain(model)));
        if let Some(usage) = &call.usage {
            set_usage(&mut span, usage);
        }
        if let Some(error) = &call.error {
            span.fail(error);
        }
        span.end_at(call.end);
    }

    fn tool_call(&mut self, call: &ToolCall) {
        if call.state != ToolState::Started {
            if let Some(mut span) = self.tools.remove(&call.id)
                && call.state == ToolState::Failed
            {
                span.fail("tool_error");
            }
        } else if let Some(mut span) = self.child("execute_tool") {
            let name = self.plain(&call.name).filter(|_| self.has_tool_names).unwrap_or("other");
            span.about(name).set(Attribute::Tool, name).set_known(Attribute::ToolCall, self.plain(&call.id));
            self.tools.insert(call.id.clone(), span);
        }
    }
}

impl Drop for TurnTrace {
    fn drop(&mut self) {
        for (_, mut span) in self.tools.drain() {
            span.fail("unfinished");
        }
        if !self.has_ended {
            self.span.fail("interrupted");
        }
    }
}

fn set_usage(span: &mut Span, usage: &Usage) {
    span.set(Attribute::InputTokens, usage.input_tokens)
        .set(Attribute::CachedTokens, usage.cached_tokens)
        .set(Attribute::OutputTokens, usage.output_tokens);
}
