//! Pieces together what was done on an issue from its comments, events and reviews.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    client::GitHub,
    edits::Edits,
    graphql, issues, reviews,
    server::{Result, unless_refused},
    types::Label,
};
use crate::{
    forge::TextFilter,
    model::{Act, Activity, Assignment, Edited, History, Issue, ItemChange, ItemEvent, Labeling, User},
};

/// How long after a new issue the labels and assignees that came with it may be written down.
const OPENING_TIME: TimeDelta = TimeDelta::seconds(5);
/// How long before its webhook something is taken to have happened, at most.
const WEBHOOK_LAG: TimeDelta = TimeDelta::minutes(1);
const CLOSER: &str = "query($id:ID!){node(id:$id){... on ClosedEvent{closer{__typename}}}}";

#[derive(Serialize, Deserialize)]
struct Event {
    id: u64,
    node_id: String,
    event: String,
    /// Of an assignment, this may be the assignee.
    actor: Option<User>,
    assigner: Option<User>,
    assignee: Option<User>,
    review_requester: Option<User>,
    requested_reviewer: Option<User>,
    label: Option<Label>,
    commit_id: Option<String>,
    created_at: DateTime<Utc>,
}

impl Event {
    fn act(&self) -> Act {
        let by = self.assigner.as_ref().or(self.review_requester.as_ref()).or(self.actor.as_ref());
        Act { id: self.id, by: by.cloned().unwrap_or_default(), at: self.created_at }
    }

    /// Whether it may start a task from the issue's text.
    fn is_request(&self) -> bool {
        matches!(&*self.event, "assigned" | "review_requested" | "labeled")
    }
}

pub(super) async fn history(
    hub: &GitHub,
    issue: &Issue,
    since: DateTime<Utc>,
    wanted: TextFilter<'_>,
) -> Result<History> {
    let item = &issue.item;
    let (comments, events) = (issues::comments(hub, item).await?, events(hub, issue, since).await?);
    let recent = comments.iter().filter(|comment| comment.updated_at >= since);
    let recent = Vec::from_iter(recent.map(|comment| (&*comment.node_id, comment.to_model())));
    let is_new = issue.created_at >= since;
    let needs_body = (is_new && wanted(&issue.user, &issue.body))
        || events.iter().any(|event| event.is_request() && wanted(&event.act().by, ""));
    let body = if needs_body { Some(issues::raw(hub, item).await?.node_id) } else { None };
    let asked =
        recent.iter().filter(|(_, comment)| wanted(&comment.user, &comment.body)).map(|(node, _)| *node);
    let nodes = Vec::from_iter(asked.chain(body.as_deref()));
    let edits = Edits::of(hub, &item.repo, &nodes).await?;
    let body_edit = body.as_deref().and_then(|node| edits.last(node));
    // Whether the text differs from what was seen at this time, by this account if it is named.
    let differs = |seen_at: DateTime<Utc>, by: Option<&User>| match body_edit {
        Some(edit) if edit.at < Some(seen_at) || by.is_some_and(|by| edit.is_by(by)) => Edited::No,
        Some(_) => Edited::Yes,
        // An issue's time moves with every comment, so it can only rule an edit out.
        None if issue.updated_at > seen_at => Edited::Unknown,
        None => Edited::No,
    };
    let mut found = Vec::from_iter(is_new.then(|| Activity::Opened(differs(issue.created_at, None))));
    for (node, comment) in recent {
        let is_edited = edits.time(node, comment.created_at, comment.updated_at).is_some();
        // An old comment's time also moves when it is hidden, and that must not make it a request.
        if is_edited || comment.created_at >= since {
            found.push(Activity::Commented(comment, if is_edited { Edited::Yes } else { Edited::No }));
        }
    }
    found.extend(requests(issue, &events, |act| differs(act.at, Some(&act.by))));
    found.extend(reviews::activity(hub, item, since).await?);
    found.extend(closing(hub, issue, &events).await?);
    Ok(History {
        activity: in_order(found),
        comments: comments.iter().map(|comment| comment.to_model()).collect(),
    })
}

