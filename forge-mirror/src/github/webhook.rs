//! Checks and reads GitHub's webhook deliveries.
//!
//! Invariant: a body is parsed only after its signature has been checked. GitHub signs no header and no time, so
//! what happened is read from the body alone, and a replay is told by the ids inside it.

use hmac::{Hmac, KeyInit, Mac};
use hopgate_refs::{CommitId, ForgeName};
use reqwest::header::HeaderMap;
use serde::{Deserialize, de::IgnoredAny};
use sha2::Sha256;

use super::{
    checks,
    hooks::{MIRROR_EVENTS, TRIGGER_EVENTS},
    types::{Comment, Issue, Present, Repo},
};
use crate::{
    error::WebhookError,
    http::header_text,
    model::{CheckState, ForgeEvent, ItemChange, ItemEvent, User},
};

#[derive(Deserialize)]
struct Payload {
    #[serde(default)]
    action: String,
    repository: Repo,
    sender: Option<User>,
    issue: Option<Issue>,
    pull_request: Option<Issue>,
    comment: Option<Comment>,
    review: Option<Present>,
    changes: Option<Changes>,
    #[serde(rename = "ref")]
    pushed: Option<String>,
    sha: Option<CommitId>,
    state: Option<String>,
    check_run: Option<CheckRun>,
}

#[derive(Deserialize)]
struct Changes {
    body: Option<Before>,
    /// Where a transferred issue was.
    old_issue: Option<Present>,
}

#[derive(Deserialize)]
struct Before {
    from: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    head_sha: CommitId,
    conclusion: Option<String>,
}

pub(super) fn read(
    forge: &ForgeName,
    secret: &[u8],
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Option<ForgeEvent>, WebhookError> {
    verify(secret, header_text(headers, "x-hub-signature-256"), body).ok_or(WebhookError::Signature)?;
    serde_json::from_slice::<IgnoredAny>(body).map_err(|_| WebhookError::NotJson)?;
    let event = header_text(headers, "x-github-event");
    if !MIRROR_EVENTS.contains(&event) && !TRIGGER_EVENTS.contains(&event) {
        return Ok(None);
    }
    Ok(serde_json::from_slice::<Payload>(body).map_err(WebhookError::Shape)?.into_event(forge))
}

fn verify(secret: &[u8], signature: &str, body: &[u8]) -> Option<()> {
    // Anyone can sign with an empty secret.
    let mut mac = Hmac::<Sha256>::new_from_slice(secret).ok().filter(|_| !secret.is_empty())?;
    mac.update(body);
    mac.verify_slice(&hex::decode(signature.trim().strip_prefix("sha256=")?).ok()?).ok()
}

impl Payload {
    fn into_event(self, forge: &ForgeName) -> Option<ForgeEvent> {
        let repo = self.repository.into_model(forge);
        let as_issue = |mut pull: Issue| {
            pull.pull_request = Some(Present {});
            pull
        };
        let Some(issue) = self.issue.or(self.pull_request.map(as_issue)) else {
            let run = self.check_run.filter(|_| self.action == "completed");
            if let Some((commit, word)) =
                self.sha.zip(self.state).or(run.and_then(|run| Some((run.head_sha, run.conclusion?))))
            {
                let state = checks::state_of(&word);
                let has_failed = state == CheckState::Failed;
                return (state != CheckState::Pending).then_some(ForgeEvent::CheckEnded {
                    repo,
                    commit,
                    has_failed,
                });
            }
            let is_default = self.pushed?.strip_prefix("refs/heads/")? == repo.default_branch;
            return Some(if is_default {
                ForgeEvent::DefaultBranchPushed(repo)
            } else {
                ForgeEvent::BranchPushed(repo)
            });
        };
        let issue = issue.into_model(&repo.name, Some(repo.id));
        // It comes as `opened`, but its text is old, and need not be the sender's.
        if self.changes.as_ref().is_some_and(|changes| changes.old_issue.is_some()) {
            return None;
        }
        let before = self.changes.and_then(|changes| changes.body).map(|body| body.from.unwrap_or_default());
        let change = match (&*self.action, self.comment, before) {
            ("submitted", ..) if self.review.is_some() => ItemChange::Reviewed,
            _ if self.review.is_some() => return None,
            // A line comment is read with its review, so that all which one review asks of an agent is one task.
            ("created", Some(line), _) if line.pull_request_review_id.is_some() => {
                line.in_reply_to_id.map(|_| ItemChange::Reviewed)?
            }
            ("created", Some(comment), _) => ItemChange::Commented(comment.to_model()),
            ("edited", Some(comment), Some(from)) => {
                ItemChange::CommentEdited { comment: comment.to_model(), from }
            }
            ("deleted", Some(comment), _) => ItemChange::CommentDeleted(comment.to_model()),
            ("opened", None, _) => ItemChange::Opened,
            ("edited", None, Some(from)) => ItemChange::Edited { from },
            ("assigned", None, _) => ItemChange::Assigned,
            ("review_requested", None, _) => ItemChange::ReviewRequested,
            ("closed", None, _) => ItemChange::Closed,
            ("labeled", None, _) => ItemChange::Labeled,
            ("edited" | "synchronize" | "reopened" | "ready_for_review", None, _) if issue.is_pull() => {
                return Some(ForgeEvent::PullChanged(issue.item));
            }
            _ => return None,
        };
        Some(ForgeEvent::Item(Box::new(ItemEvent {
            repo,
            sender: self.sender.unwrap_or_default(),
            issue,
            change,
        })))
    }
}
