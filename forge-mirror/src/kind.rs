//! The kinds of forge, and what is true of each before any call is made.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Which product a forge is. It shows as its maker writes it, and serializes in lower case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ForgeKind {
    /// Gitea.
    #[default]
    Gitea,
    /// Forgejo, which has Gitea's API.
    Forgejo,
    /// github.com or GitHub Enterprise Server.
    GitHub,
    /// gitlab.com or a self-managed GitLab.
    GitLab,
}

impl ForgeKind {
    /// Whether issues and pull requests are numbered in one series.
    pub fn shares_numbers(self) -> bool {
        self != Self::GitLab
    }

    /// What stands before a pull request's number in a link to it.
    pub fn pull_sign(self) -> char {
        if self.shares_numbers() { '#' } else { '!' }
    }

    /// Whether a comment can carry files.
    pub fn has_attachments(self) -> bool {
        self != Self::GitHub
    }

    /// The most characters in a comment or a description.
    pub fn max_body(self) -> usize {
        match self {
            Self::Gitea | Self::Forgejo => 300_000,
            Self::GitHub => 65_536,
            Self::GitLab => 1_000_000,
        }
    }

    /// The ref in the target repository that holds a pull request's head.
    pub fn pull_ref(self, number: u64) -> String {
        match self {
            Self::Gitea | Self::Forgejo | Self::GitHub => format!("refs/pull/{number}/head"),
            Self::GitLab => format!("refs/merge-requests/{number}/head"),
        }
    }
}

impl fmt::Display for ForgeKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Gitea => "Gitea",
            Self::Forgejo => "Forgejo",
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
        })
    }
}
