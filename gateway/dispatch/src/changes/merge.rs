//! Merges the thread's pull request when its agent has asked and policy, usually a person, agrees.
//!
//! What is approved is one head commit and one base. If either has changed by then, nothing is merged.

use hopgate_ledger::{AuditKind, Stage};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{advance, permitted, report};
use crate::{Error, Outcome, Task, Thread, error::Result, lifecycle, policy::Proposal, scheduler::Run};

#[derive(Clone, Serialize, Deserialize)]
struct Merge {
    pull: u64,
    head: String,
    base: String,
}

pub(super) async fn merge(run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let Some(forge) = run.core.forge.as_ref().filter(|_| task.next.wants_merge) else {
        return super::complete(run).await;
    };
    let Some(planned) = task.next.merge.clone() else {
        let merge = match forge.pull_head(&run.core, thread).await {
            Ok(Some(pull)) if pull.open => Merge { pull: pull.number, head: pull.sha, base: pull.base },
            Ok(_) => return refuse(run, Outcome::Error, "The thread has no open pull request".into()).await,
            Err(error @ Error::Ledger(_)) => return Err(error),
            Err(error) => return refuse(run, Outcome::Error, error.to_string()).await,
        };
        return advance(run, move |_, _, task| {
            task.next.merge = Some(json!(merge));
            Ok(())
        })
        .await;
    };
    let merge: Merge = serde_json::from_value(planned).map_err(hopgate_ledger::Error::from)?;
    if task.next.stage == Stage::Merge {
        let repo = thread.repo.clone().unwrap_or_default();
        return advance(run, move |core, tx, task| {
            if permitted(core, tx, task, &merge.proposal(&repo))? {
                task.next.stage = Stage::Merging;
            }
            Ok(())
        })
        .await;
    }
    let news = match forge.merge(&run.core, thread, &merge.head, &merge.base).await {
        Ok(news) => news,
        Err(why) => return refuse(run, Outcome::Denied, why).await,
    };
    // A cancel comes too late now, and the record must not hide the merge.
    let id = task.id.clone();
    let merged = run.core.persist(move |core, tx| {
        let mut task = crate::core::load_task(tx, &id)?;
        lifecycle::audit(tx, &task, AuditKind::Merge, lifecycle::GATEWAY, &json!(merge))?;
        report(core, tx, &mut task, &news)?;
        let note = task.next.report.clone();
        lifecycle::settle(core, tx, &mut task, Outcome::Ok, note)
    });
    merged.await
}

impl Merge {
    fn proposal(&self, repo: &str) -> Proposal {
        let Self { pull, head, base } = self;
        Proposal::new(
            "merge",
            json!(self),
            format!("Squash-merge pull request {repo}#{pull} into {base}, at commit {head}."),
        )
    }
}

async fn refuse(run: &Run, outcome: Outcome, why: String) -> Result<()> {
    let note = format!("{}. Nothing was merged; ask again when that is mended.", why.trim_end_matches('.'));
    advance(run, move |core, tx, task| lifecycle::settle(core, tx, task, outcome, note.clone())).await
}
