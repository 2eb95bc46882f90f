//! The parts of Gitea's objects that we read. Field names are Gitea's own.
#![allow(missing_docs)]

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::{Attachment, MergeStyle, Permissions, User};

/// Gitea writes `null` for an empty list and for a deleted user.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// An account as an administrator sees it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Account {
    pub email: String,
    pub is_admin: bool,
}

/// A repository.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Repo {
    /// Stays the same when the repository is renamed.
    pub id: u64,
    pub full_name: String,
    pub private: bool,
    pub archived: bool,
    pub has_issues: bool,
    pub(crate) has_pull_requests: bool,
    pub default_branch: String,
    /// Those of the account that asked.
    #[serde(deserialize_with = "or_default")]
    pub permissions: Permissions,
    pub(crate) allow_squash_merge: bool,
    pub(crate) allow_merge_commits: bool,
    pub(crate) allow_rebase: bool,
    pub(crate) allow_rebase_explicit: bool,
    pub(crate) allow_fast_forward_only_merge: bool,
    pub(crate) default_merge_style: String,
    pub(crate) created_at: Option<DateTime<Utc>>,
}

impl Repo {
    /// The styles that it allows: a squash first, then its own default, then the others.
    pub fn merge_styles(&self) -> Vec<MergeStyle> {
        let all = [
            (MergeStyle::Squash, self.allow_squash_merge),
            (MergeStyle::Merge, self.allow_merge_commits),
            (MergeStyle::Rebase, self.allow_rebase),
            (MergeStyle::RebaseMerge, self.allow_rebase_explicit),
            (MergeStyle::FastForwardOnly, self.allow_fast_forward_only_merge),
        ];
        let mut allowed =
            Vec::from_iter(all.into_iter().filter(|(_, is_allowed)| *is_allowed).map(|(style, _)| style));
        allowed.sort_by_key(|style| (*style != MergeStyle::Squash, style.name() != self.default_merge_style));
        allowed
    }
}

/// An issue, or a pull request seen as one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Issue {
    pub number: u64,
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub state: String,
    pub html_url: String,
    #[serde(default, deserialize_with = "or_default")]
    pub assignees: Vec<User>,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Vec<Label>,
    pub created_at: DateTime<Utc>,
    /// Moves with every comment and label too, not only with an edit.
    pub updated_at: DateTime<Utc>,
    /// Those of its own text.
    #[serde(default, deserialize_with = "or_default")]
    pub assets: Vec<Attachment>,
    #[serde(default, rename = "ref", deserialize_with = "or_default")]
    pub(crate) git_ref: String,
    #[serde(default)]
    pub(crate) pull_request: Option<Present>,
    /// Where a webhook sends a pull request in place of an issue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) draft: bool,
    #[serde(default)]
    pub(crate) repository: Option<RepoSummary>,
}

/// The repository as an issue names it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RepoSummary {
    pub(crate) id: u64,
}

/// What only a pull request has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Present {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) draft: bool,
}

/// An issue or a pull request that refers to another.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Referrer {
    pub(crate) pull_request: Option<MergeTime>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct MergeTime {
    pub(crate) merged_at: Option<DateTime<Utc>>,
}

impl Issue {
    /// Whether this is a pull request.
    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some()
    }
}

/// A comment on an issue or a pull request.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comment {
    pub id: u64,
    /// Who first wrote it. Any writer may have changed it since.
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub body: String,
    pub html_url: String,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    #[serde(default, deserialize_with = "or_default")]
    pub assets: Vec<Attachment>,
}

impl Comment {
    /// The number of its issue or pull request, which Gitea gives only inside addresses.
    pub fn issue_number(&self) -> Option<u64> {
        self.html_url.rsplit_once('#')?.0.rsplit('/').next()?.parse().ok()
    }
}

/// A label of a repository.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Label {
    pub id: u64,
    pub name: String,
}

