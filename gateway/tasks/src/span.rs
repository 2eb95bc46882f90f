//! Spans, and the [`Tracer`] that takes them when they end. [`crate::traces`] says which ones a task has.
//!
//! Invariant: a span holds only what [`Attribute`] lists, so no text of a request, an answer or a log is in one.

use std::{fmt, sync::Arc, time::SystemTime};

use hopgate_ledger::Tx;
use strum::IntoStaticStr;

/// Decides which traces are recorded, and takes their spans. It is called during commits, so it must not block.
pub trait Tracer: Send + Sync {
    /// Whether to record a request. `caller_samples` is the flag of its `traceparent`, if it has one.
    fn samples(&self, trace_id: u128, caller_samples: Option<bool>) -> bool;

    /// Takes a span that has ended.
    fn export(&self, span: EndedSpan);
}

/// A span in OpenTelemetry's terms.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct EndedSpan {
    /// Its trace, its own id and its flags.
    pub context: TraceContext,
    /// The caller's W3C `tracestate`, or empty.
    pub state: String,
    /// The id of its parent span.
    pub parent: Option<u64>,
    /// Whether that is the caller's.
    pub is_parent_remote: bool,
    /// The span of a caller whose message went to a task of another trace.
    pub link: Option<TraceContext>,
    /// The operation, and what it is about.
    pub name: String,
    /// Its role.
    pub kind: SpanKind,
    /// When it began.
    pub start: SystemTime,
    /// When it ended.
    pub end: SystemTime,
    /// By their names in OpenTelemetry's conventions, or else below `hopgate.`.
    pub attributes: Vec<(&'static str, AttributeValue)>,
    /// Whether the operation failed. The attribute `error.type` says how.
    pub has_failed: bool,
}

/// A span's role.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpanKind {
    /// Work in the gateway.
    Internal,
    /// A caller's request.
    Server,
    /// A request to another server.
    Client,
}

/// The value of a span's attribute.
#[derive(Debug, Clone, PartialEq)]
pub enum AttributeValue {
    /// A name or an id.
    Word(String),
    /// A whole number.
    Count(u64),
    /// An amount.
    Amount(f64),
}

impl From<&str> for AttributeValue {
    fn from(word: &str) -> Self {
        Self::Word(word.into())
    }
}

impl From<u64> for AttributeValue {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl From<f64> for AttributeValue {
    fn from(amount: f64) -> Self {
        Self::Amount(amount)
    }
}

/// All that a span can say. `docs/traces.md` describes each.
#[derive(Debug, Clone, Copy, IntoStaticStr)]
#[expect(missing_docs, reason = "each has its exported name beside it")]
pub enum Attribute {
    #[strum(serialize = "gen_ai.operation.name")]
    Operation,
    #[strum(serialize = "gen_ai.provider.name")]
    Provider,
    #[strum(serialize = "gen_ai.agent.name")]
    Agent,
    #[strum(serialize = "gen_ai.conversation.id")]
    Thread,
    #[strum(serialize = "gen_ai.request.model")]
    RequestModel,
    #[strum(serialize = "gen_ai.response.model")]
    ResponseModel,
    #[strum(serialize = "gen_ai.usage.input_tokens")]
    InputTokens,
    #[strum(serialize = "gen_ai.usage.cache_read.input_tokens")]
    CachedTokens,
    #[strum(serialize = "gen_ai.usage.output_tokens")]
    OutputTokens,
    #[strum(serialize = "gen_ai.tool.name")]
    Tool,
    #[strum(serialize = "gen_ai.tool.call.id")]
    ToolCall,
    #[strum(serialize = "server.address")]
    ServerAddress,
    #[strum(serialize = "server.port")]
    ServerPort,
    #[strum(serialize = "error.type")]
    Error,
    #[strum(serialize = "vcs.ref.head.revision")]
    Commit,
    #[strum(serialize = "hopgate.task.id")]
    Task,
    #[strum(serialize = "hopgate.client")]
    Client,
    #[strum(serialize = "hopgate.door")]
    Door,
    #[strum(serialize = "hopgate.hop")]
    Hop,
    #[strum(serialize = "hopgate.outcome")]
    Outcome,
    #[strum(serialize = "hopgate.turns")]
    Turns,
    #[strum(serialize = "hopgate.cost_usd")]
    Cost,
    #[strum(serialize = "hopgate.repository")]
    Repository,
    #[strum(serialize = "hopgate.attempt")]
    Attempt,
    #[strum(serialize = "hopgate.dropped_spans")]
    DroppedSpans,
}

/// What a W3C `traceparent` holds, and its `Display` is one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceContext {
    /// The trace.
    pub trace_id: u128,
    /// A span of it.
    pub span_id: u64,
    /// The trace flags.
    pub flags: u8,
}

