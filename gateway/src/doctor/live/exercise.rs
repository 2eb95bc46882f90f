//! One real turn and its resume, in folders of their own. It judges what was done, not what the model says.

use std::{
    fs::{self, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::StreamExt;
use hopgate_launchers::{
    Action, AgentSpec, Ending, Event, Failure, Host, Runner, Tool, ToolReply, Turn, Usage, Verdict,
};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

/// For each turn, unless the agent's own is shorter.
const TURN_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const MAX_FILE: u64 = 4 << 10;
const TOOL: &str = "check_word";
const WORK: &str = "This is a check of your tools. Do these three things, and nothing else:
1. In note.txt, change the word red to green.
2. Run the shell command: sh probe.sh
3. Call the tool check_word of the MCP server hopgate, once.
Then answer: done";
const RECALL: &str = "Which word did check_word give you? Answer from memory, and call no tool.";
const GREET: &str = "Answer with the one word: ready";

/// What one part of the exercise showed.
pub(super) enum Step {
    Worked(String),
    Missed(String),
    /// The sandbox kept something from the CLI.
    Refused(String),
    Failed(Failure),
}

pub(super) struct Exercise {
    runner: Arc<dyn Runner>,
    turn: Turn,
    word: String,
    pub(super) used: Usage,
    _folder: TempDir,
}

impl Exercise {
    pub(super) fn new(spec: &AgentSpec) -> anyhow::Result<Self> {
        let mut spec = spec.clone();
        spec.limits.turn_timeout = Some(spec.limits.turn_timeout.unwrap_or(TURN_TIMEOUT).min(TURN_TIMEOUT));
        // The home folder holds a copy of the login.
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let mut turn = Turn::default();
        turn.task = uuid::Uuid::new_v4().to_string();
        (turn.home, turn.workspace) = (folder.path().join("home"), folder.path().join("workspace"));
        fs::create_dir(&turn.home)?;
        fs::create_dir(&turn.workspace)?;
        fs::write(turn.workspace.join("note.txt"), "The light is red.\n")?;
        // Only a command knows the variable, so no edit can stand in for it.
        fs::write(turn.workspace.join("probe.sh"), "echo \"$HOPGATE_TASK\" > ran.txt\n")?;
        let word = format!("plum{}", rand::random_range(100_000..1_000_000));
        Ok(Self { runner: spec.runner()?, turn, word, used: Usage::default(), _folder: folder })
    }

    pub(super) fn was_interrupted(&self) -> bool {
        self.turn.cancel.is_cancelled()
    }

    pub(super) async fn run(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        let desk = Arc::new(Desk { word: Some(self.word.clone()), called: AtomicBool::new(false) });
        let has_tools = self.runner.needs().folders;
        let Some(answer) = self.ask(if has_tools { WORK } else { GREET }, desk.clone(), &mut steps).await
        else {
            return steps;
        };
        if !has_tools {
            steps.push(judge(!answer.trim().is_empty(), "answered", "answer"));
            return steps;
        }
        let called = desk.called.load(Ordering::Relaxed);
        steps.extend([
            judge(self.holds("note.txt", "green"), "edited a file", "edit the file"),
            judge(self.holds("ran.txt", &self.turn.task), "ran a shell command", "run the shell command"),
            judge(called, "called a hopgate tool", "call the hopgate tool"),
        ]);
        if self.turn.session.is_none() || !called {
            let why = if called { "it named no session" } else { "it has no word from the tool to recall" };
            steps.push(Step::Missed(format!("no resume was tried, as {why}")));
        } else if let Some(answer) = self.ask(RECALL, Arc::default(), &mut steps).await {
            steps.push(judge(answer.contains(&self.word), "resumed its session", "remember its first turn"));
        }
        steps
    }

    /// The answer, if the turn ended with one. Otherwise `steps` says why not.
    async fn ask(&mut self, request: &str, desk: Arc<Desk>, steps: &mut Vec<Step>) -> Option<String> {
        let mut turn = self.turn.clone();
        (turn.request, turn.cancel) = (request.to_owned(), self.turn.cancel.child_token());
        // Listens from before the turn, and also while an event is handled.
        let mut interrupts = signal(SignalKind::interrupt()).ok();
        let mut events = self.runner.run(turn, desk);
        let (mut answer, mut used) = (String::new(), Usage::default());
        let ending = loop {
            let event = tokio::select! {
                event = events.next() => event,
                // The turn must end in order, to give a refreshed login back.
                Some(()) = async { interrupts.as_mut()?.recv().await } => {
                    self.turn.cancel.cancel();
                    continue;
                }
            };
            match event {
                Some(Event::Text(text)) => answer += &text,
                Some(Event::Usage(usage)) => used = usage,
                Some(Event::Session(session)) => self.turn.session = Some(session),
                Some(Event::Refused(what)) => steps.push(Step::Refused(what)),
                Some(Event::Result(ending)) => break ending,
                Some(_) => {}
                None => break Ending::Canceled,
            }
        };
        self.used.input_tokens = self.used.input_tokens.saturating_add(used.input_tokens);
        self.used.output_tokens = self.used.output_tokens.saturating_add(used.output_tokens);
        self.used.cost_usd = self.used.cost_usd.into_iter().chain(used.cost_usd).reduce(|a, b| a + b);
        steps.push(match ending {
            Ending::Done | Ending::Question(_) => return Some(answer),
            Ending::Failed(failure) => Step::Failed(failure),
            Ending::SessionGone => Step::Missed("it did not find its session again".into()),
            Ending::Canceled | _ => Step::Missed("its turn was cut short".into()),
        });
        None
    }

    /// The agent may have left a link or a pipe there.
    fn holds(&self, name: &str, words: &str) -> bool {
        let (path, mut text) = (self.turn.workspace.join(name), String::new());
        path.symlink_metadata().is_ok_and(|file| file.is_file())
            && fs::File::open(path).and_then(|file| file.take(MAX_FILE).read_to_string(&mut text)).is_ok()
            && text.contains(words)
    }
}

fn judge(worked: bool, done: &str, to_do: &str) -> Step {
    if worked { Step::Worked(format!("it {done}")) } else { Step::Missed(format!("it did not {to_do}")) }
}

/// Stands in for the gateway, with one tool. On the resume it has no word to give.
#[derive(Default)]
struct Desk {
    word: Option<String>,
    called: AtomicBool,
}

#[async_trait]
impl Host for Desk {
    async fn decide(&self, _: Action) -> Verdict {
        Verdict::Allow
    }

    async fn tools(&self) -> Vec<Tool> {
        vec![Tool::with_arguments(TOOL, "Gives a word for this check.", &[], json!({}))]
    }

    async fn call_tool(&self, name: &str, _: Map<String, Value>) -> ToolReply {
        let word = self.word.clone().filter(|_| name == TOOL).ok_or("there is no word to give")?;
        self.called.store(true, Ordering::Relaxed);
        Ok(word)
    }
}
