//! A task's place in its trace, and the spans that its changes of state make.
//!
//! A task's own span is stored at its admission and exported when it settles, by whichever node settles it. All other
//! spans begin and end on one node, below that one.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hopgate_ledger::{Door, State, Task, TaskSpan, Tx};

pub use crate::span::{Attribute, Span};
use crate::{
    rules::Rules,
    span::{SpanKind, TraceContext},
    text,
};

/// Begins a span below a task's own.
pub fn span(rules: &Rules, task: &Task, name: &str) -> Span {
    let Some((tracer, own)) = rules.tracer.as_ref().zip(context(task).filter(|own| own.is_sampled())) else {
        return Span::default();
    };
    let mut span = Span::below(tracer, own, task.terms.tracestate.as_deref().unwrap_or_default(), name);
    span.set(Attribute::Task, &*task.id);
    span
}

/// The `traceparent` of a task's own span, or with tracing off its caller's.
pub fn traceparent(task: &Task) -> Option<&String> {
    task.terms.span.as_ref().map(|span| &span.traceparent).or(task.terms.traceparent.as_ref())
}

fn context(task: &Task) -> Option<TraceContext> {
    TraceContext::parse(&task.terms.span.as_ref()?.traceparent)
}

/// The span of a new task: below that of the task that asked for it, else below its caller's, else a trace's first.
pub(crate) fn place(
    rules: &Rules,
    task: &Task,
    parent: Option<&Task>,
    began: SystemTime,
) -> Option<TaskSpan> {
    let tracer = rules.tracer.as_ref()?;
    let digest = text::digest(["span", &task.id]);
    let own_trace = u128::from_str_radix(digest.get(..32)?, 16).ok()?.max(1);
    let span_id = u64::from_str_radix(digest.get(32..48)?, 16).ok()?.max(1);
    let (above, trace_id, flags) = match parent.and_then(context) {
        // A chain is recorded whole or not at all.
        Some(asker) => (Some(asker), asker.trace_id, asker.flags),
        None => {
            let caller = task.terms.traceparent.as_deref().and_then(TraceContext::parse);
            let trace_id = caller.map_or(own_trace, |caller| caller.trace_id);
            let is_sampled = tracer.samples(trace_id, caller.map(TraceContext::is_sampled));
            let random = caller.map_or(0, |caller| caller.flags & TraceContext::RANDOM);
            (caller, trace_id, if is_sampled { random | TraceContext::SAMPLED } else { random })
        }
    };
    Some(TaskSpan::new(
        TraceContext { trace_id, span_id, flags }.to_string(),
        above.map(|above| above.to_string()),
        began.duration_since(UNIX_EPOCH).ok()?.as_micros().try_into().ok()?,
    ))
}

/// A request has become a task, or has gone to one. `sender` is the `traceparent` of the latter kind.
pub(crate) fn admitted(rules: &Rules, tx: &mut Tx, task: &Task, began: SystemTime, sender: Option<&str>) {
    let mut span = span(rules, task, "admit");
    span.since(began).edit(|span| span.link = sender.and_then(TraceContext::parse));
    span.end_with(tx);
}

/// A task leaves the queue. This comes before the change of its state.
pub(crate) fn dequeued(rules: &Rules, tx: &mut Tx, task: &Task) {
    since_last_change(rules, tx, task, "queue").end_with(tx);
}

/// A task no longer waits for what its outcome says. This comes before the change of its state.
pub(crate) fn waited(rules: &Rules, tx: &mut Tx, task: &Task) {
    let mut span = since_last_change(rules, tx, task, "wait");
    if let Some(outcome) = task.outcome {
        span.about(outcome);
    }
    span.end_with(tx);
}

/// The ledger's clock gives only the length, as it may differ from the node's, which times the other spans.
fn since_last_change(rules: &Rules, tx: &Tx, task: &Task, name: &str) -> Span {
    let length = Duration::from_millis(tx.now().saturating_sub(task.updated_at).try_into().unwrap_or(0));
    let mut span = span(rules, task, name);
    span.edit(|span| span.start = span.start.checked_sub(length).unwrap_or(span.start));
    span
}

/// Ends the task's own span.
pub(crate) fn settled(rules: &Rules, tx: &mut Tx, task: &Task) {
    let Some((stored, own)) = task.terms.span.as_ref().zip(context(task)) else { return };
    let is_called = matches!(task.door, Door::A2a | Door::Mcp);
    let outcome = task.outcome.map(<&str>::from);
    let mut span = span(rules, task, "task");
    span.edit(|span| {
        span.context = own;
        span.parent = stored.parent.as_deref().and_then(TraceContext::parse).map(|parent| parent.span_id);
        span.is_parent_remote = is_called && span.parent.is_some();
        span.start = UNIX_EPOCH.checked_add(Duration::from_micros(stored.began)).unwrap_or(span.start);
    })
    .about(&task.agent)
    .kind(if is_called { SpanKind::Server } else { SpanKind::Internal })
    .set(Attribute::Agent, &*task.agent)
    .set(Attribute::Thread, &*task.thread)
    .set(Attribute::Client, &*task.terms.caller.client)
    .set(Attribute::Door, <&str>::from(task.door))
    .set(Attribute::Hop, u64::from(task.hop))
    .set(Attribute::Turns, task.spent.turns)
    .set_known(Attribute::Outcome, outcome)
    // A workflow's cost is the sum of its steps', which have spans of their own.
    .set_known(Attribute::Cost, task.spent.cost_usd.filter(|_| task.spent.steps == 0));
    if let (State::Failed | State::Rejected, Some(outcome)) = (task.state, outcome) {
        span.fail(outcome);
    }
    span.end_with(tx);
}
