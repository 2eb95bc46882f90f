//! What a thread's lane of the outbox holds, and how it is queued. [`super::outbound`] delivers it.
//!
//! Invariant: [`Outgoing`] is stored, so its names stay and a new field needs a default.

use hopgate_launchers::workspace::Outline;
use hopgate_ledger::{Door, Outcome, Task, Tx};
use hopgate_tasks::{Result, rows::new_id};
use serde::{Deserialize, Serialize};

use super::review::QueuedReview;

pub(super) const LANE: &str = "thread:";
/// Starts the sentence in which a task's report says that it pushed.
pub(crate) const PUSHED: &str = "Pushed ";
/// The kind of marker on an issue that was opened for a thread.
pub(super) const ISSUE_MARKER: &str = "thread";
/// The kind of marker on a task's status comment.
pub(super) const STATUS_MARKER: &str = "status";
/// The kind of marker on a pull request that was opened for a thread.
pub(super) const PULL_MARKER: &str = "pull";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outgoing {
    /// Holds no state. It is rendered from the ledger on delivery, so a backlog of changes costs one write.
    Status { task: String },
    /// The agent's events after `after`, up to the status `through`.
    Reply { task: String, after: u64, through: u64 },
    /// From the system account.
    Notice { id: String, text: String },
    /// From an agent, through its tool.
    Comment { id: String, agent: String, text: String },
    /// From an agent, through its tool.
    Review(QueuedReview),
    /// Makes the label say whether anything is held.
    Label,
    /// Opens the thread's pull request, or brings the text of the open one up to date.
    Pull {
        task: String,
        branch: String,
        base: String,
        #[serde(default, skip_serializing_if = "Outline::is_empty")]
        outline: Outline,
        /// The commit that the branch is at.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        head: String,
    },
    /// Shows a check that came after its commit's push on the thread's pull request.
    Check { task: String, head: String },
    /// On a pull request, the results and logs of a commit's check in `thread`.
    CheckLogs { thread: String, commit: String },
    /// The same part of a reply as [`Outgoing::Reply`], at the lines of the diff on which its task was asked for.
    LineAnswers { task: String, after: u64, through: u64 },
    /// Closes an issue that only mirrors answered questions, or reopens it.
    State,
}

impl Outgoing {
    /// The task that it shows, and the word for it in that task's trace.
    pub(super) fn traced_as(&self) -> Option<(&str, &'static str)> {
        match self {
            Self::Status { task } => Some((task, "status")),
            Self::Reply { task, .. } | Self::LineAnswers { task, .. } => Some((task, "reply")),
            Self::Review(review) => Some((&review.task, "review")),
            Self::Pull { task, .. } => Some((task, "pull_request")),
            Self::Check { task, .. } => Some((task, "check")),
            Self::Notice { .. }
            | Self::Comment { .. }
            | Self::Label
            | Self::CheckLogs { .. }
            | Self::State => None,
        }
    }
}

pub(super) fn lane(thread: &str) -> String {
    format!("{LANE}{thread}")
}

/// Has the system account say something in a thread.
pub(super) fn notice(tx: &mut Tx, thread: &str, markdown: &str) -> Result<()> {
    Ok(tx.enqueue(&lane(thread), &Outgoing::Notice { id: new_id(), text: markdown.to_owned() })?)
}

/// A review loop's steps and a contest's entries have no comments of their own. The workflow's status lists them,
/// and its reply has their words.
pub(super) fn is_quiet(task: &Task) -> bool {
    task.door == Door::Step && (task.terms.keep_local || task.terms.is_entry)
}

/// A task's state, with the outcome where that says more.
pub(super) fn state_of(task: &Task) -> String {
    match task.outcome {
        None | Some(Outcome::Ok | Outcome::Canceled) => task.state.to_string(),
        Some(outcome) => format!("{} ({outcome})", task.state),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_that_the_release_stored_are_read_and_written_unchanged() {
        for stored in [
            r#"{"status":{"task":"t"}}"#,
            r#"{"reply":{"task":"t","after":0,"through":7}}"#,
            r#"{"notice":{"id":"n","text":"Hello."}}"#,
            r#"{"comment":{"id":"c","agent":"claude","text":"Hello."}}"#,
            r#""label""#,
            r#"{"pull":{"task":"t","branch":"b","base":"main"}}"#,
        ] {
            let outgoing: Outgoing = serde_json::from_str(stored).unwrap();
            assert_eq!(serde_json::to_string(&outgoing).unwrap(), stored);
        }
    }
}
