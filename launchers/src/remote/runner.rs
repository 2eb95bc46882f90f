//! Runs a turn as a task on another A2A server.
//!
//! The thread's session is the remote context. The chain's hop count goes along, so that gateways which
//! summon each other share one cap.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use futures::StreamExt;
use hopgate_agent_cards::{
    TaskOptions,
    v1::{Artifact, Message, Part, PartContent, Role, TaskState, TaskStatus, error_code},
};
use tokio::{io::AsyncWriteExt, sync::mpsc};
use url::Url;

use super::{Client, Connection, Credentials, Follower, Progress, RemoteError, text_of};
use crate::{Ending, Event, Events, Failure, FailureKind, Host, Needs, Runner, Session, Turn};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_FILES: usize = 100;

/// Where a remote agent is, and how long it may take.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RemoteSettings {
    /// The agent's URL, or its card's.
    pub url: Url,
    /// How we prove who we are.
    pub credentials: Credentials,
    /// Whether the thread goes along. Without it, the other server sees the bare request only.
    pub briefing: bool,
    /// The model, effort and skill to ask for.
    pub options: TaskOptions,
    /// The longest that a turn may take.
    pub turn_timeout: Option<Duration>,
    /// The longest that the server may report nothing.
    pub idle_timeout: Option<Duration>,
    /// The most bytes of text and files in a turn.
    pub output_size: u64,
}

impl RemoteSettings {
    /// An agent that asks for no credentials, with no limits.
    pub fn new(url: Url) -> Self {
        Self {
            url,
            credentials: Credentials::None,
            briefing: false,
            options: TaskOptions::default(),
            turn_timeout: None,
            idle_timeout: None,
            output_size: u64::MAX,
        }
    }
}

/// The runner of a remote agent.
#[derive(Debug, Clone)]
pub struct Remote {
    settings: Arc<RemoteSettings>,
    connection: Connection,
}

impl Remote {
    /// Calls nothing yet: the other server may be down while this one starts.
    pub fn new(settings: RemoteSettings) -> Result<Self, RemoteError> {
        let connection = Connection::new(&settings.url, settings.credentials.clone())?;
        Ok(Self { settings: Arc::new(settings), connection })
    }
}

impl Runner for Remote {
    fn needs(&self) -> Needs {
        Needs { briefing: self.settings.briefing, folders: true, remote: true, ..Needs::default() }
    }

    fn run(&self, turn: Turn, _host: Arc<dyn Host>) -> Events {
        let mut remote = self.clone();
        let trace = [("traceparent", &turn.traceparent), ("tracestate", &turn.tracestate)].into_iter();
        remote.connection.trace = trace.filter_map(|(name, value)| Some((name, value.clone()?))).collect();
        let (events, receiver) = mpsc::channel(16);
        let call = Call { remote, turn, events, open: None, files: HashMap::new(), size: 0 };
        tokio::spawn(call.run());
        tokio_stream::wrappers::ReceiverStream::new(receiver).boxed()
    }
}

/// One turn.
struct Call {
    remote: Remote,
    turn: Turn,
    events: mpsc::Sender<Event>,
    open: Option<(Client, Follower)>,
    /// The file that each artifact goes to.
    files: HashMap<String, String>,
    size: u64,
}

impl Call {
    async fn run(mut self) {
        let (cancel, events) = (self.turn.cancel.clone(), self.events.clone());
        let limit = self.remote.settings.turn_timeout.unwrap_or(Duration::MAX);
        let ending = {
            let mut work = std::pin::pin!(self.run_remote_task());
            tokio::select! {
                ending = &mut work => ending.unwrap_or_else(|error| Ending::Failed(explain(&error))),
                () = tokio::time::sleep(limit) => timed_out("did not finish within `limits.turn_timeout`"),
                () = async { tokio::select! { () = cancel.cancelled() => {}, () = events.closed() => {} } } => {
                    // A send that is under way has to name its task first, or the task would run on unseen.
                    let _ = tokio::time::timeout(CANCEL_TIMEOUT, work).await;
                    Ending::Canceled
                }
            }
        };
        if !matches!(ending, Ending::Question(_)) {
            self.cancel_if_running().await;
        }
        self.emit(Event::Result(ending)).await;
    }

