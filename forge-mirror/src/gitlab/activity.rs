//! Pieces together what was done on an issue from its notes, GitLab's own notes, and its label and state events.
//!
//! Invariant: a text is [`Edited::No`] only if its time has not moved or GitLab knows of no editor. A maintainer can
//! edit anyone's note, and the author's name stays on it.

use std::collections::HashSet;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use hopgate_refs::ItemRef;
use serde::Deserialize;
use serde_json::json;

use super::{
    client::{GitLab, Result},
    convert, notes,
    reviews::{self, Group},
    route::Route,
    text::{Content, Role},
    types::{Account, LabelEvent, Note, or_default},
};
use crate::{
    forge::TextFilter,
    model::{
        Act, Activity, Assignment, Edited, History, Issue, IssueState, ItemChange, ItemEvent, Labeling, User,
    },
    render::fenced,
};

/// Activity with the time at which it was done.
type Timed = Vec<(DateTime<Utc>, Activity)>;

/// GitLab writes down what came with a new issue in the background.
const OPENING_TIME: TimeDelta = TimeDelta::seconds(10);
/// How long before its webhook an assignment or a review is taken to have happened, at most.
const WEBHOOK_LAG: TimeDelta = TimeDelta::minutes(1);
/// One note can name many accounts, and each assignment needs an id of its own.
const BITS_FOR_ACCOUNTS: u32 = 8;
const EDITOR: &str = "query($id: NoteID!) { note(id: $id) { lastEditedBy { username } } }";

/// One look at one issue.
struct Look<'a> {
    gitlab: &'a GitLab,
    issue: &'a Issue,
    since: DateTime<Utc>,
    wanted: TextFilter<'a>,
    notes: Vec<Note>,
    /// Whether `issue` is a webhook's copy, and so what the sender saw.
    is_as_seen: bool,
}

pub(super) async fn history(
    gitlab: &GitLab,
    issue: &Issue,
    since: DateTime<Utc>,
    wanted: TextFilter<'_>,
) -> Result<History> {
    let notes = notes::all(gitlab, &issue.item).await?;
    let look = Look { gitlab, issue, since, wanted, notes, is_as_seen: false };
    let mut found = Timed::new();
    if issue.created_at >= since.trunc_subsecs(0) {
        let is_edited = look.notes.iter().any(|note| note.system && changes_description(note));
        found.push((
            DateTime::<Utc>::MIN_UTC,
            Activity::Opened(if is_edited { Edited::Yes } else { Edited::No }),
        ));
    }
    for note in look.notes.iter().filter(|note| notes::is_comment(note)) {
        if let Some(edited) = look.news(note).await? {
            found.push((
                note.created_at,
                Activity::Commented(convert::comment(gitlab, &issue.item.repo, note), edited),
            ));
        }
    }
    found.extend(look.reviews().await?);
    found.extend(look.assignments());
    found.extend(look.labelings().await?);
    found.extend(look.closing().await?);
    Ok(History {
        activity: in_order(found),
        comments: notes::comments_among(gitlab, &issue.item, &look.notes),
    })
}

/// A webhook has no id for an assignment, a label or a closing, and a poll must know it again.
pub(super) async fn behind(
    gitlab: &GitLab,
    event: &ItemEvent,
    since: DateTime<Utc>,
) -> Result<Vec<Activity>> {
    let (issue, since) = (&event.issue, since.max(event.issue.updated_at - WEBHOOK_LAG));
    let mut look = Look { gitlab, issue, since, wanted: &|_, _| true, notes: Vec::new(), is_as_seen: true };
    Ok(in_order(match event.change {
        ItemChange::Assigned | ItemChange::ReviewRequested => {
            look.notes = notes::all(gitlab, &issue.item).await?;
            look.assignments()
        }
        ItemChange::Reviewed => {
            look.notes = notes::all(gitlab, &issue.item).await?;
            let mut found = look.reviews().await?;
            found.retain(|(_, done)| matches!(done, Activity::Reviewed(..)));
            found
        }
        ItemChange::Labeled => look.labelings().await?,
        ItemChange::Closed => Vec::from_iter(look.closing().await?),
        ItemChange::Opened
        | ItemChange::Edited { .. }
        | ItemChange::Commented(_)
        | ItemChange::CommentEdited { .. }
        | ItemChange::CommentDeleted(_) => Vec::new(),
    }))
}

pub(super) async fn label_events(gitlab: &GitLab, item: &ItemRef) -> Result<Vec<LabelEvent>> {
    gitlab.list(Route::item(item).path("resource_label_events")).await
}

fn in_order(mut found: Timed) -> Vec<Activity> {
    found.sort_by_key(|(at, _)| *at);
    found.into_iter().map(|(_, activity)| activity).collect()
}

fn changes_description(note: &Note) -> bool {
    note.body.starts_with("changed the description")
}

