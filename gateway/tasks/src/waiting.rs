//! Works out what a task waits for.
//!
//! Invariant: why a task is queued is never stored. It is worked out for whoever asks, so it is true at that
//! moment, and a pause or a free place writes nothing however long the queue is.

use hopgate_ledger::{Task, Tx};

use crate::{
    error::Result,
    rows::load_thread,
    rules::{MirrorMode, Rules},
    states::is_queued,
    wait::Wait,
};

/// `None` if the task runs, is about to, or has ended.
pub fn waits_for(rules: &Rules, tx: &Tx, task: &Task) -> Result<Option<Wait>> {
    if !is_queued(task) {
        // After a wait in its turn, a task needs a place again. Only its own node could tell.
        let may_need_place = task.live && !task.state.is_waiting() && !rules.is_shared;
        return Ok(may_need_place
            .then(|| rules.queue.hold_up(task))
            .flatten()
            .or_else(|| Wait::stored(task)));
    }
    Ok(if tx.paused()? {
        Some(Wait::Pause)
    } else if rules.mirror == MirrorMode::Required && rules.awaits_issue(&load_thread(tx, &task.thread)?) {
        Some(Wait::Issue)
    } else if is_behind_in_thread(tx, task)? {
        Some(Wait::Thread)
    } else if rules.is_shared {
        // From the ledger alone, so that all nodes say the same.
        let has_node = tx.nodes()?.iter().any(|node| node.agents.contains(&task.worker));
        Some(if has_node { Wait::Place } else { Wait::Gateway })
    } else {
        rules.queue.hold_up(task)
    })
}

fn is_behind_in_thread(tx: &Tx, task: &Task) -> Result<bool> {
    let is_new_thread = task.audit_seq == 1 && task.updated_at == task.created_at;
    Ok(!is_new_thread
        && (tx.is_seat_taken(task)? || tx.next_in_seat(task)?.is_some_and(|next| next.id < task.id)))
}
