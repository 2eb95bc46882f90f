//! The interface between dispatch and whatever does the work.

use std::{path::PathBuf, sync::Arc};

use futures::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use crate::{Event, Host, Registry, Session, environment::Environment, inbox::Inbox};

/// A turn's events. The last one is [`Event::Result`], sent only when nothing of the turn runs any more.
/// Dropping the stream ends the turn too.
pub type Events = BoxStream<'static, Event>;

/// Takes a turn and yields events.
pub trait Runner: Send + Sync {
    /// What the caller has to prepare, so that a cheap runner costs no briefing and no folders.
    fn needs(&self) -> Needs;

    /// Whether this machine has what the runner starts, such as its CLI.
    fn is_installed(&self) -> bool {
        true
    }

    /// The paths in a workspace that its sandbox covers, such as the CLI's own settings.
    fn hidden(&self) -> &[String] {
        &[]
    }

    /// Starts the turn. Every failure, also one to start, arrives as the stream's last event.
    fn run(&self, turn: Turn, host: Arc<dyn Host>) -> Events;
}

/// The parts of a [`Turn`] that a runner reads.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Needs {
    /// [`Turn::briefing`].
    pub briefing: bool,
    /// [`Turn::history`].
    pub history: bool,
    /// The home, workspace, input and output folders.
    pub folders: bool,
    /// Whether the turn runs on another gateway, whose replies are not ours to trust.
    pub remote: bool,
    /// [`Turn::environment`], which only a turn in a sandbox can have.
    pub environment: bool,
}

/// One run of an agent for a task. Start from [`Turn::default`] and set the fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Turn {
    /// The task's id.
    pub task: String,
    /// The id of the A2A message that asked, where there was one.
    pub message_id: Option<String>,
    /// The bare request.
    pub request: String,
    /// What goes before the request: the thread for a cold turn, what is new for a resumed one.
    pub briefing: String,
    /// The thread so far, oldest first, for a runner that keeps no session.
    pub history: Vec<Remark>,
    /// The session to resume.
    pub session: Option<Session>,
    /// Replaces the agent's model.
    pub model: Option<String>,
    /// Replaces the agent's reasoning effort.
    pub effort: Option<String>,
    /// Whether the workspace must stay as it is.
    pub read_only: bool,
    /// The chain's hop count, which travels with a call to a remote agent.
    pub hop: u32,
    /// The W3C trace context, which travels with it too.
    pub traceparent: Option<String>,
    /// The W3C `tracestate` that goes with that.
    pub tracestate: Option<String>,
    /// Whether to send [`Event::ModelCall`].
    pub reports_model_calls: bool,
    /// The home folder of this (agent, thread). It exists and lasts as long as the thread.
    pub home: PathBuf,
    /// The working folder of this (agent, thread). A `.git` in it is mounted read-only, unless
    /// [`Turn::writable_git`] is set.
    pub workspace: PathBuf,
    /// Whether the workspace's `.git` is the agent's own to commit to.
    pub writable_git: bool,
    /// The repository's dependencies, variables and services.
    pub environment: Option<Environment>,
    /// The package registries that it may read. They apply only inside the sandbox.
    pub registries: Vec<Registry>,
    /// A folder with the files that came with the request, mounted read-only at `/input`.
    pub input: Option<PathBuf>,
    /// Names of files in [`Turn::input`]. Those that are pictures go with the prompt, if the CLI takes any.
    pub pictures: Vec<String>,
    /// A folder mounted at `/output`. Files left there become artifacts.
    pub output: Option<PathBuf>,
    /// A folder beside the turn's own, where the next turn's sandbox may be set up ahead. `None`: it is not.
    pub spares: Option<PathBuf>,
    /// More host folders that this turn reads, each at its own path.
    pub read_paths: Vec<PathBuf>,
    /// Takes messages for the running turn, if its CLI does.
    pub inbox: Inbox,
    /// Ends the turn with [`Ending::Canceled`](crate::Ending::Canceled).
    pub cancel: CancellationToken,
}

impl Turn {
    /// A cold turn with no folders and nothing optional set.
    pub fn new(task: impl Into<String>, request: impl Into<String>, cancel: CancellationToken) -> Self {
        Self { task: task.into(), request: request.into(), cancel, ..Self::default() }
    }

    /// The same turn in these folders.
    pub fn in_folders(self, home: PathBuf, workspace: PathBuf) -> Self {
        Self { home, workspace, ..self }
    }
}

/// Something said earlier in the thread.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// Who said it.
    pub author: String,
    /// Whether that is the agent that takes this turn.
    pub own: bool,
    /// What was said.
    pub text: String,
}

impl Remark {
    /// Makes a remark.
    pub fn new(author: String, own: bool, text: String) -> Self {
        Self { author, own, text }
    }
}
