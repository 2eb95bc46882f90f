//! Reads and sends reviews.

use chrono::{DateTime, Utc};
use hopgate_refs::ItemRef;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    accounts,
    client::GitHub,
    edits::Edits,
    issues,
    pulls::{self, File},
    server::{Result, if_found},
    types,
};
use crate::{
    error::ForgeError,
    kind::ForgeKind,
    marker::Marker,
    model::{Activity, Edited, NewLineComment, Pull, Review, ReviewComment, User, Verdict},
    render::{code, cut},
};

/// Left free in a body for its marker.
const MARKER_ROOM: usize = 500;

#[derive(Serialize, Deserialize)]
struct Listed {
    id: u64,
    node_id: String,
    user: Option<User>,
    body: Option<String>,
    state: String,
    /// `None` for a draft.
    submitted_at: Option<DateTime<Utc>>,
}

/// A review without its lines, and those.
struct Sent {
    review: Review,
    lines: Vec<SentLine>,
}

struct SentLine {
    comment: ReviewComment,
    is_edited: bool,
    is_reply: bool,
}

impl Listed {
    fn to_model(&self) -> Review {
        Review {
            id: self.id,
            user: self.user.clone().unwrap_or_default(),
            body: self.body.clone().unwrap_or_default(),
            created_at: self.submitted_at.unwrap_or_default(),
            lines: Vec::new(),
            requests_changes: self.state == "CHANGES_REQUESTED",
        }
    }
}

async fn line_comments(hub: &GitHub, item: &ItemRef) -> Result<Vec<types::Comment>> {
    hub.list(hub.on_item("pulls", item, "comments")?).await
}

/// The reviews that were sent, or whose lines were changed, at or after `since`.
async fn sent(hub: &GitHub, item: &ItemRef, since: DateTime<Utc>) -> Result<Vec<Sent>> {
    let mut reviews: Vec<Listed> = match item.is_pull() {
        true => hub.list(hub.on_item("pulls", item, "reviews")?).await?,
        false => Vec::new(),
    };
    reviews.retain(|review| review.state != "PENDING" && review.submitted_at.is_some());
    // Read second, so that no review lacks its lines.
    let lines = if reviews.is_empty() { Vec::new() } else { line_comments(hub, item).await? };
    let lines_of = |id: u64| lines.iter().filter(move |line| line.pull_request_review_id == Some(id));
    reviews
        .retain(|it| it.submitted_at >= Some(since) || lines_of(it.id).any(|line| line.updated_at >= since));
    reviews.sort_by_key(|review| (review.submitted_at, review.id));
    let mut nodes = Vec::new();
    for review in &reviews {
        nodes.push(&*review.node_id);
        nodes.extend(lines_of(review.id).map(|line| &*line.node_id));
    }
    let edits = Edits::of(hub, &item.repo, &nodes).await?;
    let read = |listed: &Listed| {
        let mut review = listed.to_model();
        // GitHub keeps no copy of what was sent, and another's words must not pass for the author's.
        if edits.last(&listed.node_id).is_some_and(|edit| edit.at.is_some() && !edit.is_by(&review.user)) {
            review.body.clear();
        }
        let line = |line: &types::Comment| {
            let (mut comment, edit) = (line.to_line(), edits.last(&line.node_id));
            let edited_at = edits.time(&line.node_id, line.created_at, line.updated_at);
            // Its author may change it for as long as the review is a draft.
            let was_draft =
                edited_at <= Some(review.created_at) && edit.is_none_or(|edit| edit.is_by(&comment.user));
            let edited_at = edited_at.filter(|_| !was_draft);
            comment.updated_at = edited_at.unwrap_or(comment.created_at);
            SentLine { comment, is_edited: edited_at.is_some(), is_reply: line.in_reply_to_id.is_some() }
        };
        Sent { lines: lines_of(listed.id).map(line).collect(), review }
    };
    Ok(reviews.iter().map(read).collect())
}

pub(super) async fn all(hub: &GitHub, item: &ItemRef) -> Result<Vec<Review>> {
    let whole = |Sent { review, lines }| Review {
        lines: lines.into_iter().map(|line| line.comment).collect(),
        ..review
    };
    Ok(sent(hub, item, DateTime::UNIX_EPOCH).await?.into_iter().map(whole).collect())
}

