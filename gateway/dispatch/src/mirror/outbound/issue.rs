//! Opens a thread's issue, once.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta};
use hopgate_forge_mirror::{Issue, Marker, render};
use hopgate_ledger::{AuditEntry, AuditKind, Notice, Tx, forge::Opening};
use serde_json::json;

use super::{
    duplicates,
    post::{attempt, settle_after},
};
use crate::{
    Thread,
    core::{Core, load_thread},
    error::Result,
    forge::{Forge, configured, fault::Fallible, roster::Roster},
    lifecycle::{self, GATEWAY},
    request::is_local,
};

pub(in crate::forge) const ISSUE_MARKER: &str = "thread";
/// How far Gitea's clock may be behind ours when an issue is looked for.
const CLOCK_SLACK: TimeDelta = TimeDelta::hours(1);
/// Longer than for a comment, because a second issue is harder to take back.
const SETTLING_TIME: Duration = Duration::from_secs(10);
const LONGEST_BODY: usize = 8_000;

/// Where a thread's issue is, or is to be.
pub(super) fn repo_of(forge: &Forge, thread: &Thread) -> String {
    let own = thread.repo.as_ref().filter(|repo| !is_local(repo));
    thread.issue_repo.as_ref().or(own).unwrap_or(&forge.settings().audit_repo).clone()
}

pub(super) async fn open(
    core: &Arc<Core>,
    forge: &Forge,
    roster: &Roster,
    thread: &Thread,
    repo: &str,
) -> Fallible<Thread> {
    let marker = Marker::new(ISSUE_MARKER, &thread.id);
    let (id, key) = (thread.id.clone(), marker.key().to_owned());
    let read =
        core.read(move |tx| Ok((load_thread(tx, &id)?, opening_of(tx, &id)?, tx.forge_post(&id, &key)?)));
    let (thread, opening, earlier) = read.await?;
    if thread.issue.is_some() {
        return Ok(thread);
    }

    let mut landed = None;
    if let Some(earlier) = &earlier {
        settle_after(earlier, SETTLING_TIME).await;
        let since = DateTime::from_timestamp_millis(earlier.at).unwrap_or_default() - CLOCK_SLACK;
        let issues = forge.gitea().issues_since(repo, since).await?;
        landed = issues
            .into_iter()
            .find(|issue| roster.marker(&issue.user, &issue.body).as_ref() == Some(&marker));
    }
    let issue = match landed {
        Some(issue) => issue,
        None => {
            let body = marker.stamp(&format!(
                "{}\n\nhopgate keeps the record of the thread {} here. To go on with it, start a line of a comment \
                 with `@` and an agent's name.",
                render::tame(render::cut(&opening.body, LONGEST_BODY), true),
                render::code(&thread.context)
            ));
            attempt(
                core,
                (&thread.id, &marker),
                earlier,
                &body,
                forge.gitea().open_issue(repo, &opening.title, &body),
            )
            .await?
        }
    };
    let (id, name, number) = (thread.id.clone(), repo.to_owned(), issue.number);
    let thread = core.write(move |core, tx| bind(core, tx, &id, &name, &issue)).await?;
    if let Some(kept) = thread.issue.filter(|kept| *kept != number) {
        duplicates::remove_issue(&forge.gitea(), repo, number, kept).await?;
    }
    Ok(thread)
}

/// What a child issue was given, or else a title from the thread's first request.
fn opening_of(tx: &Tx, thread: &str) -> Result<Opening> {
    if let Some(opening) = tx.opening(thread)? {
        return Ok(opening);
    }
    let first = tx.thread_tasks(thread)?.into_iter().next().unwrap_or_default();
    let asked = tx.requests(&first.id)?.into_iter().next().unwrap_or_default();
    Ok(Opening::new(GATEWAY, format!("{}: {}", first.agent, render::title(&asked.text)), String::new(), true))
}

/// Gives a thread the issue that was opened for it.
pub(in crate::forge) fn bind(
    core: &Core,
    tx: &mut Tx,
    thread: &str,
    repo: &str,
    issue: &Issue,
) -> Result<Thread> {
    let mut thread = load_thread(tx, thread)?;
    if thread.issue.is_some() {
        return Ok(thread);
    }
    // A client may have joined the issue by its number while the forge's answer was lost.
    if let Some(mut joined) = tx.thread_by_issue(repo, issue.number)? {
        (joined.issue, joined.issue_url) = (None, None);
        tx.save_thread(&joined)?;
    }
    (thread.issue_repo, thread.issue) = (Some(repo.to_owned()), Some(issue.number));
    thread.issue_url = Some(issue.html_url.clone());
    tx.save_thread(&thread)?;
    tx.save_opening(&thread.id, &opening_of(tx, &thread.id)?)?;
    // A node that has not seen this yet finds the row changed, and opens no second issue.
    tx.save_forge_post(&thread.id, Marker::new(ISSUE_MARKER, &thread.id).key(), Some(issue.number), "")?;
    let detail = json!({ "did": "opened", "repo": repo, "issue": issue.number });
    tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, GATEWAY, &detail))?;
    if configured(core)?.settings().require_mirror {
        for task in tx.open_thread_tasks(&thread.id)?.into_iter().filter(lifecycle::is_queued) {
            tx.notify(Notice::Queued(Box::new(task)));
        }
    }
    Ok(thread)
}

/// Parts a thread from its deleted issue.
pub(super) async fn unbind(core: &Arc<Core>, thread: &Thread) -> Result<Thread> {
    let id = thread.id.clone();
    let unbound = core.write(move |_, tx| {
        let mut thread = load_thread(tx, &id)?;
        (thread.issue, thread.issue_url, thread.is_pull) = (None, None, false);
        tx.save_thread(&thread)?;
        tx.forget_forge_post(&id, Marker::new(ISSUE_MARKER, &id).key())?;
        // The deleted words are not published again.
        tx.save_opening(
            &id,
            &Opening::new(GATEWAY, "A thread whose issue was deleted".into(), String::new(), true),
        )?;
        Ok(thread)
    });
    unbound.await
}
