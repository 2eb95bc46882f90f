//! Checks and reads Gitea's webhook deliveries.
//!
//! Invariant: a body is parsed only after its signature has been checked. Gitea signs no header and no
//! time, so a delivery can be replayed: dedupe by the ids inside it.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::types::{Comment, Issue, Present, Repo};
pub use crate::error::WebhookError;
use crate::model::User;

/// The header with the signature.
pub const SIGNATURE_HEADER: &str = "x-gitea-signature";
/// The header with the kind of event. `X-Gitea-Event` is coarser.
pub const EVENT_HEADER: &str = "x-gitea-event-type";

/// Something that happened on an issue or a pull request.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Delivery {
    /// Where.
    pub repo: Repo,
    /// Who did it. For an edit that is the editor, not the author.
    pub sender: User,
    /// The issue as it was at that moment.
    pub issue: Issue,
    /// What happened.
    pub change: Change,
}

/// The events that matter to a mirror.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// The issue is new.
    Opened,
    /// The issue's body was changed.
    Edited {
        /// The body before.
        from: String,
    },
    /// Somebody was assigned. Only the timeline says who.
    Assigned,
    /// There is a new comment.
    Commented(Comment),
    /// A comment was changed.
    CommentEdited {
        /// The comment now.
        comment: Comment,
        /// Its body before.
        from: String,
    },
    /// A comment was deleted.
    CommentDeleted(Comment),
    /// A review was sent. Its id and line comments have to be fetched.
    Reviewed {
        /// The review's body.
        content: String,
    },
    /// Somebody was asked for a review.
    ReviewRequested,
    /// The issue was closed, or the pull request merged.
    Closed,
    /// Its labels were changed. Only the timeline says which.
    Labeled,
}

#[derive(Deserialize)]
struct Payload {
    action: String,
    repository: Repo,
    sender: User,
    issue: Option<Issue>,
    pull_request: Option<Issue>,
    comment: Option<Comment>,
    changes: Option<Changes>,
    review: Option<ReviewPayload>,
}

#[derive(Deserialize)]
struct Changes {
    body: Option<Before>,
}

#[derive(Deserialize)]
struct Before {
    from: String,
}

#[derive(Deserialize)]
struct ReviewPayload {
    content: String,
}

/// Checks a delivery's signature, then reads it. `None` is an event that a mirror has no use for.
pub fn read(
    secret: &[u8],
    event: &str,
    signature: &str,
    body: &[u8],
) -> Result<Option<Delivery>, WebhookError> {
    verify(secret, signature, body)?;
    serde_json::from_slice::<serde::de::IgnoredAny>(body).map_err(|_| WebhookError::NotJson)?;
    if !event.starts_with("issue") && !event.starts_with("pull_request") {
        return Ok(None);
    }
    Ok(serde_json::from_slice::<Payload>(body).map_err(WebhookError::Shape)?.into_delivery())
}

/// Checks a delivery's signature, and returns the repository if it is a push to that one's default branch.
pub fn read_default_push(secret: &[u8], signature: &str, body: &[u8]) -> Result<Option<Repo>, WebhookError> {
    #[derive(Deserialize)]
    struct Push {
        #[serde(rename = "ref")]
        name: String,
        repository: Repo,
    }
    verify(secret, signature, body)?;
    let Push { name, repository } = serde_json::from_slice(body).map_err(WebhookError::Shape)?;
    Ok((name.strip_prefix("refs/heads/") == Some(&repository.default_branch)).then_some(repository))
}

fn verify(secret: &[u8], signature: &str, body: &[u8]) -> Result<(), WebhookError> {
    // Anyone can sign with an empty secret.
    if secret.is_empty() {
        return Err(WebhookError::Signature);
    }
    let signature = hex::decode(signature.trim()).map_err(|_| WebhookError::Signature)?;
    let mut mac = Hmac::<Sha256>::new_from_slice(secret).map_err(|_| WebhookError::Signature)?;
    mac.update(body);
    mac.verify_slice(&signature).map_err(|_| WebhookError::Signature)
}

impl Payload {
    /// Goes by the signed body alone, so a changed header cannot turn one event into another.
    fn into_delivery(self) -> Option<Delivery> {
        let as_issue = |pull: Issue| Issue { pull_request: Some(Present { draft: pull.draft }), ..pull };
        let issue = self.issue.or(self.pull_request.map(as_issue))?;
        let before = self.changes.and_then(|changes| changes.body).map(|body| body.from);
        let change = match (self.action.as_str(), self.comment) {
            ("opened", None) => Change::Opened,
            ("edited", None) => Change::Edited { from: before? },
            ("assigned", None) => Change::Assigned,
            ("review_requested", None) => Change::ReviewRequested,
            ("closed", None) => Change::Closed,
            ("label_updated", None) => Change::Labeled,
            ("reviewed", _) => Change::Reviewed { content: self.review?.content },
            ("created", Some(comment)) => Change::Commented(comment),
            ("edited", Some(comment)) => Change::CommentEdited { comment, from: before? },
            ("deleted", Some(comment)) => Change::CommentDeleted(comment),
            _ => return None,
        };
        Some(Delivery { repo: self.repository, sender: self.sender, issue, change })
    }
}
