//! The id of a git commit.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::RefError;

const SHORT_DIGITS: usize = 12;

/// A commit's whole id, SHA-1 or SHA-256. It serializes as its text, which is not checked when it is read back.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitId(String);

impl CommitId {
    /// An id that git, the forge or the ledger gave. It is not checked.
    pub fn stored(id: &str) -> Self {
        Self(id.into())
    }

    /// All its digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its first digits, for people to read.
    pub fn short(&self) -> &str {
        self.0.get(..SHORT_DIGITS).unwrap_or(&self.0)
    }
}

impl FromStr for CommitId {
    type Err = RefError;

    fn from_str(typed: &str) -> Result<Self, RefError> {
        let is_id = matches!(typed.len(), 40 | 64) && typed.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Self(typed.to_ascii_lowercase())).ok_or(RefError::Commit)
    }
}

impl AsRef<str> for CommitId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}
