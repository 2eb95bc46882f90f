//! Dispatch's tasks and events as the types of A2A 1.0.

use std::collections::HashMap;

use chrono::DateTime;
use hopgate_agent_cards::{
    EXTENSION_KEY,
    v1::{
        Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
        TaskStatusUpdateEvent,
    },
};
use hopgate_dispatch::{Asked, Event, Snapshot, State, Status, ToolCall, ToolState, Update, Wait};
use hopgate_ledger::Repository;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::parts;

const REPLY: &str = "reply";

pub(super) const STATES: [(State, TaskState); 8] = [
    (State::Submitted, TaskState::Submitted),
    (State::Working, TaskState::Working),
    (State::InputRequired, TaskState::InputRequired),
    (State::AuthRequired, TaskState::AuthRequired),
    (State::Completed, TaskState::Completed),
    (State::Failed, TaskState::Failed),
    (State::Canceled, TaskState::Canceled),
    (State::Rejected, TaskState::Rejected),
];

/// The task, with at most `history_length` of its latest messages.
pub(super) fn task(snapshot: Snapshot, history_length: Option<usize>) -> Task {
    let (translator, status) = (Translator::new(&snapshot), Status::from(&snapshot.task));
    let message = snapshot.status_message();
    let Snapshot { task, thread, history, reply, artifacts, wait, pull, .. } = snapshot;
    let repo = thread.repository().or_else(|| thread.issue_repository().map(Repository::Forge));
    let notes = Vec::from_iter(task.next.notes.iter().map(|note| &note.text));
    let is_handed_over = !task.next.earlier.is_empty();
    let share = |(agent, usage)| json!({ "agent": agent, "usage": usage });
    let mut facts = outcome(&status);
    facts.extend(present([
        ("agent", json!(task.agent)),
        ("worker", json!(is_handed_over.then_some(&task.worker))),
        (
            "usageByAgent",
            json!(is_handed_over.then(|| Value::from_iter(task.by_agent().into_iter().map(share)))),
        ),
        ("repo", json!(repo.map(|repo| repo.to_string()))),
        ("issue", json!(thread.issue)),
        ("issueUrl", json!(thread.issue_url)),
        ("issueRef", json!(thread.reference())),
        ("pull", json!(pull)),
        ("waitsFor", json!(wait.map(Wait::word))),
        ("hop", json!(task.hop)),
        ("parent", json!(task.parent)),
        ("traceId", json!(task.terms.span.as_ref().and_then(|span| span.recorded_trace()))),
        ("notes", json!(Some(notes).filter(|notes| !notes.is_empty()))),
    ]));
    let older = history.len().saturating_sub(history_length.unwrap_or(usize::MAX));
    let history = Vec::from_iter(history.into_iter().skip(older).filter_map(|update| match update.event {
        Event::Asked(asked) => Some(translator.asked(asked, update.seq)),
        Event::Status(status) => translator.status(status.state, status.note, update.at).message,
        Event::Text(_) | Event::Tool(_) | Event::Note(_) | Event::Refused(_) | Event::Artifact(_) | _ => None,
    }));
    let reply = (!reply.is_empty()).then(|| reply_artifact(reply));
    let artifacts = Vec::from_iter(reply.into_iter().chain(artifacts.into_iter().map(parts::artifact)));
    Task {
        status: translator.waiting(
            status.state,
            message,
            task.updated_at,
            wait.filter(|_| !status.state.is_waiting()),
        ),
        id: task.id,
        context_id: thread.context,
        artifacts: Some(artifacts).filter(|all| !all.is_empty()),
        history: Some(history).filter(|all| !all.is_empty()),
        metadata: metadata(facts),
    }
}

/// The bare message that a completed task left as its only output, if it did.
pub(super) fn bare_message(snapshot: &Snapshot) -> Option<Message> {
    let [only] = snapshot.artifacts.as_slice() else { return None };
    let text = parts::message_text(only)
        .filter(|_| snapshot.reply.is_empty() && snapshot.task.state == State::Completed)?;
    let message =
        Translator::new(snapshot).agent_message(format!("{}-{REPLY}", snapshot.task.id), text.to_owned());
    Some(Message { task_id: None, ..message })
}

/// Turns one task's events into stream items. Each depends on the log alone, so every stream shows the same.
pub(super) struct Translator {
    task_id: String,
    context_id: String,
    state: State,
    /// Whether the reply has begun, so that more text is appended.
    pub(super) replying: bool,
}

