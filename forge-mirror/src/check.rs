//! The single checks on a commit.

use hopgate_refs::{Checks, CommitId};
use serde::{Deserialize, Serialize};

/// One check on one commit, as it last reported.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// Its name, as the forge shows it.
    pub name: String,
    /// Its name without what started it, which is the same on a pull request and on its base.
    pub job: String,
    /// How it stands.
    pub state: CheckState,
    /// Its own few words.
    pub description: String,
    /// Its page, if it has one.
    pub url: String,
    /// If the forge's own CI ran it, what names that run of it in the repository.
    pub run: Option<String>,
}

/// How one check stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckState {
    /// It waits or runs.
    Pending,
    /// It passed, or was not needed.
    Passed,
    /// It failed.
    Failed,
    /// It was stopped before it had a result.
    Canceled,
}

/// A failed job of the forge's own CI, as a webhook names it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedJob {
    /// The id by which its log is asked for.
    pub id: u64,
    /// The commit that it ran on.
    pub commit: CommitId,
    /// Its [`Check::run`].
    pub run: String,
}

/// How a commit stands. A canceled check that nothing has superseded counts as failed.
pub(crate) fn summarize(checks: &[Check]) -> Checks {
    let named = |states: &[CheckState]| {
        Vec::from_iter(
            checks.iter().filter(|check| states.contains(&check.state)).map(|check| check.name.clone()),
        )
    };
    match (named(&[CheckState::Failed, CheckState::Canceled]), named(&[CheckState::Pending])) {
        _ if checks.is_empty() => Checks::Absent,
        (failing, _) if !failing.is_empty() => Checks::Failing(failing),
        (_, pending) if !pending.is_empty() => Checks::Pending(pending),
        _ => Checks::Passing,
    }
}
