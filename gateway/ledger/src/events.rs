//! Each task's append-only log. Adding to it never touches the task's row.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::IntoStaticStr;

use crate::{
    Notice, Outcome, Spent, State, Task, Tx,
    error::Result,
    sql::{Row, params},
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
}

impl From<&Task> for Status {
    fn from(task: &Task) -> Self {
        let Task { state, outcome, spent, .. } = *task;
        Self { state, outcome, spent, note: task.note.clone(), approval: task.approval.clone() }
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

impl Tx<'_> {
    /// Adds to a task's log, and returns the event's number.
    pub fn append(&mut self, task: &str, event: Event) -> Result<u64> {
        let (seq, at) = (self.last_event(task)? + 1, self.now());
        let (kind, body): (&str, _) = ((&event).into(), serde_json::to_string(&event)?);
        self.execute("INSERT INTO events VALUES ($1, $2, $3, $4, $5)", params![task, seq, at, kind, body])?;
        self.amend(|recent| &mut recent.last_events, task, |last| *last = seq);
        self.notify(Notice::Event(task.into(), Arc::new(Update { seq, at, event })));
        Ok(seq)
    }

    /// The number of a task's latest event.
    pub fn last_event(&self, task: &str) -> Result<u64> {
        let sql = "SELECT seq FROM events WHERE task = $1 ORDER BY seq DESC LIMIT 1";
        let load = || Ok(self.one(sql, params![task], |row| row.count())?.or(Some(0)));
        Ok(self.recall(|recent| &mut recent.last_events, task, load)?.unwrap_or(0))
    }

    /// A task's next `limit` events after the one numbered `after`.
    pub fn events(&self, task: &str, after: u64, limit: u32) -> Result<Vec<Update>> {
        let sql = "SELECT seq, at, body FROM events WHERE task = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        self.all(sql, params![task, after, limit], read)
    }

    /// A task's latest tool call, note or refusal.
    pub fn latest_progress(&self, task: &str) -> Result<Option<Event>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND kind IN ('tool', 'note', 'refused') \
                   ORDER BY seq DESC LIMIT 1";
        self.one(sql, params![task], |row| row.json())
    }

    /// A task's request, then the answers that it was given.
    pub fn requests(&self, task: &str) -> Result<Vec<Asked>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND kind = 'asked' ORDER BY seq";
        let events = self.all(sql, params![task], |row| row.json())?.into_iter();
        Ok(events
            .filter_map(|event| if let Event::Asked(asked) = event { Some(asked) } else { None })
            .collect())
    }

    /// Visits a task's events in order, but for its progress. Without `output`, also but for its text and files.
    pub fn each_event(&self, task: &str, output: bool, mut visit: impl FnMut(Update)) -> Result<()> {
        let sql = if output {
            "SELECT seq, at, body FROM events WHERE task = $1 \
             AND kind <> 'tool' AND kind <> 'note' AND kind <> 'refused' ORDER BY seq"
        } else {
            "SELECT seq, at, body FROM events WHERE task = $1 AND (kind = 'asked' OR kind = 'status') ORDER BY seq"
        };
        self.each(sql, params![task], |row| read(row).map(&mut visit).map(|()| true))
    }

    /// The reply's text in the events after `after`, up to and with `through`.
    pub fn reply(&self, task: &str, after: u64, through: u64) -> Result<String> {
        let sql = "SELECT body FROM events WHERE task = $1 AND seq > $2 AND seq <= $3 AND kind = 'text' ORDER BY seq";
        let mut reply = String::new();
        self.each(sql, params![task, after, through], |row| {
            if let Event::Text(text) = row.json()? {
                reply.push_str(&text);
            }
            Ok(true)
        })?;
        Ok(reply)
    }
}

fn read(row: &mut Row) -> Result<Update> {
    Ok(Update { seq: row.count()?, at: row.get()?, event: row.json()? })
}
