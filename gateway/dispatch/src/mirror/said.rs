//! One thing that somebody said on the forge, whichever way it reached us.

use chrono::{DateTime, Utc};
use hopgate_forge_mirror::{
    ForgeName,
    model::{Comment, Issue, Line, Review, ReviewComment},
};
use hopgate_ledger::{DiffLine, Tx};
use hopgate_tasks::text;

use crate::forge::Speaker;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// An issue's or a pull request's own body.
    Opening,
    Comment,
    Review,
}

#[derive(Clone)]
pub(super) struct Said {
    pub(super) kind: Kind,
    pub(super) speaker: Speaker,
    /// One source makes one task per agent.
    pub(super) source: String,
    /// A review has its body, then its line comments. All else has one part.
    pub(super) parts: Vec<Part>,
    /// Whether it is a review with that verdict.
    pub(super) requests_changes: bool,
}

#[derive(Clone)]
pub(super) struct Part {
    pub(super) source: String,
    /// Its id, if it is a comment.
    pub(super) comment: Option<u64>,
    /// What goes before it, and before a task in it: the file and line.
    pub(super) lead: String,
    pub(super) text: String,
    /// Where it stands, if it is a line comment.
    pub(super) line: Option<DiffLine>,
}

/// Names what was said. Ids start again on a reinstalled forge, so the time is part of the name.
pub(super) fn source(
    forge: &ForgeName,
    kind: &str,
    id: impl std::fmt::Display,
    created: DateTime<Utc>,
) -> String {
    format!("{kind}:{}@{}", forge.qualify(id), created.timestamp())
}

impl Said {
    /// `generation` tells apart the issues of one number in repositories that have had the same name.
    pub(super) fn opening(speaker: Speaker, issue: &Issue, generation: u32) -> Self {
        let source = Tx::opening_source_at(&issue.item, &issue.url, generation);
        Self::of(
            Kind::Opening,
            speaker,
            Part { source, comment: None, lead: String::new(), line: None, text: issue.body.clone() },
        )
    }

    pub(super) fn comment(forge: &ForgeName, speaker: Speaker, comment: &Comment) -> Self {
        let source = source(forge, "comment", comment.id, comment.created_at);
        let part = Part {
            source,
            comment: Some(comment.id),
            lead: String::new(),
            line: None,
            text: comment.body.clone(),
        };
        Self::of(Kind::Comment, speaker, part)
    }

    /// The review's body alone. Push its line comments onto [`Said::parts`].
    pub(super) fn review(forge: &ForgeName, speaker: Speaker, review: &Review) -> Self {
        let source = source(forge, "review", review.id, review.created_at);
        let part = Part { source, comment: None, lead: String::new(), line: None, text: review.body.clone() };
        Self { requests_changes: review.requests_changes, ..Self::of(Kind::Review, speaker, part) }
    }

    pub(super) fn of(kind: Kind, speaker: Speaker, part: Part) -> Self {
        Self { kind, speaker, source: part.source.clone(), parts: vec![part], requests_changes: false }
    }

    /// All of it, as a briefing gives it.
    pub(super) fn text(&self) -> String {
        let spoken = self.parts.iter().filter(|part| !part.text.trim().is_empty());
        spoken.map(|part| format!("{}{}", part.lead, part.text.trim())).collect::<Vec<_>>().join("\n\n")
    }
}

impl Part {
    pub(super) fn of_line(forge: &ForgeName, line: &ReviewComment) -> Self {
        Self {
            source: source(forge, "comment", line.id, line.created_at),
            comment: Some(line.id),
            lead: format!("On {}: ", text::line(&line.place(), 500)),
            text: line.body.clone(),
            line: Some(match line.line {
                Line::Old(number) => DiffLine::new(line.path.clone(), number, true),
                Line::New(number) => DiffLine::new(line.path.clone(), number, false),
            }),
        }
    }
}