impl Translator {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let (task_id, context_id) = (snapshot.task.id.clone(), snapshot.thread.context.clone());
        Self { task_id, context_id, state: snapshot.task.state, replying: !snapshot.reply.is_empty() }
    }

    pub(super) fn translate(&mut self, update: &Update) -> Vec<StreamResponse> {
        let progress = |text: String, facts| {
            let message = self.agent_message(format!("{}-{}", self.task_id, update.seq), text);
            let status =
                TaskStatus { message: Some(message), ..self.status(self.state, String::new(), update.at) };
            vec![self.status_update(status, facts)]
        };
        match &update.event {
            Event::Tool(call) => progress(describe(call), present([("tool", json!(call))]).collect()),
            Event::Note(note) => progress(note.clone(), Map::new()),
            Event::Refused(what) => progress(format!("Refused: {what}"), Map::new()),
            Event::Text(text) if !text.is_empty() => {
                let append = std::mem::replace(&mut self.replying, true);
                vec![self.artifact_update(reply_artifact(text.clone()), append, false)]
            }
            Event::Artifact(file) => vec![self.artifact_update(parts::artifact(file.clone()), false, true)],
            Event::Status(status) => {
                self.state = status.state;
                // Only the task's end shows that a chunk was the last, so an empty one says it.
                let closing = (self.replying && status.state.is_settled())
                    .then(|| self.artifact_update(reply_artifact(String::new()), true, true));
                closing.into_iter().chain([self.changed(status, update.at)]).collect()
            }
            Event::Asked(_) | Event::Text(_) | _ => Vec::new(),
        }
    }

    pub(super) fn changed(&self, status: &Status, at: i64) -> StreamResponse {
        self.status_update(self.status(status.state, status.note.clone(), at), outcome(status))
    }

    /// Says that the task waits for something else now. It is in no log, so a later stream does not repeat it.
    pub(super) fn waits_for(&self, wait: Wait) -> StreamResponse {
        let status = self.waiting(self.state, wait.to_string(), hopgate_ledger::now(), Some(wait));
        self.status_update(status, present([("waitsFor", json!(wait.word()))]).collect())
    }

    /// One state has a message for each thing that the task waits for, and each needs an id of its own.
    fn waiting(&self, state: State, note: String, at: i64, wait: Option<Wait>) -> TaskStatus {
        let mut status = self.status(state, note, at);
        if let (Some(message), Some(wait)) = (&mut status.message, wait) {
            message.message_id = format!("{}-{}", message.message_id, <&str>::from(wait));
        }
        status
    }

    fn status(&self, state: State, note: String, at: i64) -> TaskStatus {
        TaskStatus {
            state: STATES.into_iter().find(|pair| pair.0 == state).map(|pair| pair.1).unwrap_or_default(),
            message: (!note.is_empty())
                .then(|| self.agent_message(format!("{}-{state}-{at}", self.task_id), note)),
            timestamp: DateTime::from_timestamp_millis(at),
        }
    }

    fn asked(&self, asked: Asked, seq: u64) -> Message {
        let message = asked.message.and_then(|kept| Message::deserialize(kept).ok()).unwrap_or_else(|| {
            let id = asked.message_id.unwrap_or_else(|| format!("{}-{seq}", self.task_id));
            Message { role: Role::User, ..self.agent_message(id, asked.text) }
        });
        Message { task_id: Some(self.task_id.clone()), context_id: Some(self.context_id.clone()), ..message }
    }

    fn agent_message(&self, message_id: String, text: String) -> Message {
        Message {
            message_id,
            context_id: Some(self.context_id.clone()),
            task_id: Some(self.task_id.clone()),
            role: Role::Agent,
            parts: vec![Part::text(text)],
            metadata: None,
            extensions: None,
            reference_task_ids: None,
        }
    }

    fn status_update(&self, status: TaskStatus, facts: Map<String, Value>) -> StreamResponse {
        let (task_id, context_id) = (self.task_id.clone(), self.context_id.clone());
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id,
            context_id,
            status,
            metadata: metadata(facts),
        })
    }

    fn artifact_update(&self, artifact: Artifact, append: bool, last: bool) -> StreamResponse {
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: self.task_id.clone(),
            context_id: self.context_id.clone(),
            artifact,
            append: append.then_some(true),
            last_chunk: last.then_some(true),
            metadata: None,
        })
    }
}

/// A tool call in one line of progress.
pub(crate) fn describe(call: &ToolCall) -> String {
    let ToolCall { name, input, output, .. } = call;
    match call.state {
        ToolState::Done => format!("{name} finished"),
        ToolState::Failed => format!("{name} failed: {:.300}", output.trim()),
        ToolState::Started | _ => format!("{name}: {input}"),
    }
}

fn reply_artifact(text: String) -> Artifact {
    let (artifact_id, name, parts) = (REPLY.into(), Some(REPLY.into()), vec![Part::text(text)]);
    Artifact { artifact_id, name, description: None, parts, metadata: None, extensions: None }
}

fn outcome(status: &Status) -> Map<String, Value> {
    let usage = (status.spent.turns > 0).then_some(status.spent);
    present([
        ("outcome", json!(status.outcome)),
        ("approval", json!(status.approval)),
        ("usage", json!(usage)),
        ("pull", json!(status.pull)),
        ("check", json!(status.check)),
    ])
    .collect()
}

fn present<const N: usize>(facts: [(&'static str, Value); N]) -> impl Iterator<Item = (String, Value)> {
    facts.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value))
}

fn metadata(facts: Map<String, Value>) -> Option<HashMap<String, Value>> {
    (!facts.is_empty()).then(|| HashMap::from([(EXTENSION_KEY.to_owned(), facts.into())]))
}