pub(super) async fn behind(hub: &GitHub, event: &ItemEvent, since: DateTime<Utc>) -> Result<Vec<Activity>> {
    let (issue, since) = (&event.issue, since.max(event.issue.updated_at - WEBHOOK_LAG));
    Ok(in_order(match event.change {
        ItemChange::Assigned | ItemChange::ReviewRequested | ItemChange::Labeled => {
            // The webhook's copy of the issue is what its sender saw.
            let mut found = requests(issue, &events(hub, issue, since).await?, |_| Edited::No);
            found.retain(|done| {
                matches!(done, Activity::Labeled(_)) == matches!(event.change, ItemChange::Labeled)
            });
            found
        }
        ItemChange::Closed => Vec::from_iter(closing(hub, issue, &events(hub, issue, since).await?).await?),
        ItemChange::Reviewed => reviews::activity(hub, &issue.item, since).await?,
        ItemChange::Opened
        | ItemChange::Edited { .. }
        | ItemChange::Commented(_)
        | ItemChange::CommentEdited { .. }
        | ItemChange::CommentDeleted(_) => Vec::new(),
    }))
}

/// Oldest first.
async fn events(hub: &GitHub, issue: &Issue, since: DateTime<Utc>) -> Result<Vec<Event>> {
    let mut events: Vec<Event> = hub.list(hub.on_item("issues", &issue.item, "events")?).await?;
    events.retain(|event| event.created_at >= since);
    events.sort_by_key(|event| (event.created_at, event.id));
    Ok(events)
}

/// The assignments, the requests for a review, and the labels that are still on.
fn requests(issue: &Issue, events: &[Event], edited: impl Fn(&Act) -> Edited) -> Vec<Activity> {
    let (mut found, mut labels) = (Vec::new(), HashSet::new());
    for event in events.iter().rev() {
        let act = event.act();
        let (edited, at_opening) =
            (edited(&act), act.by == issue.user && act.at <= issue.created_at + OPENING_TIME);
        let to = |assignee: User| Assignment {
            id: act.id,
            by: act.by.clone(),
            assignee,
            at: act.at,
            at_opening,
            edited,
        };
        let last_of_label = event.label.as_ref().filter(|label| labels.insert(label.name.clone()));
        found.extend(match &*event.event {
            "assigned" => event.assignee.clone().map(to).map(Activity::Assigned),
            "review_requested" => event.requested_reviewer.clone().map(to).map(Activity::ReviewRequested),
            "labeled" => last_of_label.map(|label| {
                Activity::Labeled(Labeling {
                    act: act.clone(),
                    label: label.name.clone(),
                    at_opening,
                    edited,
                })
            }),
            _ => None,
        });
    }
    found.reverse();
    found
}

/// REST shows an issue that a merged pull request has closed as closed by whoever merged that.
async fn closing(hub: &GitHub, issue: &Issue, recent: &[Event]) -> Result<Option<Activity>> {
    let last = recent.iter().rfind(|event| matches!(&*event.event, "closed" | "reopened"));
    let Some(closed) = last.filter(|event| event.event == "closed" && event.commit_id.is_none()) else {
        return Ok(None);
    };
    let has_cause = if issue.is_pull() {
        recent.iter().any(|event| event.event == "merged")
    } else {
        let asked =
            graphql::ask::<Value>(hub, &issue.item.repo, CLOSER, json!({ "id": closed.node_id })).await;
        unless_refused(asked)?.is_some_and(|data| data.pointer("/node/closer").is_some_and(Value::is_object))
    };
    Ok((!has_cause).then(|| Activity::Closed(closed.act())))
}

/// GitHub numbers each kind apart, so those of one second stay in the order in which they were found.
fn in_order(mut found: Vec<Activity>) -> Vec<Activity> {
    found.sort_by_key(|done| match done {
        Activity::Opened(_) => DateTime::UNIX_EPOCH,
        Activity::Commented(comment, _) => comment.created_at,
        Activity::CommentedOnLine(line, _) => line.created_at,
        Activity::Assigned(assignment) | Activity::ReviewRequested(assignment) => assignment.at,
        Activity::Reviewed(_, at) => *at,
        Activity::Closed(act) | Activity::Labeled(Labeling { act, .. }) => act.at,
    });
    found
}
