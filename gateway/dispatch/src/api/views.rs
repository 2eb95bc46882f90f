//! The shapes of what the dashboard draws. They are for display, so their fields are no promise.

use std::collections::BTreeMap;

use hopgate_ledger::{Approval, Outcome, Spent, State};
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
        now: i64,
        paused: bool,
        waiting: Group,
        running: Group,
        queued: Group,
        recent: Vec<TaskLine>,
        has_more: bool,
        agents: BTreeMap<String, Standing>,
    },
    Thread {
        now: i64,
        paused: bool,
        task: Box<TaskLine>,
        tasks: Vec<TaskLine>,
        has_more: bool,
        thread: ThreadLine,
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

/// The first few tasks in one state, and how many there are in all.
#[derive(Debug, Serialize)]
pub(crate) struct Group {
    pub(crate) tasks: Vec<TaskLine>,
    pub(crate) count: usize,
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
    pub(crate) created_at: i64,
    pub(crate) updated_at: i64,
    pub(crate) title: Option<String>,
    pub(crate) context: String,
    pub(crate) approval: Option<Approval>,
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
