//! The parts of GitHub's objects that we read, and their forms in [`crate::model`]. Field names are GitHub's own.

use chrono::{DateTime, Utc};
use hopgate_refs::{CommitId, ForgeName, ItemKind, RepoId, RepoRef};
use serde::{Deserialize, Serialize};

use crate::model::{self, HeadRepo, IssueState, Line, MergeStyle, Permissions, PullState, User};

/// Added to a line comment's id. GitHub numbers those apart from other comments, and the model has one series.
const LINE_SERIES: u64 = 1 << 52;

/// GitHub's id of the line comment that has this id in the model.
pub(super) fn line_id(id: u64) -> Option<u64> {
    id.checked_sub(LINE_SERIES)
}

/// An object of which only its presence matters.
#[derive(Serialize, Deserialize)]
pub(super) struct Present {}

#[derive(Serialize, Deserialize)]
pub(super) struct Repo {
    pub(super) id: u64,
    full_name: String,
    private: bool,
    #[serde(default)]
    archived: bool,
    has_issues: Option<bool>,
    has_pull_requests: Option<bool>,
    default_branch: Option<String>,
    permissions: Option<Permissions>,
    /// These are told only to an account that may write.
    allow_squash_merge: Option<bool>,
    allow_merge_commit: Option<bool>,
    allow_rebase_merge: Option<bool>,
    created_at: Option<Time>,
}

/// The webhook of a push has seconds where all else has a date.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Time {
    Date(DateTime<Utc>),
    Seconds(i64),
}

impl Repo {
    pub(super) fn into_model(self, forge: &ForgeName) -> model::Repo {
        let styles = [
            (MergeStyle::Squash, self.allow_squash_merge),
            (MergeStyle::Merge, self.allow_merge_commit),
            (MergeStyle::Rebase, self.allow_rebase_merge),
        ];
        model::Repo {
            id: RepoId(self.id),
            name: RepoRef::stored_on(forge.clone(), &self.full_name),
            private: self.private,
            archived: self.archived,
            has_issues: self.has_issues != Some(false),
            has_pulls: self.has_pull_requests != Some(false),
            default_branch: self.default_branch.unwrap_or_default(),
            permissions: self.permissions.unwrap_or_default(),
            merge_styles: styles
                .into_iter()
                .filter(|(_, on)| *on != Some(false))
                .map(|(style, _)| style)
                .collect(),
            created_at: self.created_at.and_then(|time| match time {
                Time::Date(date) => Some(date),
                Time::Seconds(seconds) => DateTime::from_timestamp(seconds, 0),
            }),
        }
    }
}

/// An issue, or a pull request seen as one.
#[derive(Serialize, Deserialize)]
pub(super) struct Issue {
    pub(super) node_id: String,
    number: u64,
    title: String,
    body: Option<String>,
    user: Option<User>,
    state: Option<String>,
    html_url: String,
    #[serde(default)]
    pub(super) labels: Vec<Label>,
    created_at: DateTime<Utc>,
    pub(super) updated_at: DateTime<Utc>,
    draft: Option<bool>,
    pub(super) pull_request: Option<Present>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    pub(super) name: String,
}

impl Issue {
    pub(super) fn into_model(self, repo: &RepoRef, repo_id: Option<RepoId>) -> model::Issue {
        let is_pull = self.pull_request.is_some();
        model::Issue {
            item: repo.item(ItemKind::from_is_pull(is_pull), self.number),
            repo_id,
            is_draft: is_pull && is_draft(self.draft, &self.title),
            title: self.title,
            body: self.body.unwrap_or_default(),
            user: self.user.unwrap_or_default(),
            state: if self.state.as_deref() == Some("closed") {
                IssueState::Closed
            } else {
                IssueState::Open
            },
            url: self.html_url,
            created_at: self.created_at,
            updated_at: self.updated_at,
            assets: Vec::new(),
            branch: None,
        }
    }
}

