//! Pieces together what was done on an issue from Gitea's timeline, comments, reviews and edit history.
//!
//! Invariant: a text is [`Edited::No`] only if neither its times nor the edit history show an edit. Any writer
//! can edit anyone's text on Gitea, and the author's name stays on it.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use hopgate_refs::ItemRef;

use super::{
    client::Gitea,
    convert,
    types::{self, TimelineEvent},
};
use crate::{
    error::ForgeError,
    forge::TextFilter,
    links::linked_attachments,
    model::{
        Act, Activity, Assignment, Edited, History, Issue, ItemChange, ItemEvent, Labeling, Pull, Review,
        ReviewComment, Text,
    },
};

type Result<T> = std::result::Result<T, ForgeError>;

/// Activity with its place in the issue's one series of comments and timeline entries.
type Numbered = Vec<(u64, Activity)>;

/// The id of the issue's own text, in that series and in the edit history.
const BODY: u64 = 0;
/// Opening an issue takes Gitea several steps, which a second's border can fall between.
const OPENING_TIME: TimeDelta = TimeDelta::seconds(1);
/// How long before its webhook an assignment or a review is taken to have happened, at most.
const WEBHOOK_LAG: TimeDelta = TimeDelta::minutes(1);

/// The ids of the texts that were ever edited, where Gitea tells.
struct EditHistory(Option<HashSet<u64>>);

impl EditHistory {
    /// An issue's time moves with every comment, so it can only rule an edit out.
    fn of_body(&self, issue: &Issue, seen_at: DateTime<Utc>) -> Edited {
        match &self.0 {
            Some(edited) if edited.contains(&BODY) => Edited::Yes,
            None if issue.updated_at > seen_at + OPENING_TIME => Edited::Unknown,
            Some(_) | None => Edited::No,
        }
    }

    /// An edit within the comment's first second shows only in the history.
    fn of_comment(&self, comment: &types::Comment) -> Edited {
        let is_listed = self.0.as_ref().is_some_and(|edited| edited.contains(&comment.id));
        if is_listed || comment.updated_at > comment.created_at { Edited::Yes } else { Edited::No }
    }
}

pub(super) async fn history(
    gitea: &Gitea,
    issue: &Issue,
    since: DateTime<Utc>,
    wanted: TextFilter<'_>,
) -> Result<History> {
    let (repo, number) = (issue.item.repo.path(), issue.item.number);
    let (reviews, timeline) = reviews_and_timeline(gitea, &issue.item, since).await?;
    let comments = gitea.comments(repo, number).await?;
    let recent = Vec::from_iter(comments.iter().filter(|comment| comment.updated_at >= since));
    let is_new = issue.created_at >= since;
    let needs_edits = (is_new && wanted(&issue.user, &issue.body))
        || recent.iter().any(|comment| wanted(&comment.user, &comment.body))
        || timeline.iter().any(|event| is_assignment(event) && wanted(&event.user, ""));
    let edits = EditHistory(if needs_edits { gitea.edited_texts(repo, number).await? } else { None });

    let mut found =
        Vec::from_iter(is_new.then(|| (BODY, Activity::Opened(edits.of_body(issue, issue.created_at)))));
    for comment in recent {
        found.push((
            comment.id,
            Activity::Commented(convert::comment(comment.clone()), edits.of_comment(comment)),
        ));
    }
    found.extend(assignments(issue, &timeline, |at| edits.of_body(issue, at)));
    found.extend(labelings(issue, &timeline, |at| edits.of_body(issue, at)));
    found.extend(review_activity(reviews, &timeline, since));
    found.extend(closing(gitea, issue, &timeline).await?);
    Ok(History { activity: in_order(found), comments: comments.into_iter().map(convert::comment).collect() })
}

/// Gitea's webhooks name neither the assignee nor the review. Only the timeline does.
pub(super) async fn behind(gitea: &Gitea, event: &ItemEvent, since: DateTime<Utc>) -> Result<Vec<Activity>> {
    let (issue, since) = (&event.issue, since.max(event.issue.updated_at - WEBHOOK_LAG));
    Ok(in_order(match event.change {
        // The webhook's copy of the issue is what the assigner saw.
        ItemChange::Assigned | ItemChange::ReviewRequested => {
            let timeline = gitea.timeline(issue.item.repo.path(), issue.item.number, since).await?;
            assignments(issue, &timeline, |_| Edited::No)
        }
        ItemChange::Labeled => {
            let timeline = gitea.timeline(issue.item.repo.path(), issue.item.number, since).await?;
            labelings(issue, &timeline, |_| Edited::No)
        }
        ItemChange::Closed => {
            let timeline = gitea.timeline(issue.item.repo.path(), issue.item.number, since).await?;
            Vec::from_iter(closing(gitea, issue, &timeline).await?)
        }
        ItemChange::Reviewed => {
            let (reviews, timeline) = reviews_and_timeline(gitea, &issue.item, since).await?;
            review_activity(reviews, &timeline, since)
        }
        ItemChange::Opened
        | ItemChange::Edited { .. }
        | ItemChange::Commented(_)
        | ItemChange::CommentEdited { .. }
        | ItemChange::CommentDeleted(_) => Vec::new(),
    }))
}