pub(super) async fn activity(hub: &GitHub, item: &ItemRef, since: DateTime<Utc>) -> Result<Vec<Activity>> {
    let mut found = Vec::new();
    for Sent { mut review, lines } in sent(hub, item, since).await? {
        let sent_at = review.created_at;
        // GitHub wraps an answer to a line comment in a review of its own.
        let is_wrapper =
            review.body.is_empty() && !review.requests_changes && matches!(&*lines, [only] if only.is_reply);
        for SentLine { comment, is_edited, .. } in lines {
            if is_edited {
                found.extend(
                    (comment.updated_at >= since).then_some(Activity::CommentedOnLine(comment, Edited::Yes)),
                );
            } else if is_wrapper {
                found.extend((sent_at >= since).then_some(Activity::CommentedOnLine(comment, Edited::No)));
            } else {
                review.lines.push(comment);
            }
        }
        found.extend((sent_at >= since && !is_wrapper).then_some(Activity::Reviewed(review, sent_at)));
    }
    Ok(found)
}

pub(super) async fn line_comment(hub: &GitHub, item: &ItemRef, id: u64) -> Result<Option<ReviewComment>> {
    if types::line_id(id).is_none() {
        return Ok(None);
    }
    let found = if_found(hub.get::<types::Comment>(issues::comment_at(hub, &item.repo, id)?).await)?;
    Ok(found
        .filter(|line| line.item().is_some_and(|(_, number)| number == item.number))
        .map(|line| line.to_line()))
}

pub(super) async fn request(hub: &GitHub, item: &ItemRef, login: &str) -> Result<()> {
    let call = hub.on_item("pulls", item, "requested_reviewers")?;
    hub.send(call.writing(Method::POST, json!({ "reviewers": [login] }))).await.map(drop)
}

pub(super) async fn send(
    hub: &GitHub,
    pull: &Pull,
    verdict: Verdict,
    body: &str,
    lines: &[NewLineComment],
) -> Result<Review> {
    // GitHub lets the author of a pull request only comment on it.
    let may_block = verdict == Verdict::RequestChanges && accounts::whoami(hub).await? != pull.user;
    let event = if may_block { "REQUEST_CHANGES" } else { "COMMENT" };
    let call = hub.on_item("pulls", &pull.item, "reviews")?;
    let with = |placed: &[&NewLineComment]| {
        let moved = Vec::from_iter(lines.iter().filter(|line| !placed.contains(line)));
        let comments = Vec::from_iter(placed.iter().map(|line| placed_json(line)));
        let review = json!({ "event": event, "commit_id": pull.head.sha, "body": with_remarks(body, &moved), "comments": comments });
        hub.write::<Listed>(call.clone().writing(Method::POST, review))
    };
    let is_refused = |sent: &Result<Listed>| matches!(sent, Err(ForgeError::Refused { status: 422, .. }));
    let mut placed = Vec::from_iter(lines);
    let mut sent = with(&placed).await;
    // One line that is off the diff fails the whole review, and GitHub does not say which.
    if is_refused(&sent) && !lines.is_empty() {
        let files = pulls::files(hub, &pull.item).await?;
        placed.retain(|line| is_on_diff(&files, line));
        if placed.len() < lines.len() {
            sent = with(&placed).await;
        }
        // The diff may be that of a newer commit.
        if is_refused(&sent) && !placed.is_empty() {
            sent = with(&[]).await;
        }
    }
    let mut review = sent?.to_model();
    if !placed.is_empty() {
        let all = line_comments(hub, &pull.item).await.unwrap_or_default();
        let own = all.iter().filter(|line| line.pull_request_review_id == Some(review.id));
        review.lines = own.map(types::Comment::to_line).collect();
    }
    Ok(review)
}

fn placed_json(line: &NewLineComment) -> Value {
    let side = if line.is_old { "LEFT" } else { "RIGHT" };
    json!({ "path": line.path, "line": line.line, "side": side, "body": line.body })
}

/// A review's text with the remarks that have no place on the diff. Its marker stays first.
fn with_remarks(body: &str, remarks: &[&NewLineComment]) -> String {
    if remarks.is_empty() {
        return body.to_owned();
    }
    let mut text = Marker::strip(body).trim_end().to_owned();
    for remark in remarks {
        let place = code(&format!("{}:{}", remark.path, remark.line));
        text += &format!("\n\nOn {place}:\n\n{}", Marker::strip(&remark.body).trim());
    }
    let text = cut(text.trim_start(), ForgeKind::GitHub.max_body() - MARKER_ROOM);
    Marker::of(body).map_or_else(|| text.to_owned(), |marker| marker.stamp(text))
}

fn is_on_diff(files: &[File], line: &NewLineComment) -> bool {
    let has_it = |header: &str| {
        let range = header.strip_prefix("@@ ")?.split(' ').nth((!line.is_old).into())?.get(1..)?;
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        Some(line.line.checked_sub(start.parse().ok()?)? < length.parse::<u64>().ok()?)
    };
    let patches =
        files.iter().filter(|file| file.filename == line.path).filter_map(|file| file.patch.as_deref());
    patches.flat_map(str::lines).any(|header| has_it(header) == Some(true))
}
