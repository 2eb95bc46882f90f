//! How the whole gateway stands, for an operator: the pause, the queue, and what needs a person.

use std::collections::BTreeMap;

use hopgate_ledger::{Caller, Scope, Tx};
use hopgate_tasks::{
    Result, Wait, lifecycle,
    rights::require,
    rows::{load_task, load_thread},
    text,
};
use serde::Serialize;

use super::{
    open_tasks::Sorted,
    views::{Backlog, FailedWrite},
};
use crate::dispatcher::Dispatcher;

/// Of each list. The counts cover all.
const MOST_LISTED: u32 = 20;
const LONGEST_SUMMARY: usize = 200;

/// What `hopgate status` shows. Serialize it to read it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusReport {
    /// Whether this gateway launches tasks, and is not stopping or only open for a look.
    serving: bool,
    paused: bool,
    running: usize,
    max_running: u32,
    queued: usize,
    /// How many of the queued tasks wait for what.
    queued_for: BTreeMap<&'static str, usize>,
    waiting: Waiting,
    undelivered: Backlog,
}

/// The tasks that wait for a person.
#[derive(Debug, Serialize)]
struct Waiting {
    count: usize,
    tasks: Vec<WaitingTask>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct WaitingTask {
    id: String,
    agent: String,
    /// `OWNER/REPO#N`, or the context id.
    thread: String,
    waits_for: Option<&'static str>,
    approval: Option<String>,
    summary: String,
}

impl Dispatcher {
    /// The pause, the queue, what waits for a person and what is undelivered.
    pub async fn status(&self, caller: &Caller) -> Result<StatusReport> {
        require(caller, Scope::Admin)?;
        let (config, serving) = (self.store.config(), !self.store.shutdown().draining.is_cancelled());
        let report = move |tx: &Tx| {
            let open = tx.open_task_rows(None)?;
            let (open, mut queued_for) = (Sorted::new(&open), BTreeMap::new());
            for task in &open.queued {
                if let Some(wait) = lifecycle::waits_for(&config.rules, tx, &load_task(tx, &task.id)?)? {
                    *queued_for.entry(wait.word()).or_default() += 1;
                }
            }
            let listed =
                open.waiting.iter().take(MOST_LISTED as usize).map(|task| waiting_task(tx, &task.id));
            Ok(StatusReport {
                serving,
                paused: tx.paused()?,
                running: open.running.len(),
                max_running: config.rules.limits.max_running,
                queued: open.queued.len(),
                queued_for,
                waiting: Waiting { count: open.waiting.len(), tasks: listed.collect::<Result<_>>()? },
                undelivered: undelivered(tx)?,
            })
        };
        self.store.read(report).await
    }
}

fn waiting_task(tx: &Tx, id: &str) -> Result<WaitingTask> {
    let task = load_task(tx, id)?;
    let thread = load_thread(tx, &task.thread)?;
    let approval = task.approval.as_deref().map(|id| tx.approval(id)).transpose()?.flatten();
    Ok(WaitingTask {
        thread: thread.item().map_or(thread.context, |item| item.to_string()),
        waits_for: Wait::stored(&task).map(Wait::word),
        summary: text::line(approval.as_ref().map_or(&task.note, |it| &it.summary), LONGEST_SUMMARY),
        id: task.id,
        agent: task.agent,
        approval: task.approval,
    })
}

pub(super) fn undelivered(tx: &Tx) -> Result<Backlog> {
    let (all, count) = tx.count_outbox_entries()?;
    let failed = if count == 0 { Vec::new() } else { tx.failed_outbox_entries(MOST_LISTED)? };
    let entries = failed.into_iter().map(|entry| FailedWrite {
        id: entry.id,
        lane: entry.lane,
        state: if entry.given_up { "stuck" } else { "waiting" },
        attempts: entry.attempts,
        error: entry.error,
        at: entry.at,
    });
    Ok(Backlog { count, untried: all.saturating_sub(count), entries: entries.collect() })
}
