//! The events that every CLI's output is translated to.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// What a turn reports.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The next piece of the answer. Joined as they are, the pieces are the whole answer.
    /// A CLI's error message is never text.
    Text(String),
    /// A tool call began or ended.
    ToolCall(ToolCall),
    /// What this turn has used so far. A later one replaces an earlier one.
    Usage(Usage),
    /// The session that the next turn can resume. A later one replaces an earlier one.
    Session(Session),
    /// Something that a person should know, also after the turn, such as a skipped line.
    Note(String),
    /// Something that matters only while the turn runs, such as a retry.
    Progress(String),
    /// Something that the turn tried and was refused: a host, a command or a tool.
    Refused(String),
    /// The model has been given the message that was [offered](crate::Inbox::offer) with this number.
    Heard(u64),
    /// A call to the model has ended. It is sent only if the turn [asks](crate::Turn::reports_model_calls).
    ModelCall(Box<ModelCall>),
    /// The turn is over.
    Result(Ending),
}

/// One tool call, as it stands.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The same on a call's start and end.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments in short, such as the command line.
    pub input: String,
    /// The start of what it returned.
    pub output: String,
    /// How far it is.
    pub state: ToolState,
}

/// How far a tool call is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolState {
    /// It is running.
    #[default]
    Started,
    /// It returned.
    Done,
    /// It returned an error.
    Failed,
}

/// A call to a model that has ended. It holds nothing that the model was asked or has answered.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ModelCall {
    /// In the words of OpenTelemetry's GenAI conventions, such as `chat`.
    pub operation: &'static str,
    /// The maker of the API that was spoken, whoever serves it.
    pub provider: &'static str,
    /// The server's host.
    pub host: String,
    /// Its port.
    pub port: Option<u16>,
    /// The model that the request names. The agent chooses this text.
    pub requested_model: Option<String>,
    /// The model that the answer names.
    pub model: Option<String>,
    /// When the request began.
    pub start: SystemTime,
    /// When the answer ended.
    pub end: SystemTime,
    /// What the answer says that it used.
    pub usage: Option<Usage>,
    /// The HTTP status of a refusal, or a word for another failure.
    pub error: Option<String>,
}

/// Tokens and cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens that the model read, cached ones included.
    pub input_tokens: u64,
    /// The part of the input that came from a cache.
    pub cached_tokens: u64,
    /// Tokens that the model wrote.
    pub output_tokens: u64,
    /// In US dollars. `None` where the CLI does not know.
    pub cost_usd: Option<f64>,
}

/// What a runner needs to continue a conversation. The caller stores it as JSON and hands it back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Session {
    /// The CLI's own id for it.
    pub id: String,
    /// The session's total so far, for a CLI that reports totals and not turns.
    pub used: Usage,
    /// A remote task that waits for the next turn's answer.
    pub waiting_task: Option<String>,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The agent finished.
    Done,
    /// The agent asks its caller this, and the next turn brings the answer.
    Question(String),
    /// [`Turn::cancel`](crate::Turn::cancel) ended it.
    Canceled,
    /// The session to resume is gone, and nothing was done. A cold turn is safe.
    SessionGone,
    /// It did not work.
    Failed(Failure),
}

/// Why a turn failed, in words fit for a public thread: no keys and no paths of the host.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// Which kind.
    pub kind: FailureKind,
    /// What happened.
    pub reason: String,
    /// What a person can do about it.
    pub remedy: String,
    /// When a quota returns, if the provider said so.
    pub resets_in: Option<Duration>,
}

impl Failure {
    /// A failure with no known reset time.
    pub fn new(kind: FailureKind, reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), remedy: remedy.into(), resets_in: None }
    }
}

/// The kinds of failure, each with its own remedy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// Anything else.
    Error,
    /// The key or login was refused or is missing.
    Login,
    /// A rate limit or quota is used up.
    Quota,
    /// The turn took, or was silent, too long.
    Timeout,
    /// Too much output, memory or disk, or too many processes.
    Limit,
    /// The sandbox could not start.
    Sandbox,
    /// The repository's set-up or one of its services failed.
    Environment,
}
