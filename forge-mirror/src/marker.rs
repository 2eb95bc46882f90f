//! The hidden line that starts everything the gateway writes, so that a write can be found again.
//!
//! Invariant: a marker counts only at offset 0. Quote Reply copies markers, but always behind `> `.
//! Anyone can type one, so the caller must also check that the author is one of its own accounts.

use std::fmt;

const OPEN: &str = "<!-- hopgate:";
const CLOSE: &str = " -->";

/// Names one write, such as a task's status comment.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Marker(String);

impl Marker {
    /// The marker for the `kind` of write that belongs to `id`.
    pub fn new(kind: &str, id: &str) -> Self {
        let safe = |c: char| if c.is_ascii_alphanumeric() || "-_.:/".contains(c) { c } else { '_' };
        Self(format!("{kind}:{id}").chars().map(safe).collect())
    }

    /// The marker that `body` starts with.
    pub fn of(body: &str) -> Option<Self> {
        let (key, _) = body.lines().next()?.strip_prefix(OPEN)?.split_once(CLOSE)?;
        Some(Self(key.to_owned()))
    }

    /// `kind:id`.
    pub fn key(&self) -> &str {
        &self.0
    }

    /// The id, if this marks a write of that `kind`.
    pub fn id_of(&self, kind: &str) -> Option<&str> {
        self.0.strip_prefix(kind)?.strip_prefix(':')
    }

    /// `body` without the marker that it may start with.
    pub fn strip(body: &str) -> &str {
        Self::of(body).and_then(|_| body.split_once(CLOSE)).map_or(body, |(_, rest)| rest.trim_start())
    }

    /// `body` with this marker in front. The rest of a marker's line would not render as Markdown.
    pub fn stamp(&self, body: &str) -> String {
        format!("{self}\n{body}")
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{OPEN}{}{CLOSE}", self.0)
    }
}
