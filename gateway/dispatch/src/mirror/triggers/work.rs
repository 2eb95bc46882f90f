//! What the ledger knows of the work on a pull request: whose it is, which task pushed what, and who is at it now.

use hopgate_forge_mirror::{CommitId, ItemRef};
use hopgate_ledger::{AuditKind, Door, Task, Thread, Tx};
use hopgate_tasks::{
    Result, Rules,
    admission::Target,
    rows::load_task,
    triggers::{Cause, Firing, Trigger},
};
use serde::Deserialize;

use crate::mirror::threads;

pub(super) const AT_WORK: &str =
    "a task is still at work on its branch; it is looked at again when that ends";

#[derive(Default)]
pub(super) struct PullWork {
    /// Whether the gateway opened it, for a thread that has not started over since.
    pub(super) is_agents: bool,
    /// Each commit that the gateway pushed, and its task, oldest first.
    pushes: Vec<(String, String)>,
    /// The unsettled tasks of its own thread, and of the one that works on it.
    pub(super) open: Vec<Task>,
}

impl PullWork {
    /// Of an open pull request.
    pub(super) fn load(tx: &Tx, pull: &ItemRef) -> Result<Self> {
        #[derive(Deserialize)]
        struct Push {
            commit: String,
            error: Option<String>,
        }
        let Some(here) = tx.thread_by_item(pull)? else { return Ok(Self::default()) };
        let is_left = tx.processed(&threads::left_behind(&here))?.is_some();
        let origin = here.origin.as_ref().filter(|_| !is_left);
        let mut entries = Vec::new();
        for thread in origin.into_iter().chain([&here.id]) {
            entries.extend(tx.audit_entries_of(thread, AuditKind::Push)?);
        }
        // The thread's earlier pull requests had pushes too. The last before this one's thread began is its first.
        let begun = tx.first_audited_at(&here.id)?.unwrap_or_default();
        entries.sort_by_key(|entry| entry.at);
        entries.drain(..entries.partition_point(|entry| entry.at <= begun).saturating_sub(1));
        let pushes = entries.into_iter().filter_map(|entry| {
            let push =
                serde_json::from_str::<Push>(&entry.detail).ok().filter(|push| push.error.is_none())?;
            Some((push.commit, entry.task?))
        });
        let (mut open, home) = (tx.open_thread_tasks(&here.id)?, threads::home(tx, &here, true)?);
        if home.id != here.id {
            open.extend(tx.open_thread_tasks(&home.id)?);
        }
        Ok(Self { is_agents: origin.is_some(), pushes: pushes.collect(), open })
    }

    /// The id of the task that pushed this commit as a branch's newest.
    pub(super) fn pusher_of(&self, commit: &CommitId) -> Option<&str> {
        self.pushes.iter().rfind(|(pushed, _)| pushed == commit.as_str()).map(|(_, task)| &**task)
    }

    /// Whether the gateway opened it for the push of this commit.
    pub(super) fn is_opened_with(&self, commit: &CommitId) -> bool {
        self.is_agents && self.pushes.first().is_some_and(|(first, _)| first == commit.as_str())
    }

    pub(super) fn last_pusher(&self) -> Option<&str> {
        self.pushes.last().map(|(_, task)| &**task)
    }

    /// Whether its newest commit may be about to be replaced.
    pub(super) fn is_changing(&self, rules: &Rules) -> bool {
        self.open.iter().any(|task| {
            let only_reads =
                task.terms.read_only || rules.agent(&task.worker).is_ok_and(|agent| agent.read_only);
            !only_reads && (!task.state.is_waiting() || task.next.push.is_some())
        })
    }
}

/// An event on the open issue or pull request whose thread is `here`. Its task is shown there.
pub(crate) fn firing_in(tx: &Tx, here: &Thread, key: &str, what: &str, cause: Cause) -> Result<Firing> {
    let thread = threads::home(tx, here, true)?;
    let shown_in = (thread.id != here.id).then(|| here.id.clone());
    let mut firing = Firing::new(key, what, Target::Stored(thread), cause);
    (firing.terms.shown_in, firing.terms.untrusted) = (shown_in, here.untrusted);
    Ok(firing)
}

/// This task, or the workflow that it is a step of.
pub(super) fn whole_task(tx: &Tx, task: &str) -> Result<Task> {
    let mut task = load_task(tx, task)?;
    while let Some(workflow) = task.parent.clone().filter(|_| task.door == Door::Step) {
        let untrusted = task.terms.untrusted;
        task = load_task(tx, &workflow)?;
        task.terms.untrusted |= untrusted;
    }
    Ok(task)
}

/// Makes an event a hop from this task, or from the workflow that it is a step of.
pub(crate) fn hop_from(tx: &Tx, task: &str) -> Result<Cause> {
    let mut task = whole_task(tx, task)?;
    // The operator's trigger, and not the reviewer, asks the author to write. The caller's rights still hold.
    (task.terms.read_only, task.terms.keep_local) = (false, false);
    Ok(Cause::Task(Box::new(task)))
}

/// The agent that is to get a firing's task.
pub(crate) fn agent_of<'a>(trigger: &'a Trigger, firing: &'a Firing) -> &'a str {
    trigger.agent.as_ref().or(firing.agent.as_ref()).map_or("", String::as_str)
}

/// Gives a firing to the session that made a push, unless the trigger names another agent.
///
/// For a contest that is the entry which was kept. A review loop takes its own feedback, but its coder merges the base in.
/// In other workflows the steps push.
pub(super) fn give_to_pusher(
    rules: &Rules,
    tx: &Tx,
    trigger: &Trigger,
    firing: &mut Firing,
    task: &str,
) -> Result<()> {
    let mut writer = load_task(tx, task)?;
    if let Some(entry) = &writer.next.kept {
        writer = load_task(tx, entry)?;
    } else if firing.terms.update && rules.is_workflow(&writer.worker) {
        let is_coder =
            |step: &Task| step.door == Door::Step && step.terms.keep_local && !step.terms.read_only;
        writer = tx.thread_tasks(&writer.thread)?.into_iter().rfind(is_coder).unwrap_or(writer);
    }
    if trigger.agent.as_ref().is_none_or(|agent| agent.eq_ignore_ascii_case(&writer.worker)) {
        firing.terms.seat = writer.terms.seat;
    }
    firing.agent = Some(writer.worker);
    Ok(())
}
