//! Merges the thread's pull request when its agent has asked and policy, usually a person, agrees.
//!
//! What is approved is one head commit, one base and one style. If the head or the base has changed by then,
//! nothing is merged.

use std::sync::Arc;

use hopgate_forge_mirror::MergeStyle;
use hopgate_ledger::{AuditKind, Stage};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{advance, permitted, report};
use crate::{
    Error, Outcome, RepoSettings, Task, Thread, core::Core, error::Result, forge::Forge, lifecycle,
    policy::Proposal, scheduler::Run,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Merge {
    pub(crate) pull: u64,
    pub(crate) head: String,
    pub(crate) base: String,
    /// `None` in a merge that was planned when every merge was a squash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) style: Option<MergeStyle>,
}

pub(super) async fn merge(run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let Some(forge) = run.core.forge.as_ref().filter(|_| task.next.wants_merge) else {
        return super::complete(run).await;
    };
    let Some(planned) = task.next.merge.clone() else {
        let merge = match plan(&run.core, forge, thread).await {
            Ok(Some(merge)) => merge,
            Ok(None) => {
                return refuse(run, Outcome::Error, "The thread has no open pull request".into()).await;
            }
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
    let news =
        match forge.merge(&run.core, thread, &merge.head, &merge.base, merge.style.unwrap_or_default()).await
        {
            Ok(news) => news,
            Err(why) => return refuse(run, Outcome::Denied, why).await,
        };
    // A cancel comes too late now, and the record must not hide the merge.
    let id = task.id.clone();
    let merged = run.core.write_retrying(move |core, tx| {
        let mut task = crate::core::load_task(tx, &id)?;
        lifecycle::audit(tx, &task, AuditKind::Merge, lifecycle::GATEWAY, &json!(merge))?;
        report(core, tx, &mut task, &news)?;
        let note = task.next.report.clone();
        lifecycle::settle(core, tx, &mut task, Outcome::Ok, note)
    });
    merged.await
}

async fn plan(core: &Arc<Core>, forge: &Forge, thread: &Thread) -> Result<Option<Merge>> {
    let Some(pull) = forge.pull_head(core, thread).await?.filter(|pull| pull.open) else { return Ok(None) };
    let repo = thread.repo.as_deref().unwrap_or_default();
    let style = forge.merge_style(repo, configured_style(core, repo)).await?;
    Ok(Some(Merge { pull: pull.number, head: pull.sha, base: pull.base, style: Some(style) }))
}

pub(crate) fn configured_style(core: &Core, repo: &str) -> Option<MergeStyle> {
    RepoSettings::find(&core.repos(), repo, |settings| settings.merge_style)
}

impl Merge {
    pub(crate) fn proposal(&self, repo: &str) -> Proposal {
        let Self { pull, head, base, style } = self;
        let (verb, how) = match style.unwrap_or_default() {
            MergeStyle::Squash => ("Squash-merge", ""),
            MergeStyle::Rebase => ("Rebase-merge", ""),
            MergeStyle::RebaseMerge => ("Rebase-merge", ", with a merge commit"),
            MergeStyle::FastForwardOnly => ("Merge", ", as a fast-forward"),
            _ => ("Merge", ", with a merge commit"),
        };
        let summary = format!("{verb} pull request {repo}#{pull} into {base}, at commit {head}{how}.");
        Proposal::new("merge", json!(self), summary)
    }
}

async fn refuse(run: &Run, outcome: Outcome, why: String) -> Result<()> {
    let note = format!("{}. Nothing was merged; ask again when that is mended.", why.trim_end_matches('.'));
    advance(run, move |core, tx, task| lifecycle::settle(core, tx, task, outcome, note.clone())).await
}
