//! Runs the stages that follow a turn, in order.

use hopgate_ledger::{Task, Thread};
use std::sync::Arc;

use hopgate_ledger::Stage;
use hopgate_tasks::{Result, lifecycle};

use super::{
    apply, commit, merge, publish,
    service::Changes,
    stage::{advance, complete},
    update,
};
use crate::runtime::Run;

/// Takes a task whose turn is done through its remaining stages. Each is safe to repeat after a crash.
///
/// It stops early, and gives the task, where a check is due: of a new commit, and unless `is_head_checked` of
/// what was pushed or is to be merged.
pub(crate) async fn finish(
    changes: &Arc<Changes>,
    run: &Run,
    is_head_checked: bool,
) -> Result<Option<(Task, Thread)>> {
    run.end_on_forge(run_stages(changes, run, is_head_checked)).await
}

async fn run_stages(
    changes: &Arc<Changes>,
    run: &Run,
    is_head_checked: bool,
) -> Result<Option<(Task, Thread)>> {
    loop {
        let (task, thread) = changes.load(&run.task).await?;
        if !task.live {
            return Ok(None);
        }
        if task.canceling || changes.store.shutdown().stopping.is_cancelled() {
            return advance(changes, run, lifecycle::abandon).await.map(|()| None);
        }
        let has_head = task.next.merge.is_none() && (task.next.wants_merge || task.next.check.is_some());
        let _span = span_name(&task).map(|name| changes.store.span(&task, name));
        match task.next.stage {
            Stage::Update => Box::pin(update::update(changes, run, &task, &thread)).await?,
            Stage::Apply => Box::pin(apply::apply(changes, run, &task, &thread)).await?,
            Stage::Commit => Box::pin(commit::commit(changes, run, &task, &thread)).await?,
            Stage::Check => return Ok(Some((task, thread))),
            Stage::Merge if has_head && !is_head_checked => return Ok(Some((task, thread))),
            Stage::Push => publish::push(changes, run, &task).await?,
            Stage::Merge | Stage::Merging => Box::pin(merge::merge(changes, run, &task, &thread)).await?,
            Stage::Turn | _ => return complete(changes, run).await.map(|()| None),
        }
    }
}

/// Checks and pushes have spans of their own, and every task that changes files passes [`Stage::Merge`].
fn span_name(task: &Task) -> Option<&'static str> {
    match task.next.stage {
        Stage::Update => Some("update"),
        Stage::Apply => Some("apply"),
        Stage::Commit => Some("commit"),
        Stage::Merging => Some("merge"),
        Stage::Turn | Stage::Check | Stage::Push | Stage::Merge | _ => None,
    }
}
