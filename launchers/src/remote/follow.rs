//! Reads one task to its end: by stream where there is one, else by polling.
//!
//! A stream can break, or end with its token. The follower then subscribes again and leaves out the text
//! that it has already given. The message is sent once only, so nothing can run twice.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use hopgate_agent_cards::{
    Method,
    v1::{Artifact, Message, Part, StreamResponse, Task, TaskState, TaskStatus},
};
use serde_json::json;

use super::{Client, RemoteError, client::Items};

/// The pauses between reconnections that bring nothing new. Jitter makes each up to twice as long.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(150))
    .with_max_delay(Duration::from_millis(1350))
    .with_jitter()
    .without_max_times();
/// Failures in a row before giving up: about half a minute, which outlasts a restart.
const ATTEMPTS: u32 = 18;

/// What a followed task does next.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The next piece of the answer.
    Text(String),
    /// A piece of an artifact that is a file or data, and whether it continues an earlier piece.
    Attachment(Artifact, bool),
    /// The task's status changed.
    Status(TaskStatus),
}

/// The text of one artifact.
#[derive(Default)]
struct Given {
    text: String,
    /// How much of it the current stream has repeated.
    position: usize,
}

/// One task, as it goes on.
pub struct Follower {
    client: Client,
    items: Option<Items>,
    task: Option<Task>,
    given: HashMap<String, Given>,
    ready: VecDeque<Progress>,
    /// A message that answers a task first gets back the task as it was, still waiting.
    answering: bool,
    /// `None` until the first reconnection since the last progress, which does not wait.
    pauses: Option<ExponentialBackoff>,
    failures: u32,
}

impl Follower {
    /// Sends `message` and follows its task.
    pub async fn send(client: Client, message: Message) -> Result<Self, RemoteError> {
        let answering = message.task_id.is_some();
        let items = if client.endpoint.streaming {
            client.stream(Method::Stream, json!({ "message": message })).await?
        } else {
            let params = json!({ "message": message, "configuration": { "returnImmediately": !answering } });
            let only = serde_json::from_value(client.call(Method::Send, params).await?)?;
            futures::stream::iter([Ok(only)]).boxed()
        };
        Ok(Self { answering, items: Some(items), ..Self::new(client) })
    }

    /// Follows a task that exists, from its beginning.
    pub async fn watch(client: Client, id: &str) -> Result<Self, RemoteError> {
        let task = client.task(id).await?;
        let mut follower = Self::new(client);
        follower.take(StreamResponse::Task(task));
        Ok(follower)
    }

    fn new(client: Client) -> Self {
        Self {
            client,
            items: None,
            task: None,
            given: HashMap::new(),
            ready: VecDeque::new(),
            answering: false,
            pauses: None,
            failures: 0,
        }
    }

    /// The task's id, status and metadata, once the server has named it. A bare message has an empty id.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    /// Waits for what comes next. The caller stops at the status that it waits for.
    pub async fn next(&mut self) -> Result<Progress, RemoteError> {
        loop {
            if let Some(progress) = self.ready.pop_front() {
                self.pauses = None;
                return Ok(progress);
            }
            let item = match &mut self.items {
                Some(items) => items.next().await,
                None => self.reconnect().await.transpose(),
            };
            match item {
                Some(Ok(item)) => self.take(item),
                Some(Err(error)) => {
                    // A stream can break for a passing reason, such as an expired token. A new call shows a lasting one.
                    let broke = self.items.is_some() && !matches!(error, RemoteError::Invalid(_));
                    let passing = broke
                        || matches!(
                            error,
                            RemoteError::Unreachable(_) | RemoteError::Refused { status: 429 | 500.., .. }
                        );
                    self.failures += 1;
                    if !passing || self.task.is_none() || self.failures > ATTEMPTS {
                        return Err(error);
                    }
                    self.items = None;
                }
                None => self.items = None,
            }
        }
    }

    async fn reconnect(&mut self) -> Result<Option<StreamResponse>, RemoteError> {
        let id = self.task.as_ref().map(|task| task.id.clone()).filter(|id| !id.is_empty());
        let id = id.ok_or_else(|| RemoteError::Invalid("its stream ended before it named a task".into()))?;
        match &mut self.pauses {
            Some(pauses) => tokio::time::sleep(pauses.next().unwrap_or_default()).await,
            None => self.pauses = Some(BACKOFF.build()),
        }
        self.answering = false;
        if self.client.endpoint.streaming
            && let Ok(mut items) = self.client.stream(Method::Subscribe, json!({ "id": id })).await
        {
            // 1.0 starts with a snapshot. Without one, what came meanwhile is missing, so poll instead.
            if let Some(Ok(snapshot @ StreamResponse::Task(_))) = items.next().await {
                self.items = Some(items);
                return Ok(Some(snapshot));
            }
        }
        Ok(Some(StreamResponse::Task(self.client.task(&id).await?)))
    }

