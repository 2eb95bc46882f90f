//! The ways to merge a pull request, and which of them a repository allows.

use serde::{Deserialize, Serialize};

use crate::Repo;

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

impl Repo {
    /// The styles that it allows: a squash first, then its own default, then the others.
    pub fn merge_styles(&self) -> Vec<MergeStyle> {
        let all = [
            (MergeStyle::Squash, self.allow_squash_merge),
            (MergeStyle::Merge, self.allow_merge_commits),
            (MergeStyle::Rebase, self.allow_rebase),
            (MergeStyle::RebaseMerge, self.allow_rebase_explicit),
            (MergeStyle::FastForwardOnly, self.allow_fast_forward_only_merge),
        ];
        let mut allowed =
            Vec::from_iter(all.into_iter().filter(|(_, is_allowed)| *is_allowed).map(|(style, _)| style));
        allowed.sort_by_key(|style| (*style != MergeStyle::Squash, style.name() != self.default_merge_style));
        allowed
    }
}
