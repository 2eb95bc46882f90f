//! Checks a thread's comments against its audit, so that a change to either one shows.
//!
//! The audit has a digest of every comment that was read or written, which shows an edit on the forge.
//! Status comments carry the chain's head, which shows a chain that was rewritten whole.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hopgate_forge_mirror::{ForgeError, Marker, render::Status};
use hopgate_ledger::{AuditEntry, AuditKind, ItemRef, Thread};
use hopgate_tasks::{audit::detail, text};

use super::{
    comment_record::{CommentAction, CommentRecord},
    outgoing::lane,
    restored,
    service::Mirror,
};
use crate::{
    discrepancy::{Discrepancy, Weight},
    forge::{Fallible, Fault},
    store::Store,
};

const REPO_DELETED: &str = "the issue was deleted or moved with its repository";

/// What the audit says of one comment.
#[derive(Default)]
struct Known {
    author: String,
    issue: Option<u64>,
    /// Whether it was there before the forge was read, so that its absence means something.
    was_there: bool,
    /// Set if the gateway wrote it.
    marker: Option<String>,
    /// The latest, and any that were written while the forge was being read.
    digests: Vec<String>,
    /// Who edited or deleted it, as far as webhooks said. Its author hides nobody else.
    touched_by: Option<String>,
}

/// What is wrong with a thread's comments, against its audit.
pub(crate) async fn verify(store: &Store, thread: &Thread, entries: &[AuditEntry]) -> Vec<Discrepancy> {
    let Some(mirror) = Mirror::of_thread(store, thread) else { return Vec::new() };
    // People edit their comments all day, and where no agent was ever asked that is no finding.
    let has_task = |entry: &AuditEntry| {
        // A pull request shows the tasks of the thread that it was made for.
        let is_shown = thread.origin.is_some()
            && detail(entry).is_some_and(|it: CommentRecord| it.did == CommentAction::Wrote);
        entry.is(AuditKind::Admission) || is_shown || restored::is_of_an_unknown_task(entry)
    };
    if !entries.iter().any(has_task) {
        return Vec::new();
    }
    let Some(item) = thread.item() else {
        return Vec::from_iter(thread.is_parted().then(|| Discrepancy::finding(REPO_DELETED, "")));
    };
    let seen = entries.last().map_or(0, |last| last.seq);
    match compare(&mirror, thread, &item, seen).await {
        Ok(problems) => problems,
        Err(Fault::Forge(ForgeError::NotFound)) => {
            vec![Discrepancy::finding("the issue was deleted, or is hidden from the system account", "")]
        }
        Err(fault) => vec![Discrepancy {
            problem: format!("its comments could not be checked: {}", fault.explain(mirror.forge.settings())),
            weight: Weight::Unchecked,
        }],
    }
}

