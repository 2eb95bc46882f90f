//! `/hopgate update`: a task that merges the base into its thread's branch. Its agent gets a turn only on a conflict.

use std::sync::Arc;

use hopgate_forge_mirror::render::code;
use hopgate_launchers::{Failure, FailureKind, workspace::Merged};
use hopgate_ledger::{Stage, Task, Thread};
use hopgate_tasks::{
    Result,
    lifecycle::{self, GATEWAY},
};

use super::{
    author::{author, commit_audience},
    commit::{self, Committed, update_subject},
    refresh::{Follow, refresh},
    service::Changes,
    share::with_branch,
    stage::{advance, listed},
};
use crate::runtime::Run;

enum Updated {
    Done(Box<Committed>),
    /// The base and the paths.
    Conflict(String, Vec<String>),
}

/// The first stage of such a task.
pub(super) async fn update(changes: &Arc<Changes>, run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let (base, paths) = match run.cancel.run_until_cancelled(Box::pin(merge(changes, task, thread))).await {
        Some(Ok(Updated::Conflict(base, paths))) => (base, listed(&paths)),
        Some(Ok(Updated::Done(done))) => return commit::conclude(changes, run, Some(Ok(*done))).await,
        Some(Err(failure)) => return commit::conclude(changes, run, Some(Err(failure))).await,
        None => return commit::conclude(changes, run, None).await,
    };
    let conflict = format!("{} conflicts with the branch in {paths}.", code(&base));
    if task.terms.read_only
        || !changes.store.config().agent(&task.worker).is_ok_and(|agent| agent.can_edit(thread))
    {
        let remedy = "No agent here can edit files, so merge it by hand.";
        return commit::conclude(changes, run, Some(Err(Failure::new(FailureKind::Error, conflict, remedy))))
            .await;
    }
    advance(changes, run, move |rules, tx, task| {
        task.next.stage = Stage::Turn;
        task.next.news = Some(format!(
            "{conflict} The merge of `origin/{base}` is under way in your working folder: see `git status`. Resolve \
             each conflict so that both sides' intent is kept, and leave no conflict marker. You need not commit."
        ));
        lifecycle::requeue(rules, tx, task, &conflict)
    })
    .await
}

async fn merge(changes: &Arc<Changes>, task: &Task, thread: &Thread) -> Result<Updated, Failure> {
    let refreshed = refresh(changes, thread, Follow::of(task)).await?;
    if let Some(problem) = refreshed.problem {
        return Err(Failure::new(
            FailureKind::Error,
            problem,
            "Nothing was merged; ask again when that is fixed.",
        ));
    }
    let (branch, mut done) = (refreshed.branch, Committed::with_notes(refreshed.notes));
    let (base, author) = (branch.base().await?, author(changes, thread, GATEWAY).await);
    let merged = async {
        match branch.landed(&task.id).await? {
            Some(before_a_crash) => Ok(Merged::Clean(before_a_crash)),
            None => {
                let subject = commit_audience(changes, thread).await.plain(&update_subject(&base));
                branch.merge_base(&task.id, &author, &commit::message(&subject, task)).await
            }
        }
    };
    match with_branch(changes, thread, merged).await? {
        Merged::Conflict(paths) => return Ok(Updated::Conflict(base, paths)),
        Merged::Clean(landed) => {
            done.notes.push(format!("{} merges with no conflict.", code(&base)));
            done.announce(changes, task, thread, &landed).await?;
        }
        Merged::UpToDate | _ => done.notes.push(format!("The branch is up to date with {}.", code(&base))),
    }
    Ok(Updated::Done(Box::new(done)))
}
