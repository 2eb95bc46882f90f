//! What the ledger keeps of one run of a workflow.

use hopgate_ledger::{Task, Tx};
use hopgate_tasks::{Result, rows::not_found};
use hopgate_workflows::{Effect, Loop, LoopSettings, State};
use serde::{Deserialize, Serialize};

use crate::runtime::Lane;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// The tasks that have driven it, oldest first. A resume adds one.
    pub(super) tasks: Vec<String>,
    pub(super) state: State,
    /// The steps whose answers are due.
    pub(super) steps: Vec<Step>,
    /// What is to be done once they are in.
    pub(super) effect: Option<Effect>,
    pub(super) halt: Option<Halt>,
    /// How many of the task's messages have been acted on.
    #[serde(rename = "heard")]
    pub(super) processed: usize,
    /// The decision log, with a time on each line.
    pub(super) decisions: Vec<String>,
    pub(super) options: Options,
    /// The person whose `--merge` stands for an approval.
    pub(super) merge_by: Option<String>,
    /// Whether the thread's branch holds only what an earlier loop has merged.
    pub(super) follows_merge: bool,
    /// The last step that was canceled. The next one in its seat starts from its edits.
    #[serde(default)]
    pub(super) canceled: Option<String>,
    /// Whether the loop's `check` came from a client that may not set the repository's own aside.
    #[serde(default)]
    pub(super) keeps_declared_check: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) id: u32,
    pub(super) name: String,
    pub(super) task: String,
    pub(super) lane: Lane,
}

/// Why the task's turn is over.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Halt {
    Done,
    Failed(String),
    Question(String),
}

/// What a caller has told a review loop, as `metadata.hopgate.options`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Options {
    pub(super) settings: LoopSettings,
    /// Continue the thread's latest loop.
    pub(super) resume: bool,
    /// Pass the steps' prompts, tool calls and answers on as progress.
    pub(super) verbose: bool,
    /// The gateway lives for this task only, so the next one, which may be started for anything, must not go on with it.
    pub(super) foreground: bool,
}

impl Record {
    pub(super) fn new(task: &Task, state: State) -> Self {
        Self {
            tasks: vec![task.id.clone()],
            state,
            steps: Vec::new(),
            effect: None,
            halt: None,
            processed: 1,
            decisions: Vec::new(),
            options: Options::default(),
            merge_by: None,
            follows_merge: false,
            canceled: None,
            keeps_declared_check: false,
        }
    }

    pub(super) fn load(tx: &Tx, task: &str) -> Result<Self> {
        tx.workflow_run(task)?.ok_or_else(|| not_found("the workflow of task", task))
    }

    pub(super) fn save(&self, tx: &mut Tx, task: &Task) -> Result<()> {
        Ok(tx.save_workflow_run(self.id(), task, self)?)
    }

    pub(super) fn id(&self) -> &str {
        self.tasks.first().map_or("", String::as_str)
    }

    /// The seat of a contest's entry, which no later run shares.
    pub(super) fn entry_seat(&self, seat: &str) -> String {
        format!("{}.{seat}", self.id())
    }

    pub(super) fn review_loop(&self) -> Option<&Loop> {
        match &self.state {
            State::Loop(run) => Some(run),
            State::Graph(_) | State::Contest(_) | _ => None,
        }
    }
}