/// In this order, so that the timeline has the sending of every review. Without it, each line would count alone.
async fn reviews_and_timeline(
    gitea: &Gitea,
    item: &ItemRef,
    since: DateTime<Utc>,
) -> Result<(Vec<Review>, Vec<TimelineEvent>)> {
    Ok((reviews(gitea, item).await?, gitea.timeline(item.repo.path(), item.number, since).await?))
}

pub(super) async fn reviews(gitea: &Gitea, item: &ItemRef) -> Result<Vec<Review>> {
    let mut all = Vec::new();
    if item.is_pull() {
        for review in gitea.reviews(item.repo.path(), item.number).await? {
            let lines = lines_of(gitea, item, &review).await?;
            all.push(convert::review(review, lines));
        }
    }
    Ok(all)
}

async fn lines_of(gitea: &Gitea, item: &ItemRef, review: &types::Review) -> Result<Vec<ReviewComment>> {
    if review.comments_count == 0 {
        return Ok(Vec::new());
    }
    let lines = gitea.review_comments(item.repo.path(), item.number, review.id).await?;
    Ok(lines.into_iter().map(convert::review_comment).collect())
}

/// An answer to a line comment comes as a plain comment. Only its review knows the file and line.
pub(super) async fn line_comment(gitea: &Gitea, item: &ItemRef, id: u64) -> Result<Option<ReviewComment>> {
    for review in gitea.reviews(item.repo.path(), item.number).await?.iter().rev() {
        if let Some(line) = lines_of(gitea, item, review).await?.into_iter().find(|line| line.id == id) {
            return Ok(Some(line));
        }
    }
    Ok(None)
}

/// Gitea lists no files with reviews and line comments, so each has to be asked for.
pub(super) async fn review_texts(gitea: &Gitea, pull: &Issue, wanted: TextFilter<'_>) -> Result<Vec<Text>> {
    let (repo, reviews) = (pull.item.repo.path(), reviews(gitea, &pull.item).await?);
    let mut found = Vec::new();
    if reviews.is_empty() {
        return Ok(found);
    }
    let timeline = gitea.timeline(repo, pull.item.number, pull.created_at).await?;
    // People may reach the forge by another address than we do.
    let pages: Vec<_> = pull.url.parse().into_iter().chain([gitea.root.clone()]).collect();
    for Review { id, user, body, lines, .. } in reviews {
        let mut texts = Vec::from_iter(sending_of(id, &timeline).map(|sent| (sent.id, user, body)));
        for line in lines {
            if !linked_attachments(&line.body, &pages).is_empty() {
                texts.push((line.id, line.user, line.body));
            }
        }
        for (id, user, body) in texts {
            if wanted(&user, &body) {
                found.push(Text { user, body, assets: gitea.attachments(repo, id).await? });
            }
        }
    }
    Ok(found)
}

fn in_order(mut found: Numbered) -> Vec<Activity> {
    found.sort_by_key(|(id, _)| *id);
    found.into_iter().map(|(_, activity)| activity).collect()
}

/// A request for a review is written down as an assignment is.
fn is_assignment(event: &TimelineEvent) -> bool {
    matches!(&*event.kind, "assignees" | "review_request") && !event.removed_assignee
}