    async fn run_remote_task(&mut self) -> Result<Ending, RemoteError> {
        let client = Client::discover(self.remote.connection.clone(), &self.remote.settings.url).await?;
        let options = self.remote.settings.options.clone();
        let mut message = message(&self.turn, options).await.map_err(|error| file_error("read", &error))?;
        let waiting =
            self.turn.session.as_ref().and_then(|session| session.waiting_task.as_ref()?.split_once(' '));
        match waiting {
            Some((ours, theirs)) if ours == self.turn.task => message.task_id = Some(theirs.to_owned()),
            // Our task that carried the question was canceled or left, and this request is no answer to it.
            Some((_, theirs)) => drop(client.cancel(theirs).await),
            None => {}
        }
        let follower = loop {
            if self.turn.cancel.is_cancelled() {
                return Ok(Ending::Canceled);
            }
            match Follower::send(client.clone(), message.clone()).await {
                // The task that asked is over, so the answer starts a new one in its context.
                Err(RemoteError::Refused {
                    code: Some(error_code::TASK_NOT_FOUND | error_code::UNSUPPORTED_OPERATION),
                    ..
                }) if message.task_id.is_some() => message.task_id = None,
                Err(RemoteError::Refused {
                    code: Some(error_code::TASK_NOT_FOUND | error_code::INVALID_PARAMS),
                    ..
                }) if message.context_id.is_some() => {
                    return Ok(Ending::SessionGone);
                }
                sent => break sent?,
            }
        };
        self.open = Some((client, follower));
        self.follow().await
    }

    async fn follow(&mut self) -> Result<Ending, RemoteError> {
        let idle = self.remote.settings.idle_timeout.unwrap_or(Duration::MAX);
        let (mut session, mut answered) = (Session::default(), false);
        while let Some((_, follower)) = &mut self.open {
            let named = follower.task().is_some();
            let progress = tokio::select! {
                progress = follower.next() => progress?,
                () = tokio::time::sleep(idle) => return Ok(timed_out("was silent for longer than `limits.idle_timeout`")),
                () = self.turn.cancel.cancelled(), if named => break,
                () = self.events.closed(), if named => break,
            };
            let (task, context) =
                follower.task().map(|task| (task.id.clone(), task.context_id.clone())).unzip();
            if let Some(context) = context.filter(|context| *context != session.id) {
                session.id = context;
                self.emit(Event::Session(session.clone())).await;
            }
            match progress {
                Progress::Text(text) => {
                    answered = true;
                    self.size += text.len() as u64;
                    self.emit(Event::Text(text)).await;
                }
                Progress::Attachment(artifact, append) => {
                    self.save(artifact, append).await.map_err(|error| file_error("stored", &error))?;
                }
                Progress::Status(status) => {
                    if let Some(ending) = self.conclude(status, answered).await {
                        if matches!(ending, Ending::Question(_)) {
                            let waiting_task = task.map(|theirs| format!("{} {theirs}", self.turn.task));
                            self.emit(Event::Session(Session { waiting_task, ..session })).await;
                        }
                        return Ok(ending);
                    }
                }
            }
            if self.size > self.remote.settings.output_size || self.files.len() > MOST_FILES {
                let reason = format!(
                    "the remote agent sent more than `limits.output_size`, or over {MOST_FILES} files"
                );
                return Ok(Ending::Failed(Failure::new(FailureKind::Limit, reason, "Ask it for less.")));
            }
        }
        Ok(Ending::Canceled)
    }

    /// The ending that `status` means, if it is one.
    async fn conclude(&mut self, status: TaskStatus, answered: bool) -> Option<Ending> {
        let said = status.message.map(|message| text_of(&message.parts)).filter(|text| !text.is_empty());
        let failed = |what: &str| {
            let reason =
                format!("the remote agent {what}: {:.2000}", said.as_deref().unwrap_or("it gave no reason"));
            Some(Ending::Failed(Failure::new(
                FailureKind::Error,
                reason,
                "See the task on the other server.",
            )))
        };
        match status.state {
            TaskState::Failed => failed("failed"),
            TaskState::Rejected => failed("rejected the task"),
            TaskState::Canceled => failed("canceled the task"),
            TaskState::InputRequired | TaskState::AuthRequired => {
                Some(Ending::Question(said.unwrap_or_else(|| "The remote agent waits for an answer.".into())))
            }
            TaskState::Completed => {
                // Many agents put their whole answer into the last status.
                if let Some(text) = said {
                    self.emit(if answered { Event::Note(text) } else { Event::Text(text) }).await;
                }
                Some(Ending::Done)
            }
            TaskState::Submitted | TaskState::Working | TaskState::Unspecified => {
                let note = said?;
                self.size += note.len() as u64;
                self.emit(Event::Progress(note)).await;
                None
            }
        }
    }

