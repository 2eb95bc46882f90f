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

    /// Takes the `forge:` off the front of a name, a pattern or a key. One with none is on the default forge.
    pub fn split(qualified: &str) -> (Self, &str) {
        let (forge, rest) = qualified.split_once(':').unwrap_or(("", qualified));
        (Self::stored(forge), rest)
    }

    /// Puts `forge:` in front of what is unique only on this forge. The default forge adds nothing.
    pub fn qualify(&self, name: impl fmt::Display) -> String {
        if self.is_default() { name.to_string() } else { format!("{self}:{name}") }
    }

    /// Its table in the config: `forge`, or `forges.NAME`.
    pub fn table(&self) -> String {
        if self.is_default() { "forge".into() } else { format!("forges.{self}") }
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
