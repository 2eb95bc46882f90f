//! Takes back a write that landed twice.
//!
//! Gitea cannot refuse a repeat. So a write that was slow inside Gitea, or that a frozen node sent late,
//! can land after its retry. The one that the ledger knows stays.

use std::sync::Arc;

use hopgate_forge_mirror::{Comment, ForgeError, Gitea, Issue, Marker};
use hopgate_ledger::{AuditEntry, AuditKind};
use serde_json::json;

use super::ISSUE_MARKER;
use crate::{
    core::Core,
    forge::{
        Forge,
        fault::{Fallible, Fault},
        roster::Roster,
    },
    lifecycle::GATEWAY,
    text,
};

/// Removes the issue if its thread has another, and each of its comments that repeats one in the ledger.
pub(in crate::forge) async fn remove(
    core: &Arc<Core>,
    forge: &Forge,
    roster: &Roster,
    repo: &str,
    issue: &Issue,
    comments: &[Comment],
) -> Fallible<()> {
    let gitea = forge.gitea();
    let marker = roster.marker(&issue.user, &issue.body).filter(|_| comments.is_empty() && !issue.is_pull());
    if let Some(thread) = marker.and_then(|marker| marker.id_of(ISSUE_MARKER).map(str::to_owned)) {
        let kept = core.read(move |tx| Ok(tx.thread(&thread)?)).await?.and_then(|thread| thread.issue);
        if let Some(kept) = kept.filter(|kept| *kept != issue.number) {
            return remove_issue(&gitea, repo, issue.number, kept).await;
        }
    }
    let ours: Vec<_> = comments
        .iter()
        .filter_map(|comment| Some((roster.marker(&comment.user, &comment.body)?, comment)))
        .collect();
    for (marker, comment) in &ours {
        remove_attachments(forge, roster, repo, comment).await?;
        let twins: Vec<u64> = ours
            .iter()
            .filter(|(other, twin)| other == marker && twin.id != comment.id && twin.user == comment.user)
            .map(|(_, twin)| twin.id)
            .collect();
        if twins.is_empty() {
            continue;
        }
        let (name, number, key) = (repo.to_owned(), issue.number, marker.key().to_owned());
        let detail = json!({ "did": "removed a duplicate", "marker": key, "duplicate": comment.id, "had": text::digest([&comment.body]) });
        let is_duplicate = core.write(move |_, tx| {
            let Some(thread) = tx.thread_by_issue(&name, number)? else { return Ok(false) };
            let kept = tx.forge_post(&thread.id, &key)?.and_then(|post| post.comment);
            let is_duplicate = kept.is_some_and(|kept| twins.contains(&kept));
            if is_duplicate {
                tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, GATEWAY, &detail))?;
            }
            Ok(is_duplicate)
        });
        if is_duplicate.await? {
            remove_comment(&gitea, repo, comment.id).await?;
        }
    }
    Ok(())
}

/// Of a comment's attachments with one name, the first stays.
async fn remove_attachments(forge: &Forge, roster: &Roster, repo: &str, comment: &Comment) -> Fallible<()> {
    let own = roster.agent_of(&comment.user).and_then(|agent| forge.account_of(roster, agent));
    let account = own.unwrap_or_else(|| forge.gitea());
    for file in &comment.assets {
        let is_repeat = comment.assets.iter().any(|first| first.name == file.name && first.id < file.id);
        if is_repeat
            && !comment.body.contains(&file.uuid)
            && let Err(error) = account.detach(repo, comment.id, file.id).await
            && error.is_temporary()
        {
            return Err(error.into());
        }
    }
    Ok(())
}

pub(super) async fn remove_comment(account: &Gitea, repo: &str, id: u64) -> Fallible<()> {
    match account.delete_comment(repo, id).await {
        Ok(()) | Err(ForgeError::NotFound) => Ok(()),
        Err(error) => Err(Fault::Forge(error).of_extra("deleting a duplicate comment")),
    }
}

/// Only an admin may delete an issue, so it is otherwise closed and loses its marker.
pub(super) async fn remove_issue(gitea: &Gitea, repo: &str, number: u64, kept: u64) -> Fallible<()> {
    if gitea.delete_issue(repo, number).await.is_err() {
        let body = Marker::new("duplicate", &kept.to_string())
            .stamp(&format!("This was opened twice. See #{kept}."));
        gitea.close_issue(repo, number, &body).await?;
    }
    Ok(())
}