/// One entry of an issue's timeline. Entries and comments share one series of ids.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct TimelineEvent {
    pub id: u64,
    /// `comment`, `assignees`, `label`, `review` and others.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub assignee: Option<User>,
    #[serde(default)]
    pub removed_assignee: bool,
    /// The review that a `review` entry sent.
    #[serde(default)]
    pub review_id: u64,
    /// `closes`, if a reference has a closing word.
    #[serde(default)]
    pub(crate) ref_action: String,
    pub(crate) ref_issue: Option<Referrer>,
    /// What a `label` entry put on, if its body is `1`, or else took off.
    pub(crate) label: Option<Label>,
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) body: String,
    pub created_at: DateTime<Utc>,
}

/// A pull request.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Pull {
    pub number: u64,
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub state: String,
    pub html_url: String,
    pub mergeable: bool,
    pub merged: bool,
    pub changed_files: Option<u64>,
    pub base: Branch,
    pub head: Branch,
    #[serde(default)]
    pub(crate) draft: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) merge_base: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) created_at: DateTime<Utc>,
}

impl Pull {
    /// Whether its branch lives in another repository, where we must not push.
    pub fn is_from_fork(&self) -> bool {
        self.head.repo_id != self.base.repo_id
    }
}

/// One end of a pull request.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    /// The branch's name, also after it was deleted. `name` is then `refs/pull/N/head`.
    #[serde(default)]
    pub label: String,
    pub sha: String,
    pub repo_id: i64,
    /// `None` if it was a fork and is deleted.
    pub repo: Option<Repo>,
}

/// A review of a pull request.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Review {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    /// `APPROVED`, `REQUEST_CHANGES` or `COMMENT`; `PENDING` and `REQUEST_REVIEW` are not reviews yet.
    pub state: String,
    /// As it was sent: an edit changes only the timeline's copy.
    pub body: String,
    pub comments_count: u64,
    /// When its draft was begun, despite the name. The timeline says when it was sent.
    pub submitted_at: DateTime<Utc>,
}

impl Review {
    /// Whether its author has sent it.
    pub(crate) fn is_submitted(&self) -> bool {
        matches!(self.state.as_str(), "APPROVED" | "REQUEST_CHANGES" | "COMMENT")
    }
}

/// A comment on one line of a pull request's diff.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct ReviewComment {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub body: String,
    pub path: String,
    /// The line in the new file, or 0.
    pub position: u64,
    /// The line in the old file, or 0.
    pub original_position: u64,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

impl ReviewComment {
    /// The file and line, such as `src/lib.rs:12`.
    pub fn place(&self) -> String {
        match self.position {
            0 => format!("{}:{} (before the change)", self.path, self.original_position),
            line => format!("{}:{line}", self.path),
        }
    }
}

/// A repository's webhook.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Hook {
    pub id: u64,
    pub active: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub events: Vec<String>,
    /// Has `url` and `content_type`.
    #[serde(default, deserialize_with = "or_default")]
    pub config: std::collections::BTreeMap<String, String>,
}

impl Hook {
    /// The events that a mirror needs and this hook does not send.
    pub fn missing_events(&self) -> Vec<&'static str> {
        let needed = [
            "issues",
            "issue_assign",
            "issue_comment",
            "pull_request",
            "pull_request_assign",
            "pull_request_comment",
            "pull_request_review",
        ];
        self.lacks(&needed)
    }

    /// The further events that triggers need and this hook does not send.
    pub fn missing_trigger_events(&self) -> Vec<&'static str> {
        self.lacks(&[
            "issue_label",
            "pull_request_label",
            "pull_request_sync",
            "push",
            "status",
            "workflow_job",
        ])
    }

    fn lacks(&self, needed: &[&'static str]) -> Vec<&'static str> {
        needed.iter().copied().filter(|needed| !self.events.iter().any(|sent| sent == needed)).collect()
    }
}
