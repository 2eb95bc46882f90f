//! What can happen to a task, in the form in which its log stores it.

use crate::checks::CheckSummary;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::IntoStaticStr;

use crate::{
    spent::Spent,
    task::{Outcome, State, Task},
};

/// Something that happened to a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Event {
    /// The request, or an answer to the agent's question.
    Asked(Asked),
    /// Its state changed.
    Status(Status),
    /// The next piece of the reply.
    Text(String),
    /// A tool call began or ended.
    Tool(ToolCall),
    /// Progress.
    Note(String),
    /// Something that the turn tried and was refused.
    Refused(String),
    /// A file that the task made, such as its patch.
    Artifact(File),
}

/// What a caller said.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Asked {
    /// Who said it.
    pub author: String,
    /// The text.
    pub text: String,
    /// The caller's id for the message.
    pub message_id: Option<String>,
    /// The message as its door wants it back for the history.
    pub message: Option<Value>,
    /// Files that came with it.
    pub files: Vec<File>,
    /// Whether it steers a task that had asked nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub steers: bool,
}

impl Asked {
    /// Plain words, with no message and no files.
    pub fn new(author: impl Into<String>, text: impl Into<String>) -> Self {
        Self { author: author.into(), text: text.into(), ..Self::default() }
    }

    /// The same, with the caller's id for the message.
    pub fn with_message_id(self, message_id: Option<String>) -> Self {
        Self { message_id, ..self }
    }

    /// The same, with the message as its door wants it back.
    pub fn with_message(self, message: Option<Value>) -> Self {
        Self { message, ..self }
    }

    /// The same, with files.
    pub fn with_files(self, files: Vec<File>) -> Self {
        Self { files, ..self }
    }
}

/// A task's state at one moment. The fields are those of [`Task`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// [`Task::state`].
    pub state: State,
    /// [`Task::outcome`].
    pub outcome: Option<Outcome>,
    /// [`Task::note`].
    pub note: String,
    /// [`Task::approval`].
    pub approval: Option<String>,
    /// [`Task::spent`].
    pub spent: Spent,
    /// [`Next::pull`](crate::Next::pull).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull: Option<String>,
    /// [`Next::check`](crate::Next::check).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckSummary>,
}

impl From<&Task> for Status {
    fn from(task: &Task) -> Self {
        let Task { state, outcome, spent, .. } = *task;
        let (note, approval, pull) = (task.note.clone(), task.approval.clone(), task.next.pull.clone());
        Self { state, outcome, note, approval, spent, pull, check: task.next.check }
    }
}

/// One tool call, as it stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolCall {
    /// The same on a call's start and end.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments in short.
    pub input: String,
    /// The start of what it returned.
    pub output: String,
    /// How far it is.
    pub state: ToolState,
}

impl ToolCall {
    /// A tool call with all its parts.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        input: impl Into<String>,
        output: impl Into<String>,
        state: ToolState,
    ) -> Self {
        Self { id: id.into(), name: name.into(), input: input.into(), output: output.into(), state }
    }
}

/// How far a tool call is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

/// A file that came with a request, or that a task made.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct File {
    /// Its name, unique among a task's artifacts.
    pub name: String,
    /// Its media type.
    pub media_type: String,
    /// Its bytes.
    #[serde(with = "base64_text")]
    pub content: Vec<u8>,
}

impl File {
    /// A file with all its parts.
    pub fn new(name: impl Into<String>, media_type: impl Into<String>, content: Vec<u8>) -> Self {
        Self { name: name.into(), media_type: media_type.into(), content }
    }
}

mod base64_text {
    use base64::{Engine, engine::general_purpose::STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        STANDARD.decode(String::deserialize(from)?).map_err(D::Error::custom)
    }
}

/// An event with its place in the log.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// Consecutive from 1.
    pub seq: u64,
    /// When it was stored.
    pub at: i64,
    /// What happened.
    pub event: Event,
}
