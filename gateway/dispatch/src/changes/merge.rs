//! Merges the thread's pull request when its agent has asked and policy, usually a person, agrees.
//!
//! What is approved is one head commit, one base and one style. If the head or the base has changed by then,
//! nothing is merged.
//!
//! Invariant: once a merge is permitted, `Next::merge` stays set until its result is in the audit. A task that
//! settles before then, by a cancel or after a crash, is recorded by `lifecycle::settle` as a merge of unknown result.

use hopgate_forge_mirror::MergeStyle;
use hopgate_ledger::{AuditKind, CommitId, Outcome, Repository, Stage, Task, Thread, Tx};
use hopgate_ledger::{CheckSummary, HeadResult};
use hopgate_tasks::{Error, Result, Rules, lifecycle, policy::Proposal, rows::load_task};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    merge_retry::until_known,
    service::Changes,
    stage::{advance, complete, permitted, report},
};
use crate::{
    mirror::{MergeReport, Mirror},
    runtime::Run,
    settings::RepoSettings,
};

/// A merge as it is shown for approval, stored in `Next::merge`, and audited.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Merge {
    pub(crate) pull: u64,
    pub(crate) head: CommitId,
    pub(crate) base: String,
    /// `None` in a merge that was planned when every merge was a squash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) style: Option<MergeStyle>,
    /// The check of that head, if the repository has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) check: Option<CheckSummary>,
    /// Whether it is GitLab's `!N`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_merge_request: bool,
}

/// The audit's record of a merge. One that was made has neither `outcome` nor `reason`.
#[derive(Serialize)]
struct Audited<'a> {
    #[serde(flatten)]
    merge: &'a Merge,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Merge {
    pub(crate) fn load(task: &Task) -> Result<Option<Self>> {
        Ok(task
            .next
            .merge
            .as_ref()
            .map(Self::deserialize)
            .transpose()
            .map_err(hopgate_ledger::Error::from)?)
    }

    pub(crate) fn store(&self, task: &mut Task) {
        task.next.merge = Some(json!(self));
    }

    /// Audits the result of a merge that may have been made, and takes the merge off the task.
    pub(crate) fn record(
        &self,
        rules: &Rules,
        tx: &mut Tx,
        task: &mut Task,
        result: &MergeReport,
    ) -> Result<()> {
        task.next.merge = None;
        let (outcome, reason) = match result {
            MergeReport::Refused(_) => return Ok(()),
            MergeReport::Merged(_) => (None, None),
            MergeReport::Queued(_) => (Some("queued"), None),
            MergeReport::Unknown(why) => (Some("unknown"), Some(rules.masker.mask(why))),
        };
        let detail = json!(Audited { merge: self, outcome, reason });
        lifecycle::audit(tx, task, AuditKind::Merge, lifecycle::GATEWAY, &detail)
    }

    pub(crate) fn link(&self) -> String {
        format!("{}{}", if self.is_merge_request { '!' } else { '#' }, self.pull)
    }

    /// What people are told when the forge has not said how the merge came out.
    pub(crate) fn unknown_note(&self, why: &str) -> String {
        format!(
            "Whether pull request {} was merged is not known. {}. Look at the pull request.",
            self.link(),
            why.trim_end_matches('.')
        )
    }

    pub(crate) fn proposal(&self, repo: &str) -> Proposal {
        let (Self { head, base, style, check, .. }, link) = (self, self.link());
        let (verb, how) = match style.unwrap_or_default() {
            MergeStyle::Squash => ("Squash-merge", ""),
            MergeStyle::Rebase => ("Rebase-merge", ""),
            MergeStyle::RebaseMerge => ("Rebase-merge", ", with a merge commit"),
            MergeStyle::FastForwardOnly => ("Merge", ", as a fast-forward"),
            MergeStyle::Merge | _ => ("Merge", ", with a merge commit"),
        };
        let mut summary = format!("{verb} pull request {repo}{link} into {base}, at commit {head}{how}.");
        summary += match check.map(|check| check.head) {
            Some(HeadResult::Passed) => " Its check has passed.",
            Some(HeadResult::Failed) => " Its check has not passed.",
            None => "",
        };
        Proposal::new("merge", json!(self), summary)
    }
}

