//! An issue or a pull request.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::repo::RepoRef;

/// Whether an item is an issue or a pull request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ItemKind {
    /// An issue.
    Issue,
    /// A pull request.
    Pull,
}

impl ItemKind {
    /// The kind that a stored flag stands for.
    pub fn from_is_pull(is_pull: bool) -> Self {
        if is_pull { Self::Pull } else { Self::Issue }
    }
}

impl fmt::Display for ItemKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Issue => "issue",
            Self::Pull => "pull request",
        })
    }
}

/// An issue or a pull request. It shows as `owner/name#12`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ItemRef {
    /// The repository that it is in.
    pub repo: RepoRef,
    /// Which of the two it is.
    pub kind: ItemKind,
    /// Its number in that repository.
    pub number: u64,
}

impl ItemRef {
    /// Whether it is a pull request.
    pub fn is_pull(&self) -> bool {
        self.kind == ItemKind::Pull
    }
}

impl fmt::Display for ItemRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}#{}", self.repo, self.number)
    }
}

impl RepoRef {
    /// One of this repository's issues or pull requests.
    pub fn item(&self, kind: ItemKind, number: u64) -> ItemRef {
        ItemRef { repo: self.clone(), kind, number }
    }
}