    /// Leaves files, data and links in the output folder, under the names that make them the same parts again.
    async fn save(&mut self, artifact: Artifact, append: bool) -> std::io::Result<()> {
        let Some(folder) = self.turn.output.clone() else { return Ok(()) };
        let mut begun = Vec::new();
        for part in artifact.parts {
            let wanted = part.filename.as_ref().or(artifact.name.as_ref()).unwrap_or(&artifact.artifact_id);
            let stem = Path::new(wanted).file_name().map_or("file".into(), |name| name.to_string_lossy());
            let stem: String = stem.chars().filter(|letter| !letter.is_control()).take(50).collect();
            let (suffix, bytes) = match part.content {
                PartContent::Raw(bytes) => ("", bytes),
                PartContent::Text(text) => ("", text.into_bytes()),
                PartContent::Url(url) => (".url", url.into_bytes()),
                PartContent::Data(data) => (".data.json", data.to_string().into_bytes()),
            };
            let name = format!("{}{suffix}", stem.trim_end_matches(suffix));
            // Only a file's bytes continue. Each further piece of data or link is a file of its own.
            let continues = append || begun.contains(&name);
            let piece = if continues && !suffix.is_empty() { self.files.len() } else { 0 };
            let key = format!("{}/{name}/{piece}", artifact.artifact_id);
            let taken = self.files.values().any(|other| *other == name);
            let free = if taken { format!("{}-{name}", self.files.len()) } else { name.clone() };
            let path = folder.join(self.files.entry(key).or_insert(free));
            self.size += bytes.len() as u64;
            if self.size > self.remote.settings.output_size || self.files.len() > MOST_FILES {
                break;
            }
            let mut options = tokio::fs::OpenOptions::new();
            let mut file =
                options.create(true).write(true).append(continues).truncate(!continues).open(path).await?;
            file.write_all(&bytes).await?;
            file.flush().await?;
            begun.push(name);
        }
        Ok(())
    }

    async fn cancel_if_running(&mut self) {
        let Some((client, follower)) = self.open.take() else { return };
        let Some(id) =
            follower.task().filter(|task| !task.status.state.is_terminal()).map(|task| task.id.clone())
        else {
            return;
        };
        if !matches!(tokio::time::timeout(CANCEL_TIMEOUT, client.cancel(&id)).await, Ok(Ok(_))) {
            self.emit(Event::Note(format!("The remote task {id} could not be canceled and may still run.")))
                .await;
        }
    }

    async fn emit(&mut self, event: Event) {
        // A closed channel ends the turn through `closed`.
        let _ = self.events.send(event).await;
    }
}

async fn message(turn: &Turn, mut options: TaskOptions) -> std::io::Result<Message> {
    let Turn { briefing, request, input, session, .. } = turn;
    let text = if briefing.is_empty() { request.clone() } else { format!("{briefing}\n\n{request}") };
    let mut message = Message::new(Role::User, vec![Part::text(text)]);
    if let Some(input) = input {
        let mut entries = tokio::fs::read_dir(input).await?;
        while let Some(entry) = entries.next_entry().await? {
            let part = Part::raw(tokio::fs::read(entry.path()).await?);
            message.parts.push(part.with_filename(entry.file_name().to_string_lossy()));
        }
    }
    if let Some(session) = session {
        message.context_id = Some(session.id.clone()).filter(|id| !id.is_empty());
    }
    options.hop = Some(turn.hop.into());
    options.model = turn.model.clone().or(options.model);
    options.effort = turn.effort.clone().or(options.effort);
    options.attach(&mut message);
    Ok(message)
}

fn timed_out(what: &str) -> Ending {
    Ending::Failed(Failure::new(
        FailureKind::Timeout,
        format!("the remote agent {what}"),
        "Retry, or raise that limit.",
    ))
}

fn file_error(verb: &str, error: &std::io::Error) -> RemoteError {
    RemoteError::File(format!("a file could not be {verb}: {}", error.kind()))
}

fn explain(error: &RemoteError) -> Failure {
    let (kind, remedy) = match error {
        RemoteError::Token(_) | RemoteError::Refused { status: 401 | 403, .. } => {
            (FailureKind::Login, "Check this agent's `token` or `oauth`, and its rights on the other server.")
        }
        RemoteError::Refused { status: 429, .. } => (FailureKind::Quota, "Wait, then retry the task."),
        RemoteError::File(_) => (FailureKind::Error, "Check that the gateway's data folder has room."),
        RemoteError::Unreachable(_) | RemoteError::Refused { .. } | RemoteError::Invalid(_) => {
            (FailureKind::Error, "Check this agent's `url`, and that the other server is up.")
        }
    };
    Failure::new(kind, format!("the call to the remote agent failed: {error}"), remedy)
}
