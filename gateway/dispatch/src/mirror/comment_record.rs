//! What the audit says of one comment. It is written when a comment is posted, read or changed, and read by `verify`.

use serde::{Deserialize, Serialize};

/// The detail of an audit entry about one comment.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CommentRecord {
    pub(super) did: CommentAction,
    pub(super) comment: u64,
    pub(super) issue: Option<u64>,
    /// Set if the gateway wrote it.
    pub(super) marker: Option<String>,
    /// Of its body. An edit or a deletion by somebody else has none.
    pub(super) digest: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CommentAction {
    Wrote,
    Read,
    Edited,
    Deleted,
}
