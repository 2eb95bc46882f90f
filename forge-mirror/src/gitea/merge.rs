//! Merges a pull request, and finds out what happened when Gitea's answer is lost.
//!
//! Invariant: once a request may have landed, the outcome is never an error.

use std::time::Duration;

use hopgate_refs::ItemRef;

use super::client::{Gitea, MergeOrder};
use crate::{error::ForgeError, model::MergeOutcome};

/// Gitea goes on with a merge whose connection is gone, so the pull request is looked at this often, a second apart.
const LOOKS: u32 = 4;

pub(super) async fn merge(
    gitea: &Gitea,
    item: &ItemRef,
    order: MergeOrder<'_>,
) -> Result<MergeOutcome, ForgeError> {
    let (repo, mut may_have_landed) = (item.repo.path(), false);
    let Err(error) = gitea.send_merge(repo, item.number, &order, &mut may_have_landed).await else {
        return Ok(MergeOutcome::Merged);
    };
    let is_merged = async || {
        let pull = gitea.pull(repo, item.number).await;
        pull.map(|pull| pull.merged && pull.head.sha == order.head_commit_id)
    };
    if let ForgeError::Refused { message, .. } = error {
        // An earlier request may have merged it between our look and our own request.
        return Ok(match is_merged().await {
            Ok(true) => MergeOutcome::Merged,
            Err(_) if may_have_landed => MergeOutcome::Unknown,
            Ok(false) | Err(_) => MergeOutcome::Refused(message),
        });
    }
    if !may_have_landed {
        return Err(error);
    }
    for _ in 0..LOOKS {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if is_merged().await.unwrap_or(false) {
            return Ok(MergeOutcome::Merged);
        }
    }
    Ok(MergeOutcome::Unknown)
}
