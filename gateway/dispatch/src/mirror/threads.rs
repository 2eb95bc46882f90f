//! Ties issues to threads, inside a transaction.
//!
//! Invariant: an issue's number means something only in the repository that has the name now. A repository that
//! is deleted and made again starts its numbers again, so its id is [claimed](claim) before a number is looked up.

use hopgate_forge_mirror::{
    Marker,
    model::{Issue, IssueState},
    render,
};
use hopgate_ledger::{
    AuditEntry, AuditKind, Notice, Place, PlacedIssue, Repository, Thread, Tx, forge::Opening,
};
use hopgate_tasks::{
    Result, Rules,
    lifecycle::{self, GATEWAY},
    rows::load_thread,
    text, threads,
};
use serde_json::json;

use super::outgoing::{ISSUE_MARKER, PULL_MARKER, notice};
use crate::{
    forge::{Roster, Speaker},
    settings::ForgeSettings,
};

/// Records which repository has the issue's name now. `issue` must be what the forge has just answered.
pub(super) fn claim(tx: &mut Tx, issue: &Issue) -> Result<()> {
    // Threads with no id need the first claim to come from `Mirror::identify_threads`.
    if let Some(id) = issue.repo_id
        && !tx.has_unidentified_threads(&issue.item.repo)?
    {
        tx.claim_repo(&issue.item.repo, id)?;
    }
    Ok(())
}

/// Whether `issue` has only the name and number of the thread's own, in a repository that was made again.
pub(super) fn is_in_another_repo(thread: &Thread, issue: &Issue) -> bool {
    thread.repo_id.zip(issue.repo_id).is_some_and(|(own, other)| own != other)
}

/// Where a new thread for this issue would be.
pub(super) fn place_of(settings: &ForgeSettings, roster: &Roster, issue: &Issue) -> Place {
    let repo = &issue.item.repo;
    Place {
        repository: (*repo != settings.audit()).then(|| Repository::Forge(repo.clone())),
        git_ref: issue.branch.clone().filter(|_| *repo != settings.audit()),
        issue: Some(PlacedIssue { item: issue.item.clone(), repo_id: issue.repo_id, url: issue.url.clone() }),
        untrusted: roster.speaker(&issue.user, &issue.body) == Speaker::Stranger,
    }
}

/// The thread of an issue, which is made if there is none, with a copy of the issue's text.
///
/// The caller has claimed the issue's repository.
pub(super) fn enter(
    rules: &Rules,
    tx: &mut Tx,
    settings: &ForgeSettings,
    roster: &Roster,
    issue: &Issue,
) -> Result<Thread> {
    let marker = roster.marker(&issue.user, &issue.body);
    let marked =
        |kind| marker.as_ref().and_then(|marker| marker.id_of(kind)).map(|id| tx.thread(id)).transpose();
    let (opened_for, pulled_for) = (marked(ISSUE_MARKER)?.flatten(), marked(PULL_MARKER)?.flatten());
    let thread = match (tx.thread_by_item(&issue.item)?, opened_for) {
        (Some(known), _) => known,
        // We opened it, and the forge's answer has not reached us.
        (None, Some(waiting))
            if waiting.issue.is_none() && waiting.on_forge().is_none_or(|on| *on == settings.name) =>
        {
            bind(rules, tx, &waiting.id, issue)?
        }
        (None, _) => {
            let place = place_of(settings, roster, issue);
            let untrusted = place.untrusted || pulled_for.as_ref().is_some_and(|origin| origin.untrusted);
            let mut thread = threads::create(tx, Place { untrusted, ..place }, None)?;
            if let Some(origin) = pulled_for.filter(|_| issue.is_pull()) {
                thread.origin = Some(origin.id);
                tx.save_thread(&thread)?;
            }
            thread
        }
    };
    if tx.opening(&thread.id)?.is_none() {
        keep_opening(rules, tx, &thread, issue, false)?;
    }
    Ok(thread)
}

/// The thread whose tasks, sessions and branch serve what is said in `here`, which `is_open` or not.
///
/// A pull request and the issue that it was made for are one piece of work. It is on its own only while it is open
/// and its issue has started over, or while a task of its own is open, as one that a client has sent there.
pub(super) fn working(tx: &Tx, here: &Thread, is_open: bool) -> Result<Thread> {
    let home = home(tx, here, is_open)?;
    Ok(if home.id == here.id || tx.open_thread_tasks(&here.id)?.is_empty() { home } else { here.clone() })
}

