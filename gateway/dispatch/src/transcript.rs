//! What was said in a thread, read from its audit and written out for an agent.

use hopgate_ledger::{AuditEntry, AuditKind, Task, Tx};
use hopgate_tasks::{
    Result,
    audit::{self, AdmissionDetail},
    text,
};

pub(crate) fn is_own(entry: &AuditEntry, task: &Task) -> bool {
    entry.is(AuditKind::Reply) && entry.actor == task.worker
}

/// What a task's turn is told of. With `seen`, only what came after that entry and is not its own.
pub(crate) fn for_turn(
    tx: &Tx,
    task: &Task,
    seen: Option<u64>,
    budget: usize,
) -> Result<(Vec<AuditEntry>, bool)> {
    let is_wanted = |entry: &AuditEntry| {
        // A later request gets its own turn, and must not be carried out in this one too.
        let later_request = entry.seq >= task.audit_seq && !entry.is(AuditKind::Reply);
        // Steps that run side by side answer on their own.
        let other_step = task.terms.seat.is_some() && entry.seq >= task.audit_seq;
        let steered_it = || {
            entry.is(AuditKind::Admission)
                && audit::detail(entry)
                    .is_some_and(|it: AdmissionDetail| it.steers.as_ref() == Some(&task.worker))
        };
        !(later_request || other_step || (seen.is_some() && (is_own(entry, task) || steered_it())))
    };
    read(tx, &task.thread, seen.unwrap_or(0), budget, is_wanted)
}

/// The latest entries after `after` that fit in `budget` bytes, oldest first, and whether it left some out.
pub(crate) fn read(
    tx: &Tx,
    thread: &str,
    after: u64,
    mut budget: usize,
    is_wanted: impl Fn(&AuditEntry) -> bool,
) -> Result<(Vec<AuditEntry>, bool)> {
    let (mut said, mut cut_short) = (Vec::new(), false);
    tx.each_said(thread, after, |entry| {
        if !is_wanted(&entry) {
            return true;
        }
        let size = entry.said.as_ref().map_or(0, String::len) + entry.actor.len();
        cut_short = size > budget;
        if !cut_short {
            budget -= size;
            said.push(entry);
        }
        !cut_short
    })?;
    said.reverse();
    Ok((said, cut_short))
}

pub(crate) fn render(said: &[AuditEntry], cut_short: bool, cold: bool) -> String {
    render_under(
        if cold { "The thread so far" } else { "New in the thread since your last turn" },
        said,
        cut_short,
    )
}

pub(crate) fn render_under(heading: &str, said: &[AuditEntry], cut_short: bool) -> String {
    let mut out = heading.to_owned();
    out += if cut_short { ", without its oldest part:\n" } else { ":\n" };
    for entry in said {
        out += &format!(
            "\n{} wrote:\n{}",
            text::line(&entry.actor, 100),
            text::quote(entry.said.as_deref().unwrap_or_default())
        );
    }
    out
}
