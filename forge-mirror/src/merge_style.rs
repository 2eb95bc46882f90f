//! The ways to merge a pull request.

use serde::{Deserialize, Serialize};

/// How a pull request's commits get onto its base. The names on the wire are Gitea's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum MergeStyle {
    /// As one new commit.
    #[default]
    Squash,
    /// With a merge commit.
    Merge,
    /// Each replayed on the base.
    Rebase,
    /// Each replayed on the base, then a merge commit.
    RebaseMerge,
    /// As they are, if the base has not moved.
    FastForwardOnly,
}

impl MergeStyle {
    /// Its name in the config and in Gitea's API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Squash => "squash",
            Self::Merge => "merge",
            Self::Rebase => "rebase",
            Self::RebaseMerge => "rebase-merge",
            Self::FastForwardOnly => "fast-forward-only",
        }
    }
}
