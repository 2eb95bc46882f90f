//! Where a thread's code is: on a forge, or in a folder of the gateway's machine.

use std::{fmt, path::PathBuf, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{error::RefError, repo::RepoRef};

const MAX_PATH_BYTES: usize = 4096;

/// A repository that agents work on. It shows and serializes as its name or its path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Repository {
    /// On a forge.
    Forge(RepoRef),
    /// In the folder with this absolute path.
    Local(PathBuf),
}

impl Repository {
    /// Reads what `Display` wrote. It is not checked.
    pub fn stored(shown: &str) -> Self {
        if shown.starts_with('/') {
            Self::Local(shown.into())
        } else {
            Self::Forge(RepoRef::from_shown(shown))
        }
    }

    /// Its name, unless it is a folder.
    pub fn on_forge(&self) -> Option<&RepoRef> {
        match self {
            Self::Forge(repo) => Some(repo),
            Self::Local(_) => None,
        }
    }

    /// Whether it is a folder.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }
}

impl From<RepoRef> for Repository {
    fn from(repo: RepoRef) -> Self {
        Self::Forge(repo)
    }
}

/// An absolute path is a folder. Anything else is read as a [`RepoRef`].
impl FromStr for Repository {
    type Err = RefError;

    fn from_str(typed: &str) -> Result<Self, RefError> {
        let path = typed.trim().trim_end_matches('/');
        if path.starts_with('/') && path.len() <= MAX_PATH_BYTES && !path.contains(char::is_control) {
            return Ok(Self::Local(path.into()));
        }
        typed.parse().map(Self::Forge)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forge(repo) => repo.fmt(out),
            Self::Local(path) => path.display().fmt(out),
        }
    }
}

impl Serialize for Repository {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// For stored values: the name is not checked. Parse what a caller sent.
impl<'de> Deserialize<'de> for Repository {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|shown| Self::stored(&shown))
    }
}
