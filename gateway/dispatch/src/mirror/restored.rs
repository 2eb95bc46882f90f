//! What a ledger that was restored from a backup can learn from the gateway's own later comments.
//!
//! In a private repository, any activity on an issue may hide an edit of its text, and the gateway's own answer is
//! such activity. So a status comment carries a seal of the text as it was first read.
//!
//! Invariant: only the holder of the system account's token or key or key can make a seal, and it fits one text of one issue.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use hopgate_forge_mirror::{
    model::{Comment, Issue},
    render::Rendered,
};
use hopgate_ledger::{AuditEntry, AuditKind, ItemRef, RepoId, Thread, Tx};
use hopgate_tasks::{
    Result,
    audit::{GATEWAY, detail},
    text,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{service::Mirror, threads};
use crate::forge::Roster;

const UNKNOWN_TASK: &str = "found a task that the ledger does not have";

/// A line that a reader does not see. `body` is masked.
fn seal(mirror: &Mirror, RepoId(repo): RepoId, item: &ItemRef, body: &str) -> String {
    let settings = mirror.forge.settings();
    let secret = settings.app.as_ref().map_or(&settings.token, |app| &app.private_key);
    let (key, place) = (secret.expose_secret(), format!("{repo}{}", mirror.forge.link(item)));
    format!("<!-- opening:{} -->", text::digest([key, &place, body]))
}

/// A status comment with the seal after its marker, if the issue's text was read unedited.
pub(super) async fn with_seal(mirror: &Mirror, thread: &Thread, status: &Rendered) -> Result<Rendered> {
    let mut sealed = status.clone();
    if let (Some(repo), Some(item), Some((marker, rest))) =
        (thread.repo_id, thread.item(), status.body.split_once('\n'))
    {
        let (own, url) = (item.clone(), thread.issue_url.clone().unwrap_or_default());
        let first_text = mirror.store.read(move |tx| {
            Ok(tx.processed(&Tx::opening_source_at(&own, &url, tx.repo_generation(&own.repo)?))?)
        });
        if let Some(body) = first_text.await? {
            sealed.body = format!("{marker}\n{}\n{rest}", seal(mirror, repo, &item, &body));
        }
    }
    Ok(sealed)
}

/// Whether a comment shows that the issue's text is still the one that was first read.
pub(super) fn is_sealed(mirror: &Mirror, roster: &Roster, issue: &Issue, comments: &[Comment]) -> bool {
    let Some(repo) = issue.repo_id else { return false };
    let seal = seal(mirror, repo, &issue.item, &mirror.store.mask(&issue.body));
    comments.iter().any(|comment| roster.is_ours(&comment.user) && comment.body.lines().nth(1) == Some(&seal))
}

/// Gives an issue a thread and an audit entry if it has the status of a task that the ledger lacks, written from
/// `since` on. `audit verify` looks only at threads. The caller has claimed the issue's repository.
pub(super) async fn note_unknown_tasks(
    mirror: &Mirror,
    roster: &Arc<Roster>,
    issue: &Issue,
    comments: &[Comment],
    since: DateTime<Utc>,
) -> Result<()> {
    let task_of =
        |comment: &Comment| Some(roster.marker(&comment.user, &comment.body)?.id_of("status")?.to_owned());
    let tasks =
        Vec::from_iter(comments.iter().filter(|comment| comment.created_at >= since).filter_map(task_of));
    let unknown = mirror.store.read(move |tx| {
        for task in tasks {
            if tx.task(&task)?.is_none() {
                return Ok(Some(task));
            }
        }
        Ok(None)
    });
    let Some(task) = unknown.await? else { return Ok(()) };
    let (forge, roster, issue) = (Arc::clone(&mirror.forge), Arc::clone(roster), issue.clone());
    let noted = mirror.store.write(move |rules, tx| {
        if tx.mark_processed(&format!("unknown-task:{task}"), "")? {
            let thread = threads::enter(rules, tx, forge.settings(), &roster, &issue)?;
            let detail = json!({ "did": UNKNOWN_TASK, "task": text::line(&task, 100) });
            tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, GATEWAY, &detail))?;
        }
        Ok(())
    });
    noted.await
}

/// Whether [`note_unknown_tasks`] wrote this entry.
pub(super) fn is_of_an_unknown_task(entry: &AuditEntry) -> bool {
    entry.is(AuditKind::Comment)
        && detail::<Value>(entry).is_some_and(|it| it.get("did").is_some_and(|did| did == UNKNOWN_TASK))
}
