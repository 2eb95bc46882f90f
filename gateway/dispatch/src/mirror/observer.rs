//! Turns each change to a task into outbox entries, in the transaction that stores the change.

use hopgate_forge_mirror::render::fenced;
use hopgate_ledger::{Outcome, State, Task, Tx};
use hopgate_tasks::{Change, Result, TaskObserver};

use super::{
    issue_state,
    outgoing::{Outgoing, is_quiet, lane, notice},
};

/// Is among the rules' observers only while a forge is configured.
pub(crate) struct Observer;

impl TaskObserver for Observer {
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        if let Some(parent) = task.parent.as_ref().filter(|_| is_quiet(task)) {
            if matches!(change, Change::Admitted | Change::Waiting | Change::Settled) {
                tx.enqueue_once(&lane(task.shown_in()), &Outgoing::Status { task: parent.clone() })?;
            }
            return if change == Change::Waiting { ask_for_approval(tx, task) } else { Ok(()) };
        }
        match change {
            // It runs now, and its comment says that it waits.
            Change::State { .. }
                if task.live && task.state == State::Working && task.next.shown_wait.is_some() =>
            {
                update_status(tx, task)
            }
            Change::State { .. } => Ok(()),
            // Nothing of a new task can wait yet, so the lane's backlog need not be read.
            Change::Admitted => {
                issue_state::admitted(tx, task)?;
                Ok(tx.enqueue(&lane(task.shown_in()), &Outgoing::Status { task: task.id.clone() })?)
            }
            Change::Settled => {
                update_status(tx, task)?;
                issue_state::settled(tx, task)
            }
            Change::Progress | Change::Held { first: false } | Change::Resumed => update_status(tx, task),
            Change::Held { first: true } => {
                update_status(tx, task)?;
                let text = format!(
                    "**hop cap reached.** The agents have handed work on as often as they may without a person, so \
                     the task for **{}** is held.\n\nWrite `/hopgate continue` to let it run, or `/hopgate cancel`.",
                    task.agent
                );
                notice(tx, task.shown_in(), &text)?;
                update_label(tx, task)
            }
            Change::Released => update_label(tx, task),
            Change::Waiting => {
                update_status(tx, task)?;
                ask_for_approval(tx, task)
            }
            Change::Reply { after, through } => {
                let (lane, id) = (lane(task.shown_in()), task.id.clone());
                if !task.terms.lines.is_empty() {
                    tx.enqueue(&lane, &Outgoing::LineAnswers { task: id.clone(), after, through })?;
                }
                Ok(tx.enqueue(&lane, &Outgoing::Reply { task: id, after, through })?)
            }
        }
    }

    fn notice(&self, tx: &mut Tx, thread: &str, markdown: &str) -> Result<()> {
        notice(tx, thread, markdown)
    }
}

fn update_status(tx: &mut Tx, task: &Task) -> Result<()> {
    Ok(tx.enqueue_once(&lane(task.shown_in()), &Outgoing::Status { task: task.id.clone() })?)
}

fn update_label(tx: &mut Tx, task: &Task) -> Result<()> {
    Ok(tx.enqueue_once(&lane(task.shown_in()), &Outgoing::Label)?)
}

/// Does nothing for a task that waits for an answer, whose question is in its reply.
fn ask_for_approval(tx: &mut Tx, task: &Task) -> Result<()> {
    let id = task.approval.as_deref().filter(|_| task.outcome == Some(Outcome::Approval));
    let Some(approval) = id.map(|id| tx.approval(id)).transpose()?.flatten() else { return Ok(()) };
    let (id, what) = (&approval.id, fenced("text", &approval.summary));
    let text = format!(
        "**Approval {id} is needed** for {}'s {}. {}\n\n{what}\nA person can answer with \
         `/hopgate approve {id}` or `/hopgate deny {id}`.",
        task.worker, approval.action, approval.reason
    );
    notice(tx, task.shown_in(), &text)
}
