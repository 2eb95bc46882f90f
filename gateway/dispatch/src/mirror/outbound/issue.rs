//! Opens a thread's issue, once.

use std::time::Duration;

use chrono::DateTime;
use hopgate_forge_mirror::{Marker, model::User, render};
use hopgate_ledger::{RepoRef, Thread};
use hopgate_tasks::rows::load_thread;

use super::{
    attempt::{attempt, wait_for_landing},
    duplicates,
};
use crate::{
    forge::{Connection, Fallible, Roster},
    mirror::{outgoing::ISSUE_MARKER, service::Mirror, threads},
};

/// Longer than for a comment, because a second issue is harder to take back.
const LANDING_TIME: Duration = Duration::from_secs(10);
const LONGEST_BODY: usize = 8_000;

/// Where a thread's issue is, or is to be.
pub(super) fn repo_of(forge: &Connection, thread: &Thread) -> RepoRef {
    thread.issue_repository().or_else(|| thread.forge_repo()).unwrap_or_else(|| forge.settings().audit())
}

/// Returns the thread with its issue.
pub(super) async fn open(
    mirror: &Mirror,
    roster: &Roster,
    thread: &Thread,
    repo: &RepoRef,
) -> Fallible<Thread> {
    let (client, marker) = (mirror.forge.client(), Marker::new(ISSUE_MARKER, &thread.id));
    let (id, key) = (thread.id.clone(), marker.key().to_owned());
    let read = mirror.store.read(move |tx| {
        Ok((load_thread(tx, &id)?, threads::opening_of(tx, &id)?, tx.forge_post(&id, &key)?))
    });
    let (thread, opening, earlier) = read.await?;
    if thread.issue.is_some() {
        return Ok(thread);
    }

    let mut landed = None;
    if let Some(earlier) = &earlier {
        wait_for_landing(&mirror.store, earlier, LANDING_TIME).await;
        let sent_at = DateTime::from_timestamp_millis(earlier.at).unwrap_or_default();
        let is_ours = |user: &User, body: &str| roster.marker(user, body).as_ref() == Some(&marker);
        landed = client.find_issue(repo, sent_at, &is_ours).await?;
    }
    let issue = match landed {
        Some(issue) => issue,
        None => {
            let body = marker.stamp(&format!(
                "{}\n\nhopgate keeps the record of the thread {} here. To go on with it, start a line of a comment \
                 with `/hopgate`, an agent's name and the task.",
                render::tame(render::cut(&opening.body, LONGEST_BODY), true),
                render::code(&thread.context)
            ));
            let audience = mirror.audience(&thread.id).await?;
            let (title, body) = (audience.plain(&opening.title), audience.markdown(&body));
            let sending = client.open_issue(repo, &title, &body);
            attempt(&mirror.store, (&thread.id, &marker), earlier, &body, sending).await?
        }
    };
    let (id, opened) = (thread.id.clone(), issue.item.clone());
    let bound = mirror.store.write(move |rules, tx| {
        threads::claim(tx, &issue)?;
        threads::bind(rules, tx, &id, &issue)
    });
    let thread = bound.await?;
    if let Some(kept) = thread.issue.filter(|kept| *kept != opened.number) {
        duplicates::remove_issue(client, &opened, kept).await?;
    }
    Ok(thread)
}