async fn compare(mirror: &Mirror, thread: &Thread, item: &ItemRef, seen: u64) -> Fallible<Vec<Discrepancy>> {
    let Mirror { store, forge } = mirror;
    let roster = forge.roster().await?;
    if let Some(own) = thread.repo_id
        && forge.repo_now(&item.repo).await?.id != own
    {
        return Ok(vec![Discrepancy::finding(REPO_DELETED, "")]);
    }
    let comments = forge.client().comments(item).await?;
    let mut bodies: HashMap<u64, String> =
        comments.iter().map(|comment| (comment.id, comment.body.clone())).collect();
    let lines = forge.client().reviews(item).await?.into_iter().flat_map(|review| review.lines);
    bodies.extend(lines.map(|line| (line.id, line.body)));
    let ours: Vec<(u64, Marker)> = comments
        .iter()
        .filter_map(|comment| Some((comment.id, roster.marker(&comment.user, &comment.body)?)))
        .collect();

    // Read after the forge, so that the ledger knows of every write that the forge has shown.
    let (id, origin, markers) = (thread.id.clone(), thread.origin.clone().unwrap_or_default(), ours.clone());
    let read = store.read(move |tx| {
        let mut on_its_way = HashMap::new();
        if tx.next_outbox_entry(&lane(&id))?.is_some() {
            for (comment, marker) in &markers {
                on_its_way.extend(tx.forge_post(&id, marker.key())?.map(|post| (*comment, post.digest)));
            }
        }
        Ok((tx.audit_entries(&id)?, tx.audit_entries(&origin)?, on_its_way))
    });
    let (entries, of_origin, on_its_way) = read.await?;
    let known = known_comments(&entries, seen);

    let former = |comment: &Known| comment.issue.filter(|issue| *issue != item.number);
    let lost: BTreeSet<_> = known
        .iter()
        .filter(|(id, _)| !bodies.contains_key(id))
        .filter_map(|(_, comment)| former(comment))
        .collect();
    let mut problems = Vec::from_iter(lost.iter().map(|issue| {
        Discrepancy::finding(format!("its earlier issue #{issue} was deleted, with its comments"), "")
    }));
    for (id, comment) in
        known.iter().filter(|(id, comment)| bodies.contains_key(id) || former(comment).is_none())
    {
        let by = comment.touched_by.as_ref().map(|login| format!(" by {login}")).unwrap_or_default();
        let name = match &comment.marker {
            Some(marker) => format!("comment {id} ({marker})"),
            None => format!("comment {id} ({}'s)", comment.author),
        };
        let is_persons =
            comment.marker.is_none() && !forge.settings().agent_tokens.contains_key(&comment.author);
        let is_own_change =
            comment.touched_by.as_ref().is_none_or(|login| login.eq_ignore_ascii_case(&comment.author));
        let changed = |how: &str, found: &str| Discrepancy {
            problem: format!("{name} was {how}{by}"),
            weight: if is_persons && is_own_change {
                Weight::Note
            } else {
                Weight::Finding(found.to_owned())
            },
        };
        let Some(body) = bodies.get(id) else {
            problems.extend(comment.was_there.then(|| changed("deleted", "")));
            continue;
        };
        let digest = text::digest([if comment.marker.is_some() { body.clone() } else { store.mask(body) }]);
        if !comment.digests.contains(&digest) && on_its_way.get(id) != Some(&digest) {
            problems.push(changed("edited", &digest));
        }
    }
    for (id, marker) in &ours {
        if !known.contains_key(id) && !on_its_way.contains_key(id) {
            let problem = format!("comment {id} ({}) is not in the audit", marker.key());
            problems.push(Discrepancy::finding(problem, &text::digest(bodies.get(id))));
        }
        let head = bodies
            .get(id)
            .filter(|_| marker.id_of("status").is_some())
            .and_then(|body| Status::audit_head_in(body));
        if let Some((seq, hash)) = head.filter(|(seq, hash)| {
            !entries.iter().chain(&of_origin).any(|entry| entry.seq == *seq && entry.hash == *hash)
        }) {
            let problem = format!("audit entry {seq} is not the one that comment {id} vouches for");
            problems.push(Discrepancy::finding(problem, hash));
        }
    }
    Ok(problems)
}

/// The entries after `seen` were written while the forge was being read.
fn known_comments(entries: &[AuditEntry], seen: u64) -> BTreeMap<u64, Known> {
    let mut known: BTreeMap<u64, Known> = BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry.is(AuditKind::Comment)) {
        let Ok(detail) = serde_json::from_str::<CommentRecord>(&entry.detail) else { continue };
        match detail.digest {
            Some(digest) => {
                let comment = known.entry(detail.comment).or_default();
                if entry.seq <= seen {
                    (comment.was_there, comment.digests) = (true, Vec::new());
                }
                comment.digests.push(digest);
                comment.issue = detail.issue;
                (comment.author, comment.marker) = (entry.actor.clone(), detail.marker);
            }
            None if matches!(detail.did, CommentAction::Edited | CommentAction::Deleted) => {
                known.entry(detail.comment).and_modify(|comment| {
                    if comment.touched_by.is_none() || !entry.actor.eq_ignore_ascii_case(&comment.author) {
                        comment.touched_by = Some(entry.actor.clone());
                    }
                });
            }
            None => {}
        }
    }
    known
}
