//! The shapes of what the dashboard draws. They are for display, so their fields are no promise.

use std::collections::BTreeMap;

use hopgate_ledger::{Answer, Approval, Outcome, Spent, State};
use serde::Serialize;

use crate::environment::EnvironmentRecord;

/// Something for the dashboard to draw.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct View(pub(crate) Content);

#[derive(Debug, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(crate) enum Content {
    Overview {
        #[serde(flatten)]
        frame: Frame,
        counts: Counts,
        waiting: Page,
        /// What runs, then what is queued.
        queue: Page,
        recent: Recent,
        agents: BTreeMap<String, Standing>,
        /// For an admin.
        undelivered: Option<Backlog>,
    },
    Thread {
        #[serde(flatten)]
        frame: Frame,
        task: Box<TaskLine>,
        decisions: Decisions,
        tasks: Vec<TaskLine>,
        has_more: bool,
        thread: ThreadLine,
    },
    Search {
        #[serde(flatten)]
        frame: Frame,
        tasks: Vec<TaskLine>,
        total: u64,
        is_total_capped: bool,
        has_more: bool,
    },
    Spend {
        today: i64,
        days: i64,
        rows: Vec<SpendRow>,
    },
    Environments {
        environments: Vec<EnvironmentRecord>,
        now: i64,
    },
}

/// What the top of the page shows, whichever view is below it.
#[derive(Debug, Serialize)]
pub(crate) struct Frame {
    pub(crate) now: i64,
    pub(crate) paused: bool,
    pub(crate) actions: Vec<Action>,
    /// What a pause would cancel, for a viewer who may pause.
    pub(crate) cancelable: Option<Counts>,
}

/// What a viewer may do, with the gateway or with one task. The page shows a control for nothing else.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    /// Start a thread, or add to the task's.
    Send,
    Pause,
    Resume,
    /// Read how the environments stand.
    Environments,
    /// Read and run the triggers.
    Triggers,
    Retry,
    Cancel,
    Answer,
    Steer,
    /// Approve or deny.
    Decide,
    Continue,
}

impl Action {
    /// The actions that are allowed.
    pub(crate) fn those(all: impl IntoIterator<Item = (Self, bool)>) -> Vec<Self> {
        all.into_iter().filter_map(|(action, is_allowed)| is_allowed.then_some(action)).collect()
    }
}

/// How many open tasks there are of each kind.
#[derive(Debug, Serialize)]
pub(crate) struct Counts {
    pub(crate) waiting: usize,
    pub(crate) running: usize,
    pub(crate) queued: usize,
}

/// One page of a list of open tasks.
#[derive(Debug, Serialize)]
pub(crate) struct Page {
    pub(crate) tasks: Vec<TaskLine>,
    /// How many come before it, how many a page holds, and how many there are in all.
    pub(crate) from: usize,
    pub(crate) size: usize,
    pub(crate) count: usize,
}

/// One page of the tasks that have ended.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Recent {
    pub(crate) tasks: Vec<TaskLine>,
    pub(crate) count: u64,
    pub(crate) has_more: bool,
}

/// The outbox entries that have failed. `hopgate status` prints these fields too, so they stay.
#[derive(Debug, Serialize)]
pub(crate) struct Backlog {
    pub(crate) count: u64,
    /// How many more have not been tried yet.
    pub(crate) untried: u64,
    /// The oldest.
    pub(crate) entries: Vec<FailedWrite>,
}

#[derive(Debug, Serialize)]
pub(crate) struct FailedWrite {
    pub(crate) id: i64,
    pub(crate) lane: String,
    /// `stuck` if it was given up, else `waiting`.
    pub(crate) state: &'static str,
    pub(crate) attempts: u32,
    pub(crate) error: Option<String>,
    pub(crate) at: i64,
}

/// Why a completed task's change is not on its branch.
#[derive(Debug, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub(crate) enum Unpushed {
    /// The outbox still tries.
    Pending,
    /// There is a `reason` if the refusal came after the task's end, too late for its log.
    Refused { reason: Option<String> },
}

/// Who decided what about a task.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Decisions {
    /// Those that wait no longer, by id.
    pub(crate) approvals: BTreeMap<String, Decided>,
    pub(crate) continued_by: Option<String>,
    pub(crate) canceled_by: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Decided {
    pub(crate) answer: Answer,
    pub(crate) by: String,
    pub(crate) reason: String,
    pub(crate) summary: String,
}

/// What a thread's tasks have cost.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct Cost {
    /// The sum of what is known.
    pub(crate) usd: Option<f64>,
    /// How many tasks have a turn that is not in it.
    pub(crate) unknown: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskLine {
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) worker: String,
    pub(crate) author: String,
    pub(crate) door: String,
    pub(crate) parent: Option<String>,
    pub(crate) hop: u32,
    pub(crate) state: State,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) canceling: bool,
    pub(crate) note: String,
    pub(crate) spent: Spent,
    /// Each agent with its own share of that, if the task was handed over.
    pub(crate) by_agent: Vec<(String, Spent)>,
    pub(crate) created_at: i64,
    pub(crate) updated_at: i64,
    pub(crate) title: Option<String>,
    pub(crate) context: String,
    pub(crate) approval: Option<Approval>,
    /// The skill that the viewer's answer has to name.
    pub(crate) answer_skill: Option<String>,
    pub(crate) actions: Vec<Action>,
    pub(crate) unpushed: Option<Unpushed>,
    /// What it waits for, unless that is a person.
    pub(crate) wait: Option<String>,
    pub(crate) pull: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ThreadLine {
    pub(crate) context: String,
    pub(crate) repo: Option<String>,
    pub(crate) issue_url: Option<String>,
    pub(crate) issue: Option<String>,
    pub(crate) hops: u32,
    pub(crate) cap: u32,
    pub(crate) cost: Cost,
}

/// How an agent is doing.
#[derive(Debug, Serialize)]
pub(crate) struct Standing {
    pub(crate) health: Health,
    pub(crate) running: usize,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) failure: Option<TaskLine>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Health {
    Unknown,
    Healthy,
    Unsteady,
    Failing,
}

#[derive(Debug, Serialize)]
pub(crate) struct SpendRow {
    pub(crate) name: String,
    pub(crate) day: i64,
    pub(crate) turns: u64,
    pub(crate) tokens: u64,
    pub(crate) cost: f64,
}
