//! Puts off a status edit that only shows progress, on a forge that limits writes.
//!
//! Invariant: an edit waits outside its lane, so no reply is ever behind it. It waits only in memory, since each
//! status is rendered anew and a task's last one is never put off.

use hopgate_forge_mirror::Marker;
use hopgate_ledger::Task;
use hopgate_tasks::{Result, rows::load_task};

use crate::{
    forge::Turn,
    mirror::{
        Mirror,
        outgoing::{Outgoing, STATUS_MARKER, lane},
    },
};

/// Whether the entry is dealt with for now. Otherwise it is counted, and to be sent.
pub(super) async fn put_off(mirror: &Mirror, outgoing: &Outgoing, attempts: u32) -> Result<bool> {
    let Some(pace) = mirror.forge.pace().filter(|_| attempts == 0) else { return Ok(false) };
    let task = if let Outgoing::Status { task } = outgoing { in_progress(mirror, task).await? } else { None };
    let Some(task) = task else {
        pace.count();
        return Ok(false);
    };
    match pace.ask(&task.id) {
        Turn::Now => return Ok(false),
        Turn::Waiting => {}
        Turn::Later => mirror.store.shutdown().spawn(come_again(mirror.clone(), task)),
    }
    Ok(true)
}

/// The task, if it has a status comment and has neither ended nor stopped for a person.
async fn in_progress(mirror: &Mirror, task: &str) -> Result<Option<Task>> {
    let id = task.to_owned();
    let read = mirror.store.read(move |tx| {
        let task = load_task(tx, &id)?;
        let post = tx.forge_post(task.shown_in(), Marker::new(STATUS_MARKER, &id).key())?;
        let is_shown = post.is_some_and(|post| post.comment.is_some());
        Ok((is_shown && !task.state.is_settled() && !task.state.is_waiting()).then_some(task))
    });
    read.await
}

async fn come_again(mirror: Mirror, task: Task) {
    let wanted = async { !matches!(in_progress(&mirror, &task.id).await, Ok(None)) };
    let Some(pace) = mirror.forge.pace() else { return };
    if !pace.wait(&task.id, wanted).await {
        return;
    }
    let (lane, id) = (lane(task.shown_in()), task.id.clone());
    let queued = mirror.store.write(move |_, tx| Ok(tx.enqueue_once(&lane, &Outgoing::Status { task: id })?));
    if let Err(error) = queued.await {
        tracing::warn!(%error, "a status comment is not updated until its task changes again");
    }
}
