//! Takes an unfinished turn's edits out of its checkout, and brings them back for the task that resumes it, or for the
//! agent that takes it over.
//!
//! Invariant: no turn starts on the edits of a canceled task unless it resumes that task. A seat names the task that
//! last could write there, so what a crash or a cancel between turns has skipped is done before the next turn.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hopgate_launchers::workspace::GitError;
use hopgate_ledger::{State, Task, Thread};
use hopgate_tasks::{Result, rows::load_task};

use super::{
    cancel::is_canceled,
    service::{Changes, branch_of, checkout, failed, seat},
    share::with_branch,
    stage::{listed, report},
};

/// How long a cancel waits for a branch that a slow push is holding.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

fn marker(seat: &Path) -> PathBuf {
    seat.join("last-task")
}

async fn last_task(seat: &Path) -> Option<String> {
    tokio::fs::read_to_string(marker(seat)).await.ok()
}

async fn find(changes: &Changes, id: String) -> Result<Option<Task>, GitError> {
    changes.store.read_retrying(move |tx| Ok(tx.task(&id)?)).await.map_err(failed)
}

/// Sets aside the edits of a turn that a cancel has just ended, and names them in its task's last status.
pub(crate) async fn after_cancel(changes: &Arc<Changes>, task: &str) -> Result<()> {
    let (task, thread) = changes.load(task).await?;
    if !task.canceling
        || task.audit_seq < thread.restarted
        || tokio::time::timeout(LOCK_TIMEOUT, changes.locks.lock(&thread.id)).await.is_err()
    {
        return Ok(());
    }
    // After a failure, the seat's next turn tries again.
    let paths = with_branch(changes, &thread, take_out(changes, &seat(changes, &task), &task)).await;
    let Ok(Some(paths)) = paths else { return Ok(()) };
    let note = format!(
        "The task was canceled. Its edits to {paths} are set aside and not pushed. A retry brings them back."
    );
    changes
        .store
        .write_retrying(move |rules, tx| {
            let mut task = load_task(tx, &task.id)?;
            report(rules, tx, &mut task, &note)?;
            Ok(tx.update_task(&task)?)
        })
        .await
}

/// Gives a seat the unfinished edits that this task is to start from, and no others. Returns notes for the task.
pub(super) async fn before_turn(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
) -> Result<Vec<String>, GitError> {
    let own = seat(changes, task);
    let last = match last_task(&own).await {
        Some(last) if last == task.id => return Ok(Vec::new()),
        Some(last) => find(changes, last).await?,
        None => None,
    };
    let claim = async || match task.terms.read_only {
        true => Ok(()),
        false => tokio::fs::write(marker(&own), &task.id).await,
    };
    let has_left = |last: &Task| is_canceled(last) || last.seat() != task.seat();
    if task.terms.resumes.is_none() && !has_begun(task) && !last.as_ref().is_some_and(has_left) {
        let _lock = changes.locks.lock(&thread.id).await;
        claim().await?;
        return Ok(Vec::new());
    }

    let swapped = async {
        let mut notes = Vec::new();
        let resumed = resumed(changes, task, thread).await?;
        if let Some(last) = last.filter(|last| has_left(last) || resumed.is_some())
            && let Some(paths) = take_out(changes, &own, &last).await?
            && resumed.as_ref().is_none_or(|(id, _)| *id != last.id)
        {
            notes.push(format!(
                "The unfinished edits of task {} to {paths} are set aside, and are not in the checkout.",
                last.id
            ));
        }
        if let Some((id, paths)) = resumed {
            checkout(changes, &own.join("workspace")).resume(&branch_of(changes, task), &id).await?;
            let whose = if id == task.id { "this task".into() } else { format!("task {id}") };
            notes.push(format!(
                "The unfinished edits of {whose} to {} are back in the checkout.",
                listed(&paths)
            ));
        }
        claim().await?;
        if !task.terms.read_only {
            // They are in the seat now, and would be out of date after its turn.
            branch_of(changes, task).forget_unfinished(&task.id).await?;
        }
        Ok(notes)
    };
    with_branch(changes, thread, swapped).await
}

/// Whether a task that is launched may have left edits already.
fn has_begun(task: &Task) -> bool {
    task.spent.turns > 1
}

/// Sets aside what a task has left in the seats of the agents that had it before.
async fn take_out_earlier(changes: &Changes, task: &Task) -> Result<(), GitError> {
    for stint in task.next.earlier.iter().filter(|stint| stint.seat != task.seat()) {
        take_out(changes, &seat(changes, task).with_file_name(&stint.seat), task).await?;
    }
    Ok(())
}

/// The task whose edits this one resumes, and their paths. `None` too where they never left this seat.
async fn resumed(
    changes: &Changes,
    task: &Task,
    thread: &Thread,
) -> Result<Option<(String, Vec<String>)>, GitError> {
    // An update begins its merge anew.
    if has_begun(task) && !task.terms.read_only && !task.terms.update {
        take_out_earlier(changes, task).await?;
        if let Some(paths) = branch_of(changes, task).unfinished_paths(&task.id).await? {
            return Ok(Some((task.id.clone(), paths)));
        }
    }
    let mut next = task.terms.resumes.clone().filter(|_| !task.terms.read_only);
    while let Some(id) = next {
        let Some(earlier) = find(changes, id).await?.filter(|it| it.audit_seq > thread.restarted) else {
            break;
        };
        take_out_earlier(changes, &earlier).await?;
        if is_canceled(&earlier) || earlier.seat() != task.seat() {
            take_out(changes, &seat(changes, &earlier), &earlier).await?;
        }
        if let Some(paths) = branch_of(changes, task)
            .unfinished_paths(&earlier.id)
            .await?
            .filter(|_| earlier.state != State::Completed)
        {
            return Ok(Some((earlier.id, paths)));
        }
        // One that was canceled before its turn leaves what it was to resume.
        next = earlier.terms.resumes.clone().filter(|_| is_canceled(&earlier));
    }
    Ok(None)
}

/// Sets aside what is in a seat, if this task was the last to write there. Returns the paths as a note names them.
async fn take_out(changes: &Changes, seat: &Path, task: &Task) -> Result<Option<String>, GitError> {
    if last_task(seat).await.as_ref() != Some(&task.id) {
        return Ok(None);
    }
    let (branch, checkout) = (branch_of(changes, task), checkout(changes, &seat.join("workspace")));
    match Box::pin(checkout.set_aside(&branch, &task.id)).await {
        // Half a rebase, or a change over the limit, could not be brought back. It must not be pushed either.
        Err(GitError::Unfinished(_) | GitError::TooLarge(_)) => {
            let kept = seat.join(format!("set-aside-{}", task.id));
            tokio::fs::rename(seat.join("workspace"), kept).await?;
        }
        done => done?,
    }
    tokio::fs::remove_file(marker(seat)).await?;
    Ok(branch.unfinished_paths(&task.id).await?.filter(|paths| !paths.is_empty()).map(|paths| listed(&paths)))
}
