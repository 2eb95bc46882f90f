//! The record of a review loop's steps, which have no comments of their own.

use hopgate_forge_mirror::render::fenced;
use hopgate_ledger::{Task, Tx};
use hopgate_tasks::{Result, text};

use crate::mirror::outgoing::{is_quiet, state_of};

/// Of each request and each answer.
const LONGEST_TEXT: usize = 64 << 10;

fn of(tx: &Tx, workflow: &Task) -> Result<Vec<Task>> {
    let mut tasks = tx.thread_tasks(&workflow.thread)?;
    tasks.retain(|task| is_quiet(task) && task.parent.as_ref() == Some(&workflow.id));
    Ok(tasks)
}

fn line(step: &Task) -> String {
    let role = step.terms.seat.as_deref().and_then(|seat| seat.rsplit('.').next()).unwrap_or_default();
    format!("{} {} as {role}: {}", step.id, step.worker, state_of(step))
}

/// One line for each, for the workflow's status comment.
pub(super) fn lines(tx: &Tx, workflow: &Task) -> Result<Vec<String>> {
    Ok(of(tx, workflow)?.iter().map(line).collect())
}

/// What each was asked and has answered. Empty if there are none.
pub(super) fn transcript(tx: &Tx, workflow: &Task) -> Result<String> {
    let mut transcript = String::new();
    for step in of(tx, workflow)? {
        let request = tx.requests(&step.id)?.into_iter().next().unwrap_or_default().text;
        let answer = format!("{}\n\n{}", tx.reply(&step.id, 0, u64::MAX)?, step.note);
        let [request, answer] =
            [request, answer].map(|words| fenced("text", &text::cut(words.trim(), LONGEST_TEXT)));
        transcript += &format!("## {}\n\nRequest:\n\n{request}\nAnswer:\n\n{answer}\n", line(&step));
    }
    Ok(transcript)
}
