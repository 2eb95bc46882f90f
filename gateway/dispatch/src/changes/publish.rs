//! The push stage: puts a task's push before the policy, and queues it in the outbox.

use std::time::Duration;

use hopgate_ledger::{Stage, Task};
use hopgate_tasks::Result;

pub(crate) use super::deliver::deliver;
use super::{
    push::Push,
    service::Changes,
    stage::{advance, permitted},
};
use crate::{mirror, receipt::Receipts, runtime::Run};

pub(crate) const LANE: &str = "branch:";
/// How long a cancel waits to learn how a push that has begun comes out.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

pub(super) async fn push(changes: &Changes, run: &Run, task: &Task) -> Result<()> {
    let mut push = Push::load(task)?;
    if let Some(push) = &mut push {
        push.check = task.next.check;
    }
    let (lane, pushes) = (format!("{LANE}{}", task.thread), push.is_some());
    let receipts = Receipts::open(&changes.store).await;
    advance(changes, run, move |rules, tx, task| {
        if let Some(push) = &push {
            if !permitted(rules, tx, task, &push.proposal())? {
                return Ok(());
            }
            if tx.task_approvals(&task.id)?.iter().any(|approval| approval.action == "push") {
                receipts.renew(rules, tx, task, push.commit.as_str())?;
            }
            tx.enqueue(&format!("{LANE}{}", task.thread), push)?;
        }
        task.next.stage = Stage::Merge;
        Ok(())
    })
    .await?;
    // With the remote up, whoever sees the task complete finds the branch. With it down, the task goes on.
    let delivered = async {
        changes.outbox.tried(&lane).await;
        // And its last status names the pull request.
        let thread = task.thread.clone();
        if let Ok(Some(lane)) = changes.store.read(move |tx| mirror::lane_opening_pull(tx, &thread)).await {
            changes.outbox.tried(&lane).await;
        }
    };
    if pushes && run.cancel.run_until_cancelled(delivered).await.is_none() {
        let (task, _) = changes.load(&task.id).await?;
        if task.canceling && task.next.pushing.is_some() {
            let _ = tokio::time::timeout(CANCEL_GRACE, changes.outbox.tried(&lane)).await;
        }
    }
    Ok(())
}
