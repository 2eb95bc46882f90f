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

    /// Whether it is a merge request of GitLab, whose number an issue may have too. `url` is its page.
    pub fn is_numbered_apart(&self, url: &str) -> bool {
        self.is_pull()
            && url.rsplit_once('/').is_some_and(|(folder, _)| folder.ends_with("/-/merge_requests"))
    }

    /// How a text in its repository links to it: `#12`, or `!12` if it is numbered apart. `url` is its page.
    pub fn link(&self, url: &str) -> String {
        format!("{}{}", if self.is_numbered_apart(url) { '!' } else { '#' }, self.number)
    }

    /// [`ItemRef::link`] after its repository, which no other item has.
    pub fn reference(&self, url: &str) -> String {
        format!("{}{}", self.repo, self.link(url))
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
