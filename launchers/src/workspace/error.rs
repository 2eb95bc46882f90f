//! What can go wrong with git.

use std::{path::Path, process::Output};

use crate::{Failure, FailureKind, sandbox::ConfinedError};

/// A failed git operation.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum GitError {
    /// The remote did not answer, or did not let us in.
    #[error("the repository cannot be reached: {0}")]
    Unreachable(String),
    /// The remote's branch has commits that ours lacks.
    #[error("the remote branch has moved")]
    Moved,
    /// The remote turned a push down.
    #[error("the push was refused: {0}")]
    Refused(String),
    /// There is no such branch, tag or commit.
    #[error("the repository has no branch, tag or commit `{0}`")]
    UnknownRef(String),
    /// There is nothing to start from.
    #[error("the repository has no commit on its default branch")]
    Empty,
    /// Git's output was larger than the limit.
    #[error("the change is larger than {0} bytes")]
    TooLarge(usize),
    /// The repository is of a kind that cannot be used.
    #[error("{0}")]
    Unsupported(String),
    /// The agent left a merge or a rebase half done, so nothing of its turn is committed.
    #[error("{0}")]
    Unfinished(String),
    /// The sandbox could not start.
    #[error("{}", .0.reason)]
    Sandbox(Failure),
    /// Anything else.
    #[error("git failed: {0}")]
    Failed(String),
}

impl GitError {
    pub(super) fn of(output: &Output, repo: &Path) -> Self {
        Self::Failed(stderr_summary(output, repo))
    }
}

/// The end of what git said, without the folder that holds our repositories.
pub(super) fn stderr_summary(output: &Output, repo: &Path) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.replace(
        &*repo.ancestors().nth(2).filter(|it| it.parent().is_some()).unwrap_or(repo).to_string_lossy(),
        "…",
    );
    let lines: Vec<_> =
        said.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("hint:")).collect();
    lines.split_at(lines.len().saturating_sub(4)).1.join(" ").chars().take(600).collect()
}

impl From<std::io::Error> for GitError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<ConfinedError> for GitError {
    fn from(error: ConfinedError) -> Self {
        match error {
            ConfinedError::Sandbox(failure) => Self::Sandbox(failure),
            ConfinedError::TooMuchOutput(limit) => Self::TooLarge(limit),
            other @ (ConfinedError::Missing(_) | ConfinedError::TimedOut(_) | ConfinedError::Io(_)) => {
                Self::Failed(other.to_string())
            }
        }
    }
}

impl From<GitError> for Failure {
    fn from(error: GitError) -> Self {
        let remedy = match &error {
            GitError::Sandbox(failure) => return failure.clone(),
            GitError::Unreachable(_) | GitError::Refused(_) => {
                "Check its address, and that the gateway's account may read and write it."
            }
            GitError::Unfinished(what) => {
                let remedy =
                    "The files are kept: ask the agent to finish the merge or rebase, or to abort it.";
                return Self::new(
                    FailureKind::Error,
                    format!("Nothing is committed or pushed: {what}."),
                    remedy,
                );
            }
            GitError::Unsupported(_) => "Use a repository with SHA-1 names, which is git's default.",
            GitError::Moved => "Try again.",
            GitError::UnknownRef(_) => "Start a new thread with a `ref` that exists.",
            GitError::Empty => "Push a first commit, then try again.",
            GitError::TooLarge(_) => "The files are kept: ask the agent to remove or ignore what is large.",
            GitError::Failed(_) => {
                "Any files are kept. Check that git 2.38 or later is installed, and the disk."
            }
        };
        Self::new(FailureKind::Error, format!("The workspace failed: {error}."), remedy)
    }
}
