//! Shows one task as it runs: the answer on standard output, progress on standard error.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use hopgate_agent_cards::{
    EXTENSION_KEY,
    v1::{Artifact, Task, TaskState, TaskStatus},
};
use hopgate_launchers::remote::{Follower, Progress, text_of};
use rustix::fs::{Stat, fstat};
use serde::Deserialize;
use serde_json::Value;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::connect::Target;
use crate::terminal::{inert, print_json};

/// What Ctrl-C does to the task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnInterrupt {
    Cancel,
    Leave,
}

/// Follows the task until it ends or asks its caller, and returns it whole.
pub(super) async fn show(
    target: &Target,
    follower: Follower,
    on_interrupt: OnInterrupt,
) -> anyhow::Result<Task> {
    let announce = |artifact: &Artifact| {
        Some(format!("artifact {}", artifact.name.as_ref().unwrap_or(&artifact.artifact_id)))
    };
    show_with(target, follower, on_interrupt, announce).await
}

/// Like [`show`], with what to do and say about each file as it comes.
pub(super) async fn show_with(
    target: &Target,
    mut follower: Follower,
    on_interrupt: OnInterrupt,
    mut on_file: impl FnMut(&Artifact) -> Option<String>,
) -> anyhow::Result<Task> {
    let mut screen = Screen::new(target.json);
    let (mut id, mut interrupts) = (String::new(), None::<Signal>);
    loop {
        let progress = tokio::select! {
            progress = follower.next() => progress?,
            Some(()) = async { interrupts.as_mut()?.recv().await } => {
                interrupts = None;
                screen.note("canceling")?;
                target.client(None).cancel(&id).await?;
                continue;
            }
        };
        if let Some(task) = follower.task().filter(|_| id.is_empty()) {
            id.clone_from(&task.id);
            // Before the task is shown. `ctrl_c()` would listen only from its first poll.
            interrupts =
                (on_interrupt == OnInterrupt::Cancel).then(|| signal(SignalKind::interrupt())).transpose()?;
            screen.note(&format!("task {id} in context {}", task.context_id))?;
        }
        match progress {
            Progress::Text(text) => screen.answer(&text)?,
            Progress::Attachment(artifact, false) => {
                on_file(&artifact).iter().try_for_each(|line| screen.note(line))?;
            }
            Progress::Status(status) => {
                if let Some(line) = describe(&status) {
                    screen.note(&line)?;
                }
                if status.state.is_terminal() || status.state == TaskState::InputRequired {
                    break;
                }
            }
            Progress::Attachment(..) | _ => {}
        }
    }
    screen.end_line()?;
    let task = match (target.client(None).task(&id).await, follower.task()) {
        // A client may lack the right to read, or the gateway may have stopped. It has seen how the task ended.
        (Err(_), Some(seen)) => seen.clone(),
        (read, _) => read?,
    };
    let Metadata { agent, issue_url, pull, .. } = Metadata::of(&task);
    if !issue_url.is_empty() && issue_url != pull {
        screen.note(&issue_url)?;
    }
    if !pull.is_empty() {
        screen.note(&format!("pull request {pull}"))?;
    }
    if task.status.state == TaskState::InputRequired {
        screen.note(&format!("to answer: hopgate send {agent} ANSWER --task {id}"))?;
    }
    if target.json {
        print_json(&task)?;
    }
    Ok(task)
}

pub(super) fn exit_code(task: &Task) -> ExitCode {
    if task.status.state == TaskState::Completed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A task's `metadata.hopgate`. A text that is not there is empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) agent: String,
    pub(super) outcome: String,
    pub(super) approval: String,
    pub(super) repo: String,
    pub(super) issue_url: String,
    pub(super) issue_ref: String,
    pub(super) pull: String,
    pub(super) waits_for: String,
    pub(super) hop: Option<u32>,
    pub(super) parent: String,
    pub(super) notes: Vec<String>,
    /// Shown as it came.
    pub(super) usage: Option<Value>,
}

impl Metadata {
    pub(super) fn of(task: &Task) -> Self {
        let fields = task.metadata.as_ref().and_then(|all| all.get(EXTENSION_KEY));
        fields.and_then(|fields| Self::deserialize(fields).ok()).unwrap_or_default()
    }
}

/// A `waitsFor` as the words that follow "waits for".
pub(super) fn awaited(wait: &str) -> &str {
    match wait {
        "pause" => "the pause to end",
        "thread" => "its thread",
        "place" => "a place",
        "quota" => "a quota",
        "question" => "an answer to its question",
        "approval" => "an approval",
        "hop-cap" => "a person, at the hop-cap",
        "forge" => "the forge",
        "issue" => "its issue",
        "gateway" => "a gateway",
        newer => newer,
    }
}

/// `TASK_STATE_INPUT_REQUIRED` as `input-required`.
pub(super) fn state_name(state: &TaskState) -> String {
    let name = serde_json::json!(state);
    name.as_str().unwrap_or_default().trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-")
}

pub(super) fn describe(status: &TaskStatus) -> Option<String> {
    let said = status.message.as_ref().map(|message| text_of(&message.parts));
    match (&status.state, said) {
        (TaskState::Submitted | TaskState::Working, said) => said,
        (TaskState::Completed, None) => None,
        (state, Some(said)) => Some(format!("{}: {said}", state_name(state))),
        (state, None) => Some(state_name(state)),
    }
}

struct Screen {
    /// Whether standard output is kept for JSON.
    quiet: bool,
    terminal: bool,
    /// Whether the answer and the notes go to one place, as with `2>&1`.
    is_shared: bool,
    mid_line: bool,
}

impl Screen {
    fn new(quiet: bool) -> Self {
        let file = |stat: rustix::io::Result<Stat>| stat.map(|stat| (stat.st_dev, stat.st_ino));
        let is_shared = file(fstat(std::io::stdout())) == file(fstat(std::io::stderr()));
        Self { quiet, terminal: std::io::stdout().is_terminal(), is_shared, mid_line: false }
    }

    /// A pipe gets the answer byte for byte.
    fn answer(&mut self, text: &str) -> std::io::Result<()> {
        if self.quiet || text.is_empty() {
            return Ok(());
        }
        self.mid_line = !text.ends_with('\n');
        let mut out = std::io::stdout().lock();
        if self.terminal { out.write_all(inert(text).as_bytes()) } else { out.write_all(text.as_bytes()) }?;
        out.flush()
    }

    fn note(&mut self, line: &str) -> std::io::Result<()> {
        if self.is_shared {
            self.end_line()?;
        }
        writeln!(std::io::stderr(), "· {}", inert(line))
    }

    fn end_line(&mut self) -> std::io::Result<()> {
        if self.mid_line { self.answer("\n") } else { Ok(()) }
    }
}
