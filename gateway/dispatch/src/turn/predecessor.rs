//! What an agent that takes over is given: an account of the work so far, and in a thread with no repository the files.
//!
//! A checkout's edits come through `changes::set_aside`.

use std::{path::Path, sync::Arc};

use hopgate_launchers::{Failure, FailureKind, workspace::GitError};
use hopgate_ledger::{Event, State, Task, Thread, ToolState, Topic, Tx};
use hopgate_tasks::{Result, notes, rows::load_task, text};

use crate::{
    changes::{self, Changes},
    settings::Agent,
};

const MOST_CALLS: usize = 40;
const LONGEST_CALL: usize = 300;
const LONGEST_REPLY: usize = 8 << 10;

/// The work that other agents have done on a task's request.
pub(super) struct Predecessor {
    /// For the briefing.
    pub(super) account: String,
    /// The seats in which they took turns, the latest first.
    seats: Vec<String>,
}

impl Predecessor {
    /// The task's own earlier workers, or else those of the task that it resumes.
    pub(super) fn of(tx: &Tx, task: &Task, thread: &Thread) -> Result<Option<Self>> {
        let seats_of = |task: &Task| {
            let worked = task.next.earlier.iter().rev().filter(|stint| stint.spent.turns > 0);
            Vec::from_iter(worked.map(|stint| stint.seat.clone()))
        };
        if let Some(stint) = task.next.earlier.iter().rfind(|stint| stint.spent.turns > 0) {
            let account = account(tx, &task.id, stint.through, &stint.agent, &stint.handoff.why)?;
            return Ok(Some(Self { account, seats: seats_of(task) }));
        }
        let resumed = task.terms.resumes.as_deref().map(|id| tx.task(id)).transpose()?.flatten();
        let Some(resumed) =
            resumed.filter(|it| it.audit_seq > thread.restarted && it.state != State::Completed)
        else {
            return Ok(None);
        };
        let Some((agent, _)) = resumed.by_agent().pop().filter(|(agent, _)| *agent != task.worker) else {
            return Ok(None);
        };
        let why = format!("Its task is {}. {}", resumed.state, text::line(&resumed.note, 1000));
        let mut seats = Vec::from_iter((resumed.spent_by_worker().turns > 0).then(|| resumed.seat()));
        seats.extend(seats_of(&resumed));
        Ok(Some(Self { account: account(tx, &resumed.id, u64::MAX, &agent, &why)?, seats }))
    }

    /// Brings the files that no checkout brings, once. Returns a note on those that cannot come.
    pub(super) async fn bring_files(
        &self,
        changes: &Arc<Changes>,
        agent: &Agent,
        task: &Task,
        thread: &Thread,
    ) -> Result<Option<String>, Failure> {
        let (own, needs) = (changes::seat(changes, task), agent.runner.needs());
        let folders = Vec::from_iter(self.seats.iter().map(|seat| own.with_file_name(seat)));
        let mut here = folders.iter().filter(|folder| folder.join("workspace").is_dir());
        let note = match (here.next(), thread.repo.is_some()) {
            (None, _) if changes.node.is_shared() => {
                Some("Any files of the agent before are on another node, so they did not come along.".into())
            }
            (Some(_), true) if !agent.can_edit(thread) && !task.terms.read_only => Some(format!(
                "`{}` cannot edit this repository, so any unfinished edits are not pushed.",
                agent.name
            )),
            (Some(from), false) if *from != own && needs.folders && !needs.remote => {
                let handover = format!("{} {}", task.id, task.next.earlier.len());
                let failed = copy(changes, from, &own, &handover).await.err();
                failed.map(|error| format!("Not all files of the agent before could be copied: {error}."))
            }
            _ => None,
        };
        let Some(note) = note else { return Ok(None) };
        let (id, kept) = (task.id.clone(), note.clone());
        let stored = changes.store.write_retrying(move |rules, tx| {
            let mut task = load_task(tx, &id)?;
            notes::keep(rules, tx, &mut task, Topic::Turn, &kept)
        });
        stored.await.map_err(|error| Failure::new(FailureKind::Error, error.to_string(), "Try again."))?;
        Ok(Some(note))
    }
}

/// A later turn of the same agent must not get the old files over its own, so the seat names the hand-over.
async fn copy(changes: &Changes, from: &Path, to: &Path, handover: &str) -> Result<(), GitError> {
    let marker = to.join("taken-over");
    if tokio::fs::read_to_string(&marker).await.is_ok_and(|done| done == handover) {
        return Ok(());
    }
    let copied = changes::checkout(changes, &to.join("workspace")).copy_from(&from.join("workspace")).await;
    tokio::fs::write(marker, handover).await?;
    copied
}

fn account(tx: &Tx, task: &str, through: u64, agent: &str, why: &str) -> Result<String> {
    let mut calls = Vec::<(String, String, ToolState)>::new();
    for event in tx.tool_events(task, 0, through)? {
        let Event::Tool(call) = event else { continue };
        match calls.iter_mut().rev().take(MOST_CALLS).find(|known| known.0 == call.id) {
            Some(known) if call.state != ToolState::Started => known.2 = call.state,
            _ => calls.push((
                call.id,
                text::line(&format!("{} {}", call.name, call.input), LONGEST_CALL),
                call.state,
            )),
        }
    }
    let mut out = format!(
        "You take this task over from `{agent}`, which did not finish it. Go on from its work, and check that work \
         first: its last step may be half done.\n\nWhy it stopped:\n{}",
        text::quote(why)
    );
    let skipped = calls.len().saturating_sub(MOST_CALLS);
    if !calls.is_empty() {
        let mut lines = String::new();
        for (_, call, state) in calls.iter().skip(skipped) {
            let ending = match state {
                ToolState::Done => "",
                ToolState::Failed => " (failed)",
                ToolState::Started | _ => " (not finished)",
            };
            lines += &format!("- {call}{ending}\n");
        }
        let which = if skipped > 0 { "last tool calls" } else { "tool calls" };
        out += &format!("\nThe {which} so far:\n{}", text::quote(&lines));
    }
    let reply = tx.reply(task, 0, through)?;
    let (_, end) = reply.split_at(reply.floor_char_boundary(reply.len().saturating_sub(LONGEST_REPLY)));
    if !end.trim().is_empty() {
        out += &format!("\nThe end of what was said so far:\n{}", text::quote(end));
    }
    Ok(out)
}