impl Look<'_> {
    /// Whether a note was edited, if it was written or edited in the time asked for.
    async fn news(&self, note: &Note) -> Result<Option<Edited>> {
        if note.updated_at.max(note.created_at) < self.since {
            return Ok(None);
        }
        let edited = self.edited(note).await?;
        Ok((note.created_at >= self.since || edited == Edited::Yes).then_some(edited))
    }

    async fn edited(&self, note: &Note) -> Result<Edited> {
        if note.updated_at <= note.created_at {
            return Ok(Edited::No);
        } else if !(self.wanted)(&note.author.user(), &Content::read(&note.body).body) {
            return Ok(Edited::Unknown);
        }
        // `lastEditedAt` is no help: it falls back to the time that a reaction moves too.
        let data = match self
            .gitlab
            .query(EDITOR, json!({ "id": format!("gid://gitlab/Note/{}", note.id) }))
            .await
        {
            Err(error) if error.is_temporary() => return Err(error),
            data => data.unwrap_or_default(),
        };
        Ok(match data.pointer("/note/lastEditedBy") {
            Some(editor) if editor.is_null() => Edited::No,
            Some(_) => Edited::Yes,
            None => Edited::Unknown,
        })
    }

    async fn reviews(&self) -> Result<Timed> {
        let mut found = Timed::new();
        for mut group in reviews::group(&self.notes) {
            let last = group.last;
            let is_sent = !group.is_lone_line()
                && last.created_at >= self.since
                && (last.system || self.edited(last).await? == Edited::No);
            for line in std::mem::take(&mut group.lines) {
                if is_sent && self.edited(line).await? == Edited::No {
                    group.lines.push(line);
                } else if let Some((edited, placed)) = self.news(line).await?.zip(convert::line_comment(line))
                {
                    // One that is tagged waits for the summary that completes its review.
                    if group.role != Role::Line || edited == Edited::Yes {
                        found.push((line.created_at, Activity::CommentedOnLine(placed, edited)));
                    }
                }
            }
            if is_sent {
                found.push((last.created_at, self.reviewed(&group).await?));
            }
        }
        Ok(found)
    }

    async fn reviewed(&self, group: &Group<'_>) -> Result<Activity> {
        let mut review = group.review();
        if let Some(summary) = group.summary
            && self.edited(summary).await? == Edited::No
        {
            // As code it summons nobody. It has done that as a comment.
            review.body = fenced("text", &Content::read(&summary.body).body);
        }
        let sent_at = review.created_at;
        Ok(Activity::Reviewed(review, sent_at))
    }

    /// Whether the issue's text differs from what it was at that time.
    fn edited_after(&self, time: DateTime<Utc>) -> Edited {
        let is_edit = |note: &Note| changes_description(note) || note.body.contains("changed title from");
        let is_edited = self.notes.iter().any(|note| note.system && note.created_at > time && is_edit(note));
        if is_edited && !self.is_as_seen { Edited::Yes } else { Edited::No }
    }

    fn is_at_opening(&self, by: &Account, at: DateTime<Utc>) -> bool {
        by.user() == self.issue.user && at <= self.issue.created_at + OPENING_TIME
    }

    fn assignments(&self) -> Timed {
        let mut found = Timed::new();
        for note in self.notes.iter().filter(|note| note.system && note.created_at >= self.since) {
            let assignees = added(&note.body, "assigned to ");
            let activity = if assignees.is_empty() { Activity::ReviewRequested } else { Activity::Assigned };
            let logins = assignees.into_iter().chain(added(&note.body, "requested review from "));
            for (index, login) in (0..1_u64 << BITS_FOR_ACCOUNTS).zip(logins) {
                let assignment = Assignment {
                    id: (note.id << BITS_FOR_ACCOUNTS) | index,
                    by: note.author.user(),
                    assignee: User { login: login.to_owned() },
                    at: note.created_at.trunc_subsecs(0),
                    at_opening: self.is_at_opening(&note.author, note.created_at),
                    edited: self.edited_after(note.created_at),
                };
                found.push((note.created_at, activity(assignment)));
            }
        }
        found
    }

    async fn labelings(&self) -> Result<Timed> {
        let mut events = label_events(self.gitlab, &self.issue.item).await?;
        events.sort_by_key(|event| event.id);
        let mut seen = HashSet::new();
        let labeling = |event: LabelEvent| {
            let LabelEvent { id, user, created_at: at, action, label } = event;
            let label = label?.name;
            let stays = seen.insert(label.clone()) && action == "add" && at >= self.since;
            let act = Act { id, by: user.user(), at: at.trunc_subsecs(0) };
            let (at_opening, edited) = (self.is_at_opening(&user, at), self.edited_after(at));
            stays.then_some((at, Activity::Labeled(Labeling { act, label, at_opening, edited })))
        };
        Ok(events.into_iter().rev().filter_map(labeling).collect())
    }

    async fn closing(&self) -> Result<Option<(DateTime<Utc>, Activity)>> {
        #[derive(Deserialize)]
        struct StateEvent {
            id: u64,
            #[serde(default, deserialize_with = "or_default")]
            user: Account,
            created_at: DateTime<Utc>,
            state: String,
            source_commit: Option<String>,
            source_merge_request_id: Option<u64>,
        }
        if self.issue.state == IssueState::Open {
            return Ok(None);
        }
        let route = Route::item(&self.issue.item).path("resource_state_events");
        let last = self.gitlab.list::<StateEvent>(route).await?.into_iter().max_by_key(|event| event.id);
        let by_hand = last.filter(|it| it.source_commit.is_none() && it.source_merge_request_id.is_none());
        Ok(by_hand.filter(|it| it.state == "closed" && it.created_at >= self.since).map(|it| {
            let act = Act { id: it.id, by: it.user.user(), at: it.created_at.trunc_subsecs(0) };
            (it.created_at, Activity::Closed(act))
        }))
    }
}

/// The logins after `start` in a note such as "assigned to @a, @b, and @c and unassigned @d". It is always in English.
fn added<'a>(note: &'a str, start: &str) -> Vec<&'a str> {
    let words = note.strip_prefix(start).unwrap_or_default().split([' ', ',']);
    let names = words.filter(|word| !matches!(*word, "" | "and"));
    names.map_while(|word| word.strip_prefix('@')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_who_were_added_count() {
        let note = "assigned to @a.b, @and, and @c and unassigned @d";
        assert_eq!(added(note, "assigned to "), ["a.b", "and", "c"]);
        assert!(added("unassigned @d", "assigned to ").is_empty());
    }
}