/// Gitea's entry for a closing does not say what caused it. A merge or a commit that did has an entry of its own.
async fn closing(gitea: &Gitea, issue: &Issue, recent: &[TimelineEvent]) -> Result<Option<(u64, Activity)>> {
    let last = recent.iter().rfind(|event| matches!(&*event.kind, "close" | "reopen"));
    let Some(closed) = last.filter(|event| event.kind == "close") else { return Ok(None) };
    let is_just_before =
        |time: DateTime<Utc>, lag: TimeDelta| (closed.created_at - lag..=closed.created_at).contains(&time);
    let is_cause = |event: &TimelineEvent| {
        let merged_at = event.ref_issue.as_ref().and_then(|other| other.pull_request.as_ref()?.merged_at);
        (event.ref_action == "closes" && merged_at.is_some_and(|time| is_just_before(time, WEBHOOK_LAG)))
            || (event.kind == "commit_ref"
                && event.user == closed.user
                && is_just_before(event.created_at, OPENING_TIME * 2))
    };
    let whole = gitea.timeline(issue.item.repo.path(), issue.item.number, issue.created_at).await?;
    let act = Act { id: closed.id, by: closed.user.clone(), at: closed.created_at };
    Ok((!whole.iter().any(is_cause)).then_some((closed.id, Activity::Closed(act))))
}

fn sending_of(review: u64, timeline: &[TimelineEvent]) -> Option<&TimelineEvent> {
    timeline.iter().rfind(|event| event.kind == "review" && event.review_id == review)
}

fn assignments(
    issue: &Issue,
    timeline: &[TimelineEvent],
    edited_since: impl Fn(DateTime<Utc>) -> Edited,
) -> Numbered {
    let assignment = |event: &TimelineEvent| {
        let assignment = Assignment {
            id: event.id,
            by: event.user.clone(),
            assignee: event.assignee.clone()?,
            at: event.created_at,
            at_opening: event.user == issue.user && event.created_at <= issue.created_at + OPENING_TIME * 5,
            edited: edited_since(event.created_at),
        };
        let activity = if event.kind == "assignees" { Activity::Assigned } else { Activity::ReviewRequested };
        Some((event.id, activity(assignment)))
    };
    timeline.iter().filter(|event| is_assignment(event)).filter_map(assignment).collect()
}

fn labelings(
    issue: &Issue,
    timeline: &[TimelineEvent],
    edited_since: impl Fn(DateTime<Utc>) -> Edited,
) -> Numbered {
    let mut seen = HashSet::new();
    let labeling = |event: &TimelineEvent| {
        let label = event.label.as_ref().filter(|label| event.kind == "label" && seen.insert(label.id))?;
        let labeling = Labeling {
            act: Act { id: event.id, by: event.user.clone(), at: event.created_at },
            label: label.name.clone(),
            at_opening: event.user == issue.user && event.created_at <= issue.created_at + OPENING_TIME * 5,
            edited: edited_since(event.created_at),
        };
        (event.body == "1").then_some((event.id, Activity::Labeled(labeling)))
    };
    timeline.iter().rev().filter_map(labeling).collect()
}

/// The commits that a pull request is opened with have an entry too, which comes first.
pub(super) async fn last_push(gitea: &Gitea, pull: &Pull) -> Result<Option<Act>> {
    let mut pushes = gitea.timeline(pull.item.repo.path(), pull.item.number, pull.created_at).await?;
    pushes.retain(|event| event.kind == "pull_push");
    if pushes.last().is_some_and(|last| !last.body.contains(pull.head.sha.as_str())) {
        // Gitea writes a push down some time after it has moved the branch.
        return Ok(Some(Act { id: 0, by: pull.user.clone(), at: gitea.now().await? }));
    }
    let last = pushes.pop().filter(|last| {
        !pushes.is_empty() || last.user != pull.user || last.created_at > pull.created_at + WEBHOOK_LAG
    });
    Ok(last.map(|last| Act { id: last.id, by: last.user, at: last.created_at }))
}

fn review_activity(reviews: Vec<Review>, timeline: &[TimelineEvent], since: DateTime<Utc>) -> Numbered {
    let mut found = Vec::new();
    for mut review in reviews {
        let sent = sending_of(review.id, timeline).filter(|sent| sent.created_at >= since);
        for line in std::mem::take(&mut review.lines) {
            // Its author may change a line comment for as long as the review is a draft.
            let sent_with_review =
                sent.filter(|sent| line.user == review.user && line.created_at <= sent.created_at);
            if line.updated_at > sent_with_review.map_or(line.created_at, |sent| sent.created_at) {
                if line.updated_at >= since {
                    found.push((line.id, Activity::CommentedOnLine(line, Edited::Yes)));
                }
            } else if sent_with_review.is_some() {
                review.lines.push(line);
            } else if line.created_at >= since {
                found.push((line.id, Activity::CommentedOnLine(line, Edited::No)));
            }
        }
        found.extend(sent.map(|sent| (sent.id, Activity::Reviewed(review, sent.created_at))));
    }
    found
}
