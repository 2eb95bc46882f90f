//! Merges a merge request once GitLab knows whether it can, and finds out what happened when its answer is lost.
//!
//! Invariant: once a request may have landed, the outcome is never an error.

use std::time::Duration;

use hopgate_refs::{CommitId, ItemRef};
use serde_json::json;

use super::{
    client::{GitLab, Result},
    repos,
    route::Route,
    types::MergeRequest,
};
use crate::{
    closing::defuse_closing_words_on,
    error::ForgeError,
    kind::ForgeKind,
    model::{MergeOutcome, MergeStyle},
};

/// GitLab takes in a push and tries the merge in the background. It is asked so often, [`PAUSE`] apart.
const LOOKS: u32 = 60;
/// The same after a lost answer.
const LATE_LOOKS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn merge(
    gitlab: &GitLab,
    item: &ItemRef,
    head: &CommitId,
    style: MergeStyle,
    title: &str,
) -> Result<MergeOutcome> {
    let look = async || gitlab.get::<MergeRequest>(Route::item(item)).await;
    let is_merged = |request: &MergeRequest| request.item.state == "merged" && request.sha == head.as_str();
    // Without a message of ours, the project's template may copy the description or the commits' messages.
    let message = defuse_closing_words_on(ForgeKind::GitLab, title);
    let order = json!({
        "sha": head,
        "squash": style == MergeStyle::Squash,
        "squash_commit_message": message,
        "merge_commit_message": message,
    });
    let mut refusal = None;
    for _ in 0..LOOKS {
        let request = look().await?;
        if is_merged(&request) {
            return Ok(MergeOutcome::Merged);
        }
        if is_busy(&request) || lags(gitlab, item, &request, head).await? {
            refusal = None;
            tokio::time::sleep(PAUSE).await;
            continue;
        }
        if request.sha != head.as_str() {
            return Ok(MergeOutcome::Refused("the pull request's head has moved".into()));
        } else if let Some(said) = refusal {
            return Ok(MergeOutcome::Refused(reason(&request.detailed_merge_status).unwrap_or(said)));
        }
        refusal =
            Some(match gitlab.put::<MergeRequest>(Route::item(item).path("merge"), order.clone()).await {
                Ok(request) if is_merged(&request) => return Ok(MergeOutcome::Merged),
                Ok(_) => return Ok(MergeOutcome::Queued),
                Err(ForgeError::Refused { message, .. }) => message,
                // The token has just worked, and this is how GitLab refuses a protected branch.
                Err(ForgeError::Unauthorized) => "this account may not merge into that branch".into(),
                Err(error) if !error.may_have_landed() => return Err(error),
                Err(_) => {
                    for _ in 0..LATE_LOOKS {
                        tokio::time::sleep(PAUSE).await;
                        if look().await.is_ok_and(|request| is_merged(&request)) {
                            return Ok(MergeOutcome::Merged);
                        }
                    }
                    return Ok(MergeOutcome::Unknown);
                }
            });
    }
    Err(ForgeError::Busy { status: 405, retry_after: None })
}

/// Whether GitLab is merging it, or finding out whether it can.
fn is_busy(request: &MergeRequest) -> bool {
    let is_checking = matches!(
        &*request.detailed_merge_status,
        "unchecked" | "checking" | "preparing" | "approvals_syncing"
    );
    request.item.state == "locked" || (request.item.state == "opened" && is_checking)
}

/// Whether `head` was pushed, and the merge request does not show it yet.
async fn lags(gitlab: &GitLab, item: &ItemRef, request: &MergeRequest, head: &CommitId) -> Result<bool> {
    let is_own = request.item.state == "opened" && request.source_project_id == Some(request.item.project_id);
    if request.sha == head.as_str() || !is_own {
        return Ok(false);
    }
    Ok(repos::branch_tip(gitlab, &item.repo, &request.source_branch).await?.as_ref() == Some(head))
}

/// GitLab's refusal itself says no more than "405 Method Not Allowed".
fn reason(status: &str) -> Option<String> {
    Some(match status {
        "" | "mergeable" => return None,
        "ci_must_pass" => "its pipeline must succeed first".into(),
        "ci_still_running" => "its pipeline is still running".into(),
        "conflict" => "it conflicts with its base".into(),
        "discussions_not_resolved" => "it has threads that are not resolved".into(),
        "draft_status" => "it is a draft".into(),
        "need_rebase" => "it must be rebased first".into(),
        "not_approved" => "it lacks an approval".into(),
        "not_open" => "it is closed".into(),
        "requested_changes" => "a reviewer has requested changes".into(),
        other => format!("GitLab gives its status as {other}"),
    })
}
