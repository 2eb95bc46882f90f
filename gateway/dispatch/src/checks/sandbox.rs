//! Runs a check's command once: with an agent's mounts, hosts and limits, but not its key, login or files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::StreamExt;
use hopgate_launchers::{
    Action, AgentSpec, Ending, Event, Failure, FailureKind, Host, Payer, Runner, Sandbox, Turn, Verdict,
    workspace::GitError,
};
use hopgate_ledger::{CheckRun, RunExit, RunKind, Thread};
use hopgate_tasks::{mask::MaskedStream, text};

use crate::{
    changes,
    config::Config,
    environment::{self, Environments, Hold, Source},
    files::remove_all,
    live_turn::LiveTurn,
    shell,
    sync::lock,
};

/// How much of the output's start, and how much of its end, is kept.
const KEPT_OUTPUT: usize = 256 << 10;

/// Where and how the runs of one task's check take place.
pub(super) struct CheckSandbox {
    pub(super) environments: Arc<Environments>,
    pub(super) live: Arc<LiveTurn>,
    pub(super) thread: Thread,
    pub(super) runner: Arc<dyn Runner>,
}

/// A shell with what `agent` may see, reach and take.
pub(super) fn shell_of(
    config: &Config,
    agent: &str,
    stops_at_error: bool,
) -> Result<Arc<dyn Runner>, Failure> {
    let wrong = |error: String| Failure::new(FailureKind::Error, error, "Check the gateway's config.");
    let mut shell = shell::spec("check", stops_at_error).map_err(|error| wrong(error.to_string()))?;
    shell.sandbox = if config.sandbox_off { Sandbox::Off } else { Sandbox::On };
    shell.hidden.clone_from(&config.environments.hidden);
    if let Some(mut own) = config.agent(agent).ok().and_then(|agent| agent.spec.clone()) {
        if let Payer::Environment(name) = own.payer() {
            own.env.remove(&name);
        }
        let AgentSpec { read_paths, hidden, env, allow_hosts, limits, .. } = own;
        (shell.read_paths, shell.hidden, shell.env) = (read_paths, hidden, env);
        (shell.allow_hosts, shell.limits) = (allow_hosts, limits);
    }
    shell.runner().map_err(|error| wrong(error.to_string()))
}

fn cut_short() -> Failure {
    Failure::new(FailureKind::Error, "The check was cut short", "Ask again.")
}

impl CheckSandbox {
    /// Returns the run and its output. `subject` is the commit that is being judged.
    pub(super) async fn run(
        &self,
        command: &str,
        subject: &str,
        kind: RunKind,
        commit: &str,
    ) -> Result<(CheckRun, String), Failure> {
        let changes = &self.environments.changes;
        let mut run = CheckRun::default();
        (run.kind, run.commit) = (kind, commit.into());
        run.tree = changes::branch_of(changes, &self.live.task).tree(commit).await?;
        // No seat has a `~` in its name. What a crash leaves goes with the next try, or with idle seats.
        let name =
            format!("check~{}", text::digest([&*self.live.task.id, subject]).get(..16).unwrap_or_default());
        let folder = changes.data_dir.join("threads").join(&self.thread.id).join(name);

        let output = Box::pin(self.run_in(&folder, command, &mut run)).await;
        if let Err(error) = remove(folder).await {
            tracing::warn!(%error, "a check's folder could not be removed");
        }
        match output {
            _ if self.live.over.is_cancelled() => Err(cut_short()),
            Ok(output) => Ok((run, output)),
            Err(Failure { reason, remedy, .. }) => {
                (run.exit, run.reason) =
                    (RunExit::NotRun, format!("{}. {remedy}", reason.trim_end_matches('.')));
                Ok((run, String::new()))
            }
        }
    }