/// Like [`working`], whatever a client has sent to `here`. It has the sessions that wrote a pull request.
pub(super) fn home(tx: &Tx, here: &Thread, is_open: bool) -> Result<Thread> {
    let origin = here.origin.as_deref().map(|id| tx.thread(id)).transpose()?.flatten();
    let Some(origin) = origin.filter(|it| it.issue.is_some() && it.forge_repo() == here.forge_repo()) else {
        return Ok(here.clone());
    };
    let is_left =
        is_open && (tx.pull_of(&origin.id)? > here.issue || tx.processed(&left_behind(here))?.is_some());
    Ok(if is_left { here.clone() } else { origin })
}

/// Like [`working`], if the issue has a thread.
pub(super) fn working_at(tx: &Tx, issue: &Issue) -> Result<Option<Thread>> {
    tx.thread_by_item(&issue.item)?
        .map(|here| working(tx, &here, issue.state == IssueState::Open))
        .transpose()
}

/// The source that marks a pull request whose issue has started over.
pub(super) fn left_behind(pull: &Thread) -> String {
    format!("left-behind:{}", pull.id)
}

/// Stores the issue's present title and body as the thread's opening.
pub(super) fn keep_opening(
    rules: &Rules,
    tx: &mut Tx,
    thread: &Thread,
    issue: &Issue,
    ours: bool,
) -> Result<()> {
    let (title, body) = (rules.masker.mask(&issue.title), rules.masker.mask(Marker::strip(&issue.body)));
    let detail =
        json!({ "did": "read", "issue": issue.item.number, "digest": text::digest([&title, &body]) });
    tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, &issue.user.login, &detail))?;
    Ok(tx.save_opening(&thread.id, &Opening::new(&issue.user.login, title, body, ours))?)
}

/// What a child issue was given, or else a title from the thread's first request.
pub(super) fn opening_of(tx: &Tx, thread: &str) -> Result<Opening> {
    if let Some(opening) = tx.opening(thread)? {
        return Ok(opening);
    }
    let (agent, request) = match tx.thread_tasks(thread)?.into_iter().next() {
        Some(first) => (first.agent, tx.requests(&first.id)?.into_iter().next().map(|asked| asked.text)),
        None => (String::new(), None),
    };
    let title = format!("{agent}: {}", render::title(&request.unwrap_or_default()));
    Ok(Opening::new(GATEWAY, title, String::new(), true))
}

/// Gives a thread the issue that was opened for it, unless it has one. The caller has claimed the issue's repository.
pub(super) fn bind(rules: &Rules, tx: &mut Tx, thread: &str, issue: &Issue) -> Result<Thread> {
    let (mut thread, item) = (load_thread(tx, thread)?, &issue.item);
    if thread.issue.is_some() {
        return Ok(thread);
    }
    // A client may have joined the issue by its number while the forge's answer was lost.
    if let Some(mut joined) = tx.thread_by_item(item)? {
        joined.clear_issue();
        tx.save_thread(&joined)?;
    }
    let has_waited = rules.awaits_issue(&thread);
    thread.set_issue(item, issue.repo_id, &issue.url);
    tx.save_thread(&thread)?;
    tx.save_opening(&thread.id, &opening_of(tx, &thread.id)?)?;
    // A node that has not seen this yet finds the row changed, and opens no second issue.
    tx.save_forge_post(&thread.id, Marker::new(ISSUE_MARKER, &thread.id).key(), Some(item.number), "")?;
    let detail = json!({ "did": "opened", "repo": item.repo, "issue": item.number });
    tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, GATEWAY, &detail))?;
    if has_waited {
        for task in tx.open_thread_tasks(&thread.id)?.into_iter().filter(lifecycle::is_queued) {
            tx.notify(Notice::Queued(Box::new(task)));
        }
    }
    Ok(thread)
}

/// Parts a thread from its deleted issue, so that a new one is opened for it.
pub(super) fn unbind(tx: &mut Tx, id: &str) -> Result<Thread> {
    let mut thread = load_thread(tx, id)?;
    // Its commits are the former repository's, and must never be pushed to the one that has the name now.
    if thread.is_parted() && thread.issue_repository() == thread.forge_repo() {
        (thread.repo, thread.git_ref, thread.branch) = (None, None, None);
        let text = "This thread's repository is gone, so it goes on here without a checkout. To work on this \
                    repository, open a new issue.";
        notice(tx, id, text)?;
    }
    thread.clear_issue();
    tx.save_thread(&thread)?;
    tx.forget_forge_post(id, Marker::new(ISSUE_MARKER, id).key())?;
    // The deleted words are not published again.
    tx.save_opening(
        id,
        &Opening::new(GATEWAY, "A thread whose issue was deleted".into(), String::new(), true),
    )?;
    Ok(thread)
}