/// The merge stages of a task. Each call takes one step: the plan, the permission or the merge.
pub(super) async fn merge(changes: &Changes, run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let Some(mirror) = Mirror::of_thread(&changes.store, thread).filter(|_| task.next.wants_merge) else {
        return complete(changes, run).await;
    };
    let Some(merge) = Merge::load(task)? else {
        let Some(planned) = run.cancel.run_until_cancelled(plan(&mirror, thread)).await else {
            return advance(changes, run, lifecycle::abandon).await;
        };
        let planned = match planned {
            Ok(Some(merge)) => Ok(merge),
            Ok(None) => Err("The thread has no open pull request".to_owned()),
            Err(error @ Error::Ledger(_)) => return Err(error),
            Err(error) => Err(error.to_string()),
        };
        return advance(changes, run, move |rules, tx, task| {
            match &planned {
                Ok(merge) => {
                    // A head that has moved since its check has not passed.
                    let record = tx.check(&task.thread, merge.head.as_str())?;
                    let check = task.next.check.map(|_| record.map(|it| it.summary()).unwrap_or_default());
                    Merge { check, ..merge.clone() }.store(task);
                }
                Err(why) => lifecycle::settle(rules, tx, task, Outcome::Error, not_merged(why))?,
            }
            Ok(())
        })
        .await;
    };
    if task.next.stage == Stage::Merge {
        let repo = thread.repository().map(|repo| repo.to_string()).unwrap_or_default();
        return advance(changes, run, move |rules, tx, task| {
            if permitted(rules, tx, task, &merge.proposal(&repo))? {
                task.next.stage = Stage::Merging;
            }
            Ok(())
        })
        .await;
    }
    let send = || mirror.merge(thread, merge.pull, &merge.head, &merge.base, merge.style.unwrap_or_default());
    let result = until_known(&run.cancel, send).await;
    if matches!(result, MergeReport::Unknown(_)) && run.cancel.is_cancelled() {
        // A canceled task settles as a merge of unknown result. After a shutdown the merge is asked for again.
        return advance(changes, run, lifecycle::abandon).await;
    }
    let id = task.id.clone();
    changes.store.write_retrying(move |rules, tx| conclude(rules, tx, &id, &merge, &result)).await
}

/// Settles the task by the merge's result. A cancel wins only over a refusal, as it must not hide a merge.
fn conclude(rules: &Rules, tx: &mut Tx, task: &str, merge: &Merge, result: &MergeReport) -> Result<()> {
    let mut task = load_task(tx, task)?;
    merge.record(rules, tx, &mut task, result)?;
    let (outcome, note) = match result {
        MergeReport::Merged(note) | MergeReport::Queued(note) => {
            report(rules, tx, &mut task, note)?;
            (Outcome::Ok, task.next.report.clone())
        }
        MergeReport::Refused(_) if task.canceling => return lifecycle::abandon(rules, tx, &mut task),
        MergeReport::Refused(why) => (Outcome::Denied, not_merged(why)),
        MergeReport::Unknown(why) => (Outcome::Error, merge.unknown_note(why)),
    };
    lifecycle::settle(rules, tx, &mut task, outcome, note)
}

async fn plan(mirror: &Mirror, thread: &Thread) -> Result<Option<Merge>> {
    let Some(repo) = thread.forge_repo() else { return Ok(None) };
    let Some(pull) = mirror.pull_head(thread).await?.filter(|pull| pull.open) else { return Ok(None) };
    let configured = configured_style(&mirror.store.config().repos, &repo.clone().into());
    let style = mirror.merge_style(&repo, configured).await?;
    Ok(Some(Merge {
        pull: pull.number,
        head: pull.sha,
        base: pull.base,
        style: Some(style),
        check: None,
        is_merge_request: !mirror.forge.kind().shares_numbers(),
    }))
}

pub(crate) fn configured_style(repos: &[RepoSettings], repo: &Repository) -> Option<MergeStyle> {
    RepoSettings::find(repos, repo, |settings| settings.merge_style)
}

fn not_merged(why: &str) -> String {
    format!("{}. Nothing was merged; ask again when that is fixed.", why.trim_end_matches('.'))
}
