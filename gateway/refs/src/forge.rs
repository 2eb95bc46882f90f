//! The name that tells one configured forge from another.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::RefError;

/// A configured forge, in lower case. The default is the forge of `[forge]`, whose name is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ForgeName(String);

impl ForgeName {
    /// A name from the ledger.
    pub fn stored(name: &str) -> Self {
        Self(name.to_lowercase())
    }

    /// The name as it is stored.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is the forge of `[forge]`.
    pub fn is_default(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for ForgeName {
    type Err = RefError;

    fn from_str(typed: &str) -> Result<Self, RefError> {
        let is_plain = typed.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (is_plain && (1..=40).contains(&typed.len())).then(|| Self::stored(typed)).ok_or(RefError::Forge)
    }
}

impl fmt::Display for ForgeName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}
