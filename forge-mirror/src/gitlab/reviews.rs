//! Finds the reviews among a merge request's notes. GitLab's API has none of its own.
//!
//! One that we sent is a run of tagged line comments and then a tagged summary. A person's is GitLab's note "requested
//! changes", with what that person wrote just before. Any other line comment is a review by itself.

use std::collections::HashMap;

use chrono::{SubsecRound, TimeDelta};

use super::{
    convert,
    text::{Content, Role},
    types::Note,
};
use crate::model::Review;

/// How long before "requested changes" a note still belongs to it.
const REVIEW_TIME: TimeDelta = TimeDelta::minutes(5);

/// The notes of one review.
pub(super) struct Group<'a> {
    /// The note that completes it.
    pub(super) last: &'a Note,
    /// The role of that note. [`Role::Plain`] in a person's review.
    pub(super) role: Role,
    pub(super) lines: Vec<&'a Note>,
    /// The comment that came with a person's review. It also counts as a comment.
    pub(super) summary: Option<&'a Note>,
}

impl Group<'_> {
    /// Whether it is one line comment that belongs to no review.
    pub(super) fn is_lone_line(&self) -> bool {
        !self.last.system && !self.role.ends_a_review()
    }

    pub(super) fn review(&self) -> Review {
        let Self { last, role, lines, .. } = self;
        Review {
            id: last.id,
            user: last.author.user(),
            body: if role.ends_a_review() { Content::read(&last.body).body } else { String::new() },
            created_at: last.created_at.trunc_subsecs(0),
            lines: lines.iter().copied().filter_map(convert::line_comment).collect(),
            requests_changes: last.system || *role == Role::ChangeRequest,
        }
    }
}

/// What one account has written since its last review.
#[derive(Default)]
struct Unclaimed<'a> {
    lines: Vec<(&'a Note, Role)>,
    comment: Option<&'a Note>,
    /// Whether GitLab's next "requested changes" only repeats the verdict of a tagged summary.
    awaits_echo: bool,
}

/// Oldest first, like `notes`.
pub(super) fn group<'a>(notes: &'a [Note]) -> Vec<Group<'a>> {
    let (mut groups, mut accounts) = (Vec::new(), HashMap::<u64, Unclaimed<'a>>::new());
    for note in notes {
        let own = accounts.entry(note.author.id).or_default();
        if note.system {
            if note.body.trim() == "requested changes" && !std::mem::take(&mut own.awaits_echo) {
                let is_recent = |other: &Note| other.created_at >= note.created_at - REVIEW_TIME;
                let lines = own.lines.extract_if(.., |(line, role)| *role == Role::Plain && is_recent(line));
                let lines = lines.map(|(line, _)| line).collect();
                let summary = own.comment.take().filter(|comment| is_recent(comment));
                groups.push(Group { last: note, role: Role::Plain, lines, summary });
            }
            continue;
        }
        let role = Content::read(&note.body).role;
        if note.place().is_some() {
            own.lines.push((note, role));
        } else if role.ends_a_review() {
            own.awaits_echo = role == Role::ChangeRequest;
            let lines =
                own.lines.extract_if(.., |(_, role)| *role == Role::Line).map(|(line, _)| line).collect();
            groups.push(Group { last: note, role, lines, summary: None });
        } else if role == Role::Plain {
            own.comment = Some(note);
        }
    }
    for (line, role) in accounts.into_values().flat_map(|own| own.lines) {
        let role = if role == Role::Line { role } else { Role::Plain };
        groups.push(Group { last: line, role, lines: vec![line], summary: None });
    }
    groups.sort_by_key(|group| group.last.id);
    groups
}
