//! What was done on an issue, with each account resolved to a speaker, whether a webhook or a poll found it.

use hopgate_forge_mirror::model::Labeling;

use super::clock::Written;
use crate::{
    forge::Speaker,
    mirror::{comment_record::CommentAction, said::Said},
};

#[derive(Clone)]
pub(super) enum IssueEvent {
    Said(Said, Written),
    /// A text that is, or may be, no longer as it was written. Only a webhook knows what it was `before`.
    Edited {
        now: Said,
        before: Option<String>,
    },
    /// A person has changed the issue's own text.
    Revised,
    Assigned(Assigned),
    /// A label that a trigger waits for was put on.
    Labeled(Speaker, Labeling),
    /// It was closed, and not by a merge.
    Closed {
        source: String,
        by: Speaker,
    },
    /// Somebody edited or deleted a comment.
    Touched {
        comment: u64,
        how: CommentAction,
        by: String,
    },
}

/// The issue was assigned to an agent's account, or that was asked for a review.
#[derive(Clone)]
pub(super) struct Assigned {
    pub(super) source: String,
    pub(super) by: Speaker,
    pub(super) agent: String,
    pub(super) written: Written,
    /// Whether the issue's text may have changed since.
    pub(super) is_edited: bool,
    pub(super) is_review: bool,
}

impl IssueEvent {
    /// The name of its text or assignment.
    pub(super) fn source(&self) -> Option<&str> {
        match self {
            Self::Said(said, _) | Self::Edited { now: said, .. } => Some(&said.source),
            Self::Assigned(assigned) => Some(&assigned.source),
            Self::Closed { source, .. } => Some(source),
            Self::Revised | Self::Labeled(..) | Self::Touched { .. } => None,
        }
    }

    /// Whether it resets the hops that are older than a time on the forge's clock.
    pub(super) fn needs_forge_clock(&self) -> bool {
        match self {
            Self::Said(Said { speaker: by, .. }, written) | Self::Assigned(Assigned { by, written, .. }) => {
                by.is_person() && matches!(written, Written::At(_))
            }
            Self::Labeled(by, _) => by.is_person(),
            Self::Edited { .. } | Self::Closed { .. } | Self::Revised | Self::Touched { .. } => false,
        }
    }
}
