//! Takes back a write that landed twice.
//!
//! A forge cannot refuse a repeat. So a write that was slow inside it, or that a frozen node sent late,
//! can land after its retry. The one that the ledger knows stays.

use hopgate_forge_mirror::{
    Forge, ForgeError, Marker,
    model::{Comment, Issue},
};
use hopgate_ledger::{AuditEntry, AuditKind, ItemRef};
use hopgate_tasks::{lifecycle::GATEWAY, text};
use serde_json::json;

use crate::{
    forge::{Connection, Fallible, Fault, Roster},
    mirror::{outgoing::ISSUE_MARKER, service::Mirror},
};

/// Removes the issue if its thread has another, and each of its comments that repeats one in the ledger.
pub(in crate::mirror) async fn remove(
    mirror: &Mirror,
    roster: &Roster,
    issue: &Issue,
    comments: &[Comment],
) -> Fallible<()> {
    let (Mirror { store, forge }, item) = (mirror, &issue.item);
    let marker = roster.marker(&issue.user, &issue.body).filter(|_| comments.is_empty() && !issue.is_pull());
    if let Some(thread) = marker.and_then(|marker| marker.id_of(ISSUE_MARKER).map(str::to_owned)) {
        let kept = store.read(move |tx| Ok(tx.thread(&thread)?)).await?.and_then(|thread| thread.issue);
        if let Some(kept) = kept.filter(|kept| *kept != item.number) {
            return remove_issue(forge.client(), item, kept).await;
        }
    }
    let ours: Vec<_> = comments
        .iter()
        .filter_map(|comment| Some((roster.marker(&comment.user, &comment.body)?, comment)))
        .collect();
    for (marker, comment) in &ours {
        remove_attachments(forge, roster, item, comment).await?;
        let twins: Vec<u64> = ours
            .iter()
            .filter(|(other, twin)| other == marker && twin.id != comment.id && twin.user == comment.user)
            .map(|(_, twin)| twin.id)
            .collect();
        if twins.is_empty() {
            continue;
        }
        let (place, key) = (item.clone(), marker.key().to_owned());
        let detail = json!({ "did": "removed a duplicate", "marker": key, "duplicate": comment.id, "had": text::digest([&comment.body]) });
        let is_duplicate = store.write(move |_, tx| {
            let Some(thread) = tx.thread_by_item(&place)? else { return Ok(false) };
            let kept = tx.forge_post(&thread.id, &key)?.and_then(|post| post.comment);
            let is_duplicate = kept.is_some_and(|kept| twins.contains(&kept));
            if is_duplicate {
                tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, GATEWAY, &detail))?;
            }
            Ok(is_duplicate)
        });
        if is_duplicate.await? {
            remove_comment(forge.client(), item, comment.id).await?;
        }
    }
    Ok(())
}

/// Of a comment's attachments with one name, the first stays.
async fn remove_attachments(
    forge: &Connection,
    roster: &Roster,
    item: &ItemRef,
    comment: &Comment,
) -> Fallible<()> {
    let own = roster.agent_of(&comment.user).and_then(|agent| forge.account_of(roster, agent));
    let account = own.unwrap_or_else(|| forge.system_account());
    for file in &comment.assets {
        let is_repeat = comment.assets.iter().any(|first| first.name == file.name && first.id < file.id);
        if is_repeat
            && !comment.body.contains(&file.uuid)
            && let Err(error) = account.detach(item, comment.id, file.id).await
            && error.is_temporary()
        {
            return Err(error.into());
        }
    }
    Ok(())
}

pub(super) async fn remove_comment(account: &dyn Forge, item: &ItemRef, id: u64) -> Fallible<()> {
    match account.delete_comment(item, id).await {
        Ok(()) | Err(ForgeError::NotFound) => Ok(()),
        Err(error) => Err(Fault::Forge(error).of_extra("deleting a duplicate comment")),
    }
}

/// Only an admin may delete an issue, so it is otherwise closed and loses its marker.
pub(super) async fn remove_issue(client: &dyn Forge, item: &ItemRef, kept: u64) -> Fallible<()> {
    if client.delete_issue(item).await.is_err() {
        let body = Marker::new("duplicate", &kept.to_string())
            .stamp(&format!("This was opened twice. See #{kept}."));
        client.close_issue(item, &body).await?;
    }
    Ok(())
}