impl TraceContext {
    pub(crate) const SAMPLED: u8 = 1;
    /// Says that the trace id is random. No other flag is defined, and unknown ones must not be passed on.
    pub(crate) const RANDOM: u8 = 2;

    /// Reads a `traceparent` that a door has checked.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix("00-")?.split('-');
        let trace_id = u128::from_str_radix(fields.next()?, 16).ok().filter(|id| *id != 0)?;
        let span_id = u64::from_str_radix(fields.next()?, 16).ok().filter(|id| *id != 0)?;
        Some(Self { trace_id, span_id, flags: u8::from_str_radix(fields.next()?, 16).ok()? })
    }

    pub(crate) fn is_sampled(self) -> bool {
        self.flags & Self::SAMPLED != 0
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace_id, self.span_id, self.flags)
    }
}

/// A span that ends when it is dropped. The default records nothing and costs nothing.
#[derive(Default)]
#[must_use = "a span ends when it is dropped"]
pub struct Span(Option<Box<Open>>);

struct Open {
    tracer: Arc<dyn Tracer>,
    span: EndedSpan,
}

impl Open {
    fn end(mut self, end: SystemTime) {
        // A clock can be set back.
        self.span.end = end.max(self.span.start);
        self.tracer.export(self.span);
    }
}

impl Span {
    /// Begins a span below `parent`.
    pub(crate) fn below(tracer: &Arc<dyn Tracer>, parent: TraceContext, state: &str, name: &str) -> Self {
        // The low half of a random UUID is never zero.
        let (span_id, now) = (uuid::Uuid::new_v4().as_u64_pair().1, SystemTime::now());
        let span = EndedSpan {
            context: TraceContext { span_id, ..parent },
            state: state.into(),
            parent: Some(parent.span_id),
            is_parent_remote: false,
            link: None,
            name: name.into(),
            kind: SpanKind::Internal,
            start: now,
            end: now,
            attributes: Vec::new(),
            has_failed: false,
        };
        Self(Some(Box::new(Open { tracer: Arc::clone(tracer), span })))
    }

    /// Begins a span below this one.
    pub fn child(&self, name: &str) -> Self {
        let below = |open: &Open| Self::below(&open.tracer, open.span.context, &open.span.state, name);
        self.0.as_deref().map(below).unwrap_or_default()
    }

    /// `None` if it records nothing.
    pub fn context(&self) -> Option<TraceContext> {
        self.0.as_ref().map(|open| open.span.context)
    }

    pub(crate) fn edit(&mut self, change: impl FnOnce(&mut EndedSpan)) -> &mut Self {
        if let Some(open) = &mut self.0 {
            change(&mut open.span);
        }
        self
    }

    /// Adds to its name what it is about, such as an agent or a tool.
    pub fn about(&mut self, subject: impl fmt::Display) -> &mut Self {
        self.edit(|span| span.name = format!("{} {subject}", span.name))
    }

    /// Sets its role.
    pub fn kind(&mut self, kind: SpanKind) -> &mut Self {
        self.edit(|span| span.kind = kind)
    }

    /// Has it begin earlier than it was made.
    pub fn since(&mut self, start: SystemTime) -> &mut Self {
        self.edit(|span| span.start = start)
    }

    /// Sets an attribute, or replaces it.
    pub fn set(&mut self, attribute: Attribute, value: impl Into<AttributeValue>) -> &mut Self {
        self.edit(|span| {
            let key: &str = attribute.into();
            span.attributes.retain(|(known, _)| *known != key);
            span.attributes.push((key, value.into()));
        })
    }

    /// Sets an attribute if it has a value.
    pub fn set_known(&mut self, attribute: Attribute, value: Option<impl Into<AttributeValue>>) -> &mut Self {
        match value {
            Some(value) => self.set(attribute, value),
            None => self,
        }
    }

    /// Marks it as failed. `kind` is a fixed word or a status code, never an error's message.
    pub fn fail(&mut self, kind: &str) -> &mut Self {
        self.edit(|span| span.has_failed = true).set(Attribute::Error, kind)
    }

    /// Ends it at a time that has passed.
    pub fn end_at(mut self, end: SystemTime) {
        if let Some(open) = self.0.take() {
            open.end(end);
        }
    }

    /// Ends it once the transaction has committed. One that is rolled back, or run again, leaves no span.
    pub(crate) fn end_with(mut self, tx: &mut Tx) {
        if let Some(open) = self.0.take() {
            tx.after_commit(move |committed| {
                if committed {
                    open.end(SystemTime::now());
                }
            });
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(open) = self.0.take() {
            open.end(SystemTime::now());
        }
    }
}
