//! What can go wrong with a call to the forge or a webhook from it, and whether waiting helps.

use crate::kind::ForgeKind;
use hopgate_refs::ForgeName;
use std::time::Duration;

/// A failed call. No message holds a token or the forge's address.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ForgeError {
    /// No answer came. A write may have landed all the same.
    #[error("the forge {}", if .0.is_timeout() { "did not answer in time" } else { "cannot be reached" })]
    Unreachable(#[source] reqwest::Error),
    /// A rate limit, or a fault in the forge or a proxy. A write may have landed all the same.
    #[error("the forge answered {status}")]
    Busy {
        /// The HTTP status.
        status: u16,
        /// How long it asked us to wait.
        retry_after: Option<Duration>,
    },
    /// The answer is not what Gitea sends.
    #[error("the forge's answer cannot be read: {0}")]
    Malformed(String),
    /// The token is wrong or was revoked.
    #[error("the forge refused the token")]
    Unauthorized,
    /// The account or its token lacks a right.
    #[error("the forge denied access: {0}")]
    Forbidden(String),
    /// It does not exist, or the account may not see it.
    #[error("the forge has no such repository, issue or comment, or hides it from this account")]
    NotFound,
    /// The repository is read-only.
    #[error("the repository is archived")]
    Archived,
    /// The forge understood and said no.
    #[error("the forge refused ({status}): {message}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The forge's own words.
        message: String,
    },
    /// A redirect that is not a renamed repository.
    #[error("the forge redirects to another address")]
    Redirected,
    /// The answer is larger than we read.
    #[error("the forge's answer is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    /// The call was not made, because an argument cannot be sent.
    #[error("{0}")]
    Invalid(String),
}

impl ForgeError {
    /// Whether the same call may work later with nobody doing anything.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Busy { .. } | Self::Malformed(_))
    }

    /// Whether a write that failed like this may have been done all the same.
    pub fn may_have_landed(&self) -> bool {
        match self {
            Self::Unreachable(error) => !error.is_connect(),
            Self::Busy { status, .. } => *status != 429,
            Self::Malformed(_) | Self::TooLarge(_) => true,
            Self::Unauthorized
            | Self::Forbidden(_)
            | Self::NotFound
            | Self::Archived
            | Self::Refused { .. }
            | Self::Redirected
            | Self::Invalid(_) => false,
        }
    }

    /// How long the forge asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Busy { retry_after, .. } = self { *retry_after } else { None }
    }

    /// The next step on this forge, shown under the message wherever a person reads it.
    pub fn remedy_on(&self, kind: ForgeKind, forge: &ForgeName) -> String {
        let table = forge.table();
        match (self, kind) {
            (Self::Unreachable(_) | Self::Busy { .. }, _) => {
                format!("Check that {kind} runs and that `{table}.url` is right.")
            }
            (Self::Malformed(_) | Self::Redirected, ForgeKind::Gitea | ForgeKind::Forgejo) => {
                format!("Set `{table}.url` to {kind}'s own address, its `ROOT_URL`.")
            }
            (Self::Malformed(_) | Self::Redirected, _) => {
                format!("Set `{table}.url` to {kind}'s start page, and `{table}.api_url` if its API is elsewhere.")
            }
            (Self::Unauthorized, ForgeKind::GitHub) => {
                "Make a new token for the account, or a new key for the App, and put it in the config.".into()
            }
            (Self::Forbidden(_), ForgeKind::GitHub) => {
                "Give the App or the token write access to contents, issues, pull requests and commit statuses, and \
                 read access to actions and checks."
                    .into()
            }
            (Self::Forbidden(_), ForgeKind::GitLab) => {
                "Give the account the role Developer or higher, and its token the scope api.".into()
            }
            (Self::NotFound, ForgeKind::GitHub) => {
                "Check the name, and that the App is installed on the repository or the account may see it.".into()
            }
            (Self::NotFound, ForgeKind::GitLab) => {
                "Check the name, and that the account is a member of the project.".into()
            }
            _ => self.remedy().into(),
        }
    }

    /// [`ForgeError::remedy_on`] a Gitea that is the default forge.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Unreachable(_) | Self::Busy { .. } => {
                "Check that Gitea runs and that `forge.url` is right."
            }
            Self::Malformed(_) | Self::Redirected => {
                "Set `forge.url` to Gitea's own address, its `ROOT_URL`."
            }
            Self::Unauthorized => "Make a new token for the account and put it in the config.",
            Self::Forbidden(_) => {
                "Give the account write access, and its token the scopes write:issue, write:repository, \
                 read:user and read:organization."
            }
            Self::NotFound => "Check the name, and that the account is a collaborator on the repository.",
            Self::Archived => "Unarchive the repository in its settings.",
            Self::Refused { .. } | Self::Invalid(_) => "Correct what the message names, then try again.",
            Self::TooLarge(_) => "Split the thread or the change into smaller ones.",
        }
    }
}

/// Why a delivery is refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WebhookError {
    /// The signature is missing or wrong.
    #[error("the signature is wrong: give the webhook the same secret as `forge.webhook_secret`")]
    Signature,
    /// It is signed, but is not JSON.
    #[error("the body is not JSON: set the webhook's content type to application/json")]
    NotJson,
    /// It is signed JSON, but not in the shape that its event has.
    #[error("the event has an unknown shape: {0}")]
    Shape(#[source] serde_json::Error),
}