    fn take(&mut self, item: StreamResponse) {
        self.failures = 0;
        let answering = std::mem::take(&mut self.answering);
        match item {
            StreamResponse::Task(mut task) => {
                let before = self.task.take().map(|task| task.status);
                for artifact in task.artifacts.take().unwrap_or_default() {
                    self.take_artifact(artifact, false);
                }
                if answering && !task.status.state.is_terminal() {
                    // What the task holds so far belongs to its earlier turns.
                    self.ready.clear();
                    task.status = TaskStatus { state: TaskState::Working, message: None, timestamp: None };
                }
                if before.as_ref() != Some(&task.status) {
                    self.ready.push_back(Progress::Status(task.status.clone()));
                }
                self.task = Some(Task { history: None, ..task });
            }
            StreamResponse::Message(message) => {
                self.ready.push_back(Progress::Text(text_of(&message.parts)));
                // Within a task, a message is a remark. Alone, it is the whole answer.
                if self.task.is_none() {
                    let status = TaskStatus { state: TaskState::Completed, message: None, timestamp: None };
                    self.known(String::new(), message.context_id.unwrap_or_default()).status = status.clone();
                    self.ready.push_back(Progress::Status(status));
                }
            }
            StreamResponse::StatusUpdate(update) => {
                let task = self.known(update.task_id, update.context_id);
                task.status = update.status.clone();
                task.metadata.get_or_insert_default().extend(update.metadata.unwrap_or_default());
                self.ready.push_back(Progress::Status(update.status));
            }
            StreamResponse::ArtifactUpdate(update) => {
                self.known(update.task_id, update.context_id);
                self.take_artifact(update.artifact, update.append == Some(true));
            }
        }
    }

    /// Some servers begin a stream with an update and never send the task itself.
    fn known(&mut self, id: String, context_id: String) -> &mut Task {
        let status = TaskStatus { state: TaskState::Working, message: None, timestamp: None };
        self.task.get_or_insert(Task {
            id,
            context_id,
            status,
            artifacts: None,
            history: None,
            metadata: None,
        })
    }

    fn take_artifact(&mut self, mut artifact: Artifact, append: bool) {
        let (words, attached): (Vec<Part>, Vec<Part>) = std::mem::take(&mut artifact.parts)
            .into_iter()
            .partition(|part| part.as_text().is_some() && part.filename.is_none());
        let piece = text_of(&words);
        if !piece.is_empty() {
            let follows_another = !self.given.is_empty() && !self.given.contains_key(&artifact.artifact_id);
            let new = self.given.entry(artifact.artifact_id.clone()).or_default().advance(&piece, append);
            if !new.is_empty() {
                self.ready.push_back(Progress::Text(if follows_another {
                    format!("\n\n{new}")
                } else {
                    new
                }));
            }
        }
        if !attached.is_empty() {
            self.ready.push_back(Progress::Attachment(Artifact { parts: attached, ..artifact }, append));
        }
    }
}

impl Given {
    /// The part of `piece` that was not given yet. Text that replaces the old follows it as a new paragraph.
    fn advance(&mut self, piece: &str, append: bool) -> String {
        let start = if append { self.position } else { 0 };
        self.position = start + piece.len();
        let known = self.text.get(start..).unwrap_or_default();
        if known.starts_with(piece) {
            return String::new();
        }
        let new = piece.strip_prefix(known).map_or_else(|| format!("\n\n{piece}"), str::to_owned);
        self.text.truncate(self.text.floor_char_boundary(start));
        self.text.push_str(piece);
        new
    }
}

/// The text parts, joined as they are.
pub fn text_of(parts: &[Part]) -> String {
    parts.iter().filter_map(Part::as_text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_a_new_stream_repeats_is_given_once() {
        let mut given = Given::default();
        let pieces =
            [("ab", false), ("cé", true), ("a", false), ("bcéd", true), ("e", true), ("other", false)];
        let seen = pieces.map(|(piece, append)| given.advance(piece, append));
        assert_eq!(seen, ["ab", "cé", "", "d", "e", "\n\nother"]);
    }
}