    /// Fills in how the run ended. An error means that the command never started.
    async fn run_in(&self, folder: &Path, command: &str, run: &mut CheckRun) -> Result<String, Failure> {
        let mut turn = Turn::new(&self.live.task.id, command, self.live.over.child_token())
            .in_folders(folder.join("home"), folder.join("workspace"));
        let prepared =
            self.live.over.run_until_cancelled(Box::pin(self.prepare(folder, &run.commit, &mut turn)));
        let snapshot = prepared.await.ok_or_else(cut_short)??;
        run.environment = snapshot.as_ref().and_then(|hold| hold.record()).map(|record| record.key);

        let host = Arc::new(Watched { live: Arc::clone(&self.live), hosts: Mutex::default() });
        let (mut events, config) = (self.runner.run(turn, host.clone()), self.live.store.config());
        let (mut stream, mut output) = (MaskedStream::default(), Output::default());
        let ending = loop {
            let text = match events.next().await {
                Some(Event::Text(text)) => text,
                Some(Event::Refused(what)) => format!("\n[refused: {what}]\n"),
                Some(Event::Result(ending)) => break ending,
                Some(_) => continue,
                None => break Ending::Canceled,
            };
            output.push(&stream.push(&config.rules.masker, &text));
        };
        output.push(&stream.finish(&config.rules.masker));
        run.hosts = lock(&host.hosts).iter().cloned().collect();
        (run.exit, run.reason) = match ending {
            Ending::Done => (RunExit::Passed, String::new()),
            Ending::Failed(failure) if failure.kind == FailureKind::Sandbox => return Err(failure),
            Ending::Failed(failure) => explain(&failure),
            Ending::Question(_) | Ending::Canceled | Ending::SessionGone | _ => return Err(cut_short()),
        };
        Ok(output.into_text())
    }

    /// Makes the folder anew, and returns the snapshot to keep while the command runs.
    async fn prepare(
        &self,
        folder: &Path,
        commit: &str,
        turn: &mut Turn,
    ) -> Result<Option<Arc<Hold>>, Failure> {
        let (changes, task) = (&self.environments.changes, &self.live.task);
        remove(folder.to_owned()).await.map_err(GitError::from)?;
        for path in [&turn.home, &turn.workspace] {
            tokio::fs::create_dir_all(path).await.map_err(GitError::from)?;
        }
        let ready = changes::prepare_check(changes, task, &self.thread, &turn.workspace, commit).await?;
        turn.registries = changes.store.config().registries(self.thread.repository().as_ref());
        (turn.read_paths, turn.writable_git) = (ready.read_paths.clone(), true);
        let Some(sources) = Source::of(&ready, task) else { return Ok(None) };
        let is_sandboxed = self.runner.needs().environment;
        let entered =
            environment::enter(&self.environments, &self.live.run, sources, is_sandboxed, turn).await?;
        changes::checkout(changes, &turn.workspace).exclude().await?;
        Ok(entered.snapshot)
    }
}

async fn remove(folder: PathBuf) -> std::io::Result<()> {
    tokio::task::spawn_blocking(move || remove_all(&folder)).await?
}

/// Rewrites a turn's failure so that it speaks of the check.
fn explain(failure: &Failure) -> (RunExit, String) {
    let exit = match failure.kind {
        FailureKind::Timeout => RunExit::TimedOut,
        FailureKind::Limit => RunExit::OverLimit,
        FailureKind::Error
        | FailureKind::Login
        | FailureKind::Quota
        | FailureKind::Sandbox
        | FailureKind::Environment
        | _ => RunExit::Failed,
    };
    let reason = failure.reason.trim_end_matches('.');
    let what = ["the CLI", "the turn", "the agent"].iter().find_map(|who| reason.strip_prefix(who));
    (exit, what.map_or_else(|| format!("The check failed: {reason}."), |what| format!("The check{what}.")))
}

/// The start and the end of what a run prints.
#[derive(Default)]
struct Output {
    start: String,
    end: String,
    left_out: usize,
}

impl Output {
    fn push(&mut self, text: &str) {
        if self.start.len() < KEPT_OUTPUT { &mut self.start } else { &mut self.end }.push_str(text);
        if self.end.len() > 2 * KEPT_OUTPUT {
            self.trim();
        }
    }

    fn trim(&mut self) {
        let excess = self.end.floor_char_boundary(self.end.len().saturating_sub(KEPT_OUTPUT));
        self.end.drain(..excess);
        self.left_out += excess;
    }

    fn into_text(mut self) -> String {
        self.trim();
        match self.left_out {
            0 => self.start + &self.end,
            bytes => format!("{}\n[… {bytes} bytes are left out here …]\n{}", self.start, self.end),
        }
    }
}

/// Asks the policy in the task's name, and remembers where the run may connect.
struct Watched {
    live: Arc<LiveTurn>,
    hosts: Mutex<BTreeSet<String>>,
}

#[async_trait]
impl Host for Watched {
    async fn decide(&self, action: Action) -> Verdict {
        let target =
            if let Action::Egress { host, port } = &action { Some(format!("{host}:{port}")) } else { None };
        let verdict = self.live.decide(action).await;
        if matches!(verdict, Verdict::Allow) {
            lock(&self.hosts).extend(target);
        }
        verdict
    }
}
