//! The terms that stand for a filter's value, so that the full-text index serves the filters too.

use sha2::{Digest, Sha256};

/// No word has this sign, so no text can pass for a tag. SQLite's `ascii` tokenizer keeps it within a term.
const SIGN: char = '§';
/// Of the digest. Nobody can find a name that has another's 96 bits.
const BYTES: usize = 12;

/// The names are stored, within the digests.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Tag {
    /// A member of the task's thread.
    Reader,
    Agent,
    Client,
    Repo,
    State,
    Outcome,
}

impl Tag {
    /// One term, whatever the value's length and characters.
    pub(super) fn of(self, value: &str) -> String {
        let ignores_case = matches!(self, Self::Agent | Self::Client);
        let value: &str = if ignores_case { &value.to_lowercase() } else { value };
        let digest = Sha256::new().chain_update(<&str>::from(self)).chain_update(" ").chain_update(value);
        format!("{SIGN}{}", hex::encode(digest.finalize().get(..BYTES).unwrap_or_default()))
    }
}
