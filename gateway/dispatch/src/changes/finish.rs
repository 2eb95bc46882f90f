//! Runs the stages that follow a turn, in order.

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
pub(crate) async fn finish(changes: &Arc<Changes>, run: &Run) -> Result<()> {
    run.end_on_forge(run_stages(changes, run)).await
}

async fn run_stages(changes: &Arc<Changes>, run: &Run) -> Result<()> {
    loop {
        let (task, thread) = changes.load(&run.task).await?;
        if !task.live {
            return Ok(());
        }
        if task.canceling || changes.store.shutdown().stopping.is_cancelled() {
            return advance(changes, run, lifecycle::abandon).await;
        }
        match task.next.stage {
            Stage::Update => Box::pin(update::update(changes, run, &task, &thread)).await?,
            Stage::Apply => Box::pin(apply::apply(changes, run, &task, &thread)).await?,
            Stage::Commit => Box::pin(commit::commit(changes, run, &task, &thread)).await?,
            Stage::Push => publish::push(changes, run, &task).await?,
            Stage::Merge | Stage::Merging => Box::pin(merge::merge(changes, run, &task, &thread)).await?,
            Stage::Turn | _ => return complete(changes, run).await,
        }
    }
}