/// The gateway marks a change that is not ready in its title, as REST cannot change the flag.
fn is_draft(flag: Option<bool>, title: &str) -> bool {
    flag == Some(true) || title.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("WIP:"))
}

/// A comment of either kind. Only one on a line has a `path`.
#[derive(Serialize, Deserialize)]
pub(super) struct Comment {
    id: u64,
    pub(super) node_id: String,
    user: Option<User>,
    body: Option<String>,
    pub(super) created_at: DateTime<Utc>,
    pub(super) updated_at: DateTime<Utc>,
    html_url: String,
    path: Option<String>,
    /// `None` once the line has changed.
    line: Option<u64>,
    original_line: Option<u64>,
    side: Option<String>,
    pub(super) pull_request_review_id: Option<u64>,
    pub(super) in_reply_to_id: Option<u64>,
}

impl Comment {
    fn id(&self) -> u64 {
        if self.path.is_some() { self.id.saturating_add(LINE_SERIES) } else { self.id }
    }

    /// What it is on, which GitHub gives only inside addresses.
    pub(super) fn item(&self) -> Option<(ItemKind, u64)> {
        let mut parts = self.html_url.split('#').next()?.rsplit('/');
        let number = parts.next()?.parse().ok()?;
        Some((ItemKind::from_is_pull(parts.next()? == "pull"), number))
    }

    pub(super) fn to_model(&self) -> model::Comment {
        model::Comment {
            id: self.id(),
            user: self.user.clone().unwrap_or_default(),
            body: self.body.clone().unwrap_or_default(),
            created_at: self.created_at,
            updated_at: self.updated_at,
            assets: Vec::new(),
        }
    }

    pub(super) fn to_line(&self) -> model::ReviewComment {
        let model::Comment { id, user, body, created_at, updated_at, .. } = self.to_model();
        // A comment on a whole file has no line.
        let number = self.line.or(self.original_line).unwrap_or(1);
        let line = if self.side.as_deref() == Some("LEFT") { Line::Old(number) } else { Line::New(number) };
        model::ReviewComment {
            id,
            user,
            body,
            path: self.path.clone().unwrap_or_default(),
            line,
            created_at,
            updated_at,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pull {
    pub(super) node_id: String,
    number: u64,
    title: String,
    body: Option<String>,
    user: Option<User>,
    state: String,
    html_url: String,
    merged_at: Option<DateTime<Utc>>,
    /// Not in a list.
    pub(super) mergeable_state: Option<String>,
    draft: Option<bool>,
    base: Branch,
    head: Branch,
    created_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    repo: Option<Named>,
}

#[derive(Serialize, Deserialize)]
struct Named {
    id: u64,
    full_name: String,
}

impl Pull {
    /// Its base has the commit that GitHub noted at the last push, which need not be the newest.
    pub(super) fn into_model(self, repo: &RepoRef) -> model::Pull {
        let head_repo = match &self.head.repo {
            None => HeadRepo::DeletedFork,
            Some(own) if self.base.repo.as_ref().is_some_and(|base| base.id == own.id) => HeadRepo::Same,
            Some(fork) => HeadRepo::Fork(RepoRef::stored_on(repo.forge().clone(), &fork.full_name)),
        };
        let state = match (self.merged_at, &*self.state) {
            (Some(_), _) => PullState::Merged,
            (None, "open") => PullState::Open,
            (None, _) => PullState::Closed,
        };
        let branch = |end: Branch| model::Branch {
            label: end.name.clone(),
            name: end.name,
            sha: CommitId::stored(&end.sha),
        };
        model::Pull {
            item: repo.item(ItemKind::Pull, self.number),
            is_draft: is_draft(self.draft, &self.title),
            title: self.title,
            body: self.body.unwrap_or_default(),
            user: self.user.unwrap_or_default(),
            state,
            url: self.html_url,
            merge_base: Some(CommitId::stored(&self.base.sha)),
            base: branch(self.base),
            head: branch(self.head),
            head_repo,
            created_at: self.created_at,
        }
    }
}
