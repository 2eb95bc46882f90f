//! A repository on a forge: its name, and the id that outlasts the name.
//!
//! Invariant: a parsed path is safe in a URL and below a folder. No part of it is empty or only dots.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{error::RefError, forge::ForgeName};

const MAX_PART_BYTES: usize = 100;
/// GitLab's limit: a group, 20 subgroups and a project.
const MAX_PARTS: usize = 22;

/// The forge's own id of a repository. One that is deleted and made again has the same name and another id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RepoId(pub u64);

impl RepoId {
    /// Stands for a repository whose id was never learned. No forge gives it out.
    pub const UNKNOWN: Self = Self(0);
}

impl fmt::Display for RepoId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// A repository's name on a forge, in lower case.
///
/// It shows and serializes as `owner/name` on the default forge, and as `forge:owner/name` on another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepoRef {
    forge: ForgeName,
    path: String,
}

impl RepoRef {
    /// Reads a path as people type it: in any case, and perhaps with `.git` or `/` at its end.
    pub fn new(forge: ForgeName, typed: &str) -> Result<Self, RefError> {
        let path = typed.trim().trim_end_matches('/').to_lowercase();
        let path = path.strip_suffix(".git").unwrap_or(&path);
        let is_plain = |part: &str| {
            part.len() <= MAX_PART_BYTES
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && part.contains(|c| c != '.')
        };
        let is_path = (2..=MAX_PARTS).contains(&path.split('/').count()) && path.split('/').all(is_plain);
        is_path.then(|| Self { forge, path: path.into() }).ok_or(RefError::Repo)
    }

    /// A path that the ledger or the default forge gave. It is not checked.
    pub fn stored(path: &str) -> Self {
        Self::stored_on(ForgeName::default(), path)
    }

    /// Like [`RepoRef::stored`], on any forge.
    pub fn stored_on(forge: ForgeName, path: &str) -> Self {
        Self { forge, path: path.to_lowercase() }
    }

    /// Reads what `Display` wrote.
    pub(crate) fn from_shown(shown: &str) -> Self {
        let (forge, path) = ForgeName::split(shown);
        Self::stored_on(forge, path)
    }

    /// The forge that it is on.
    pub fn forge(&self) -> &ForgeName {
        &self.forge
    }

    /// `owner/name`, without the forge.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The path without its last part.
    pub fn owner(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(owner, _)| owner)
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit_once('/').map_or(&self.path, |(_, name)| name)
    }

    /// Whether its owner is a group within a group, which only some forges have.
    pub fn is_nested(&self) -> bool {
        self.owner().contains('/')
    }
}

/// [`RepoRef::new`] on the forge that is named before a `:`, or else on the default one.
impl FromStr for RepoRef {
    type Err = RefError;

    fn from_str(typed: &str) -> Result<Self, RefError> {
        match typed.trim().split_once(':') {
            Some((forge, path)) => Self::new(forge.parse().or(Err(RefError::Repo))?, path),
            None => Self::new(ForgeName::default(), typed),
        }
    }
}

impl fmt::Display for RepoRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.forge.qualify(&self.path))
    }
}

impl Serialize for RepoRef {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// For stored values: the path is not checked. Parse what a caller sent.
impl<'de> Deserialize<'de> for RepoRef {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|shown| Self::from_shown(&shown))
    }
}
