//! Merges a pull request, and finds out what happened when GitHub's answer is lost.
//!
//! Invariant: once a request may have landed, the outcome is never an error. No rule of the base branch is bypassed,
//! although GitHub would do that unasked for an administrator's token.

use std::time::Duration;

use hopgate_refs::{CommitId, ItemRef};
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    client::GitHub,
    graphql, pulls,
    server::{Result, unless_refused},
};
use crate::{
    error::ForgeError,
    model::{MergeOutcome, MergeStyle},
};

/// How often a merge is tried while its base moves, and how often one whose answer was lost is looked at.
const TRIES: u32 = 4;
const PAUSE: Duration = Duration::from_secs(1);
const HAS_QUEUE: &str = "query($id:ID!){node(id:$id){... on PullRequest{isMergeQueueEnabled}}}";
const ENQUEUE: &str = "mutation($id:ID!,$head:GitObjectID!){\
                       enqueuePullRequest(input:{pullRequestId:$id,expectedHeadOid:$head}){clientMutationId}}";

pub(super) async fn merge(
    hub: &GitHub,
    item: &ItemRef,
    head: &CommitId,
    style: MergeStyle,
    title: &str,
) -> Result<MergeOutcome> {
    if matches!(style, MergeStyle::RebaseMerge | MergeStyle::FastForwardOnly) {
        return Ok(MergeOutcome::Refused(format!("GitHub has no merge style `{}`", style.name())));
    }
    let raw = pulls::raw(hub, item).await?;
    let (node, pull) = (raw.node_id.clone(), raw.into_model(&item.repo));
    if pull.head.sha != *head {
        return Ok(MergeOutcome::Refused("the pull request's head has moved".into()));
    } else if pull.is_merged() {
        return Ok(MergeOutcome::Merged);
    }
    let asked = graphql::ask::<Value>(hub, &item.repo, HAS_QUEUE, json!({ "id": node })).await;
    let has_queue = unless_refused(asked)?
        .is_some_and(|data| data.pointer("/node/isMergeQueueEnabled") == Some(&Value::Bool(true)));
    if !has_queue && let Some(rule) = unmet_rule(hub, item).await? {
        return Ok(MergeOutcome::Refused(rule.into()));
    }
    let enqueue = || async {
        let queued =
            graphql::ask::<IgnoredAny>(hub, &item.repo, ENQUEUE, json!({ "id": node, "head": head })).await;
        queued.map(|_| MergeOutcome::Queued)
    };
    // GitHub's own message would repeat the commits', closing words and all.
    let order =
        json!({ "sha": head, "merge_method": style.name(), "commit_title": title, "commit_message": "" });
    let call = hub.on_item("pulls", item, "merge")?.writing(Method::PUT, order);
    let mut sent =
        if has_queue { enqueue().await } else { hub.send(call.clone()).await.map(|_| MergeOutcome::Merged) };
    for _ in 1..TRIES {
        if has_queue || !says(&sent, "base branch was modified") {
            break;
        }
        tokio::time::sleep(PAUSE).await;
        sent = hub.send(call.clone()).await.map(|_| MergeOutcome::Merged);
    }
    if !has_queue && says(&sent, "merge queue") {
        sent = enqueue().await;
    }
    if says(&sent, "already in the queue") {
        return Ok(MergeOutcome::Queued);
    }
    let is_running = says(&sent, "already in progress");
    match sent {
        Err(error) if is_running || error.may_have_landed() => {
            for _ in 0..TRIES {
                tokio::time::sleep(PAUSE).await;
                if is_merged(hub, item, head).await {
                    return Ok(MergeOutcome::Merged);
                }
            }
            Ok(MergeOutcome::Unknown)
        }
        // An earlier request may have merged it between our look and our own request.
        Err(ForgeError::Refused { message, .. }) => Ok(if is_merged(hub, item, head).await {
            MergeOutcome::Merged
        } else {
            MergeOutcome::Refused(message)
        }),
        sent => sent,
    }
}

/// Why the base branch forbids the merge. GitHub takes a moment to work that out after a push or a check.
async fn unmet_rule(hub: &GitHub, item: &ItemRef) -> Result<Option<&'static str>> {
    let mut state = pulls::raw(hub, item).await?.mergeable_state;
    for _ in 1..TRIES {
        if !matches!(state.as_deref(), Some("unknown" | "blocked")) {
            break;
        }
        tokio::time::sleep(PAUSE).await;
        state = pulls::raw(hub, item).await?.mergeable_state;
    }
    Ok(match state.as_deref() {
        Some("blocked") => Some("a rule of its base branch is not met, such as a required review or check"),
        Some("behind") => Some("a rule of its base branch wants it brought up to date first"),
        _ => None,
    })
}

fn says(sent: &Result<MergeOutcome>, words: &str) -> bool {
    matches!(sent, Err(ForgeError::Refused { message, .. }) if message.to_lowercase().contains(words))
}

async fn is_merged(hub: &GitHub, item: &ItemRef, head: &CommitId) -> bool {
    let pull = pulls::raw(hub, item).await.map(|pull| pull.into_model(&item.repo));
    pull.is_ok_and(|pull| pull.is_merged() && pull.head.sha == *head)
}
