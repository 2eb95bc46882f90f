//! One thing that somebody said on the forge, whichever way it reached us.

use chrono::{DateTime, Utc};
use hopgate_forge_mirror::{Comment, Issue, Review, ReviewComment};

use crate::forge::roster::Speaker;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::forge) enum Kind {
    /// An issue's or a pull request's own body.
    Opening,
    Comment,
    Review,
}

pub(in crate::forge) struct Said {
    pub(in crate::forge) kind: Kind,
    pub(in crate::forge) speaker: Speaker,
    /// One source makes one task per agent.
    pub(in crate::forge) source: String,
    /// A review has its body, then its line comments. All else has one part.
    pub(in crate::forge) parts: Vec<Part>,
}

pub(in crate::forge) struct Part {
    pub(in crate::forge) source: String,
    /// Its id, if it is a comment.
    pub(in crate::forge) comment: Option<u64>,
    /// What goes before it, and before a task in it: the file and line.
    pub(in crate::forge) lead: String,
    pub(in crate::forge) text: String,
}

/// Ids start again on a reinstalled forge, and numbers in a repository made anew, so the time is part of the name.
pub(in crate::forge) fn source(kind: &str, id: impl std::fmt::Display, created: DateTime<Utc>) -> String {
    format!("{kind}:{id}@{}", created.timestamp())
}

impl Said {
    pub(in crate::forge) fn opening(speaker: Speaker, repo: &str, issue: &Issue) -> Self {
        // A pull request and its issue may differ by a second in when they were made.
        let source = format!("issue:{repo}#{}", issue.number);
        Self::of(
            Kind::Opening,
            speaker,
            Part { source, comment: None, lead: String::new(), text: issue.body.clone() },
        )
    }

    pub(in crate::forge) fn comment(speaker: Speaker, comment: &Comment) -> Self {
        let source = source("comment", comment.id, comment.created_at);
        let part =
            Part { source, comment: Some(comment.id), lead: String::new(), text: comment.body.clone() };
        Self::of(Kind::Comment, speaker, part)
    }

    /// The review's body alone. Push its line comments onto [`Said::parts`].
    pub(in crate::forge) fn review(speaker: Speaker, review: &Review) -> Self {
        let source = source("review", review.id, review.submitted_at);
        Self::of(
            Kind::Review,
            speaker,
            Part { source, comment: None, lead: String::new(), text: review.body.clone() },
        )
    }

    pub(in crate::forge) fn of(kind: Kind, speaker: Speaker, part: Part) -> Self {
        Self { kind, speaker, source: part.source.clone(), parts: vec![part] }
    }

    /// All of it, as a briefing gives it.
    pub(in crate::forge) fn text(&self) -> String {
        let spoken = self.parts.iter().filter(|part| !part.text.trim().is_empty());
        spoken.map(|part| format!("{}{}", part.lead, part.text.trim())).collect::<Vec<_>>().join("\n\n")
    }
}

impl From<&ReviewComment> for Part {
    fn from(line: &ReviewComment) -> Self {
        Self {
            source: source("comment", line.id, line.created_at),
            comment: Some(line.id),
            lead: format!("On {}: ", crate::text::line(&line.place(), 500)),
            text: line.body.clone(),
        }
    }
}
