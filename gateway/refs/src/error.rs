//! Why a text is not a name.

/// The text is not a name of the expected kind. The message does not quote it, because it may be long or secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RefError {
    /// It is not a forge's name.
    #[error("not a forge's name; use up to 40 letters, digits, `-` and `_`")]
    Forge,
    /// It is not a repository's name.
    #[error("not a repository; write it as owner/name")]
    Repo,
    /// It is not a commit id.
    #[error("not a commit id; write all 40 or 64 hexadecimal digits")]
    Commit,
}
