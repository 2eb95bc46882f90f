//! What we know of any forge: repositories, issues, pull requests, and what happens on them.
//!
//! Invariant: an issue or a pull request names its repository as the caller did, also after a rename, so that
//! the name stays a key. Only [`Repo::name`] is the present name. All times are on the forge's clock.
//!
//! [`ForgeEvent`] and all that it holds are stored, so a new field needs a default.

use chrono::{DateTime, TimeDelta, Utc};
pub use hopgate_refs::Checks;
use hopgate_refs::{CommitId, ItemRef, RepoId, RepoRef};
use serde::{Deserialize, Serialize};

use crate::kind::ForgeKind;
pub use crate::{
    check::{Check, CheckState, FailedJob},
    merge_style::MergeStyle,
};

/// An account.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct User {
    /// Compare it without regard to letter case. Empty for a deleted account.
    pub login: String,
}

/// A repository.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Repo {
    /// Stays the same when the repository is renamed, and differs when it is made again.
    pub id: RepoId,
    /// Its present name.
    pub name: RepoRef,
    /// Whether reading it takes an account with access.
    pub private: bool,
    /// Whether it is read-only.
    pub archived: bool,
    /// Whether its issue tracker is on.
    pub has_issues: bool,
    /// Whether it takes pull requests.
    #[serde(default)]
    pub has_pulls: bool,
    /// The branch that a clone starts on.
    pub default_branch: String,
    /// Those of the account that asked.
    pub permissions: Permissions,
    /// The styles that it allows: a squash first, then its own default, then the others.
    pub merge_styles: Vec<MergeStyle>,
    /// When it was made, if the forge says.
    pub created_at: Option<DateTime<Utc>>,
}

/// What an account may do in a repository.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Permissions {
    /// Change its settings.
    pub admin: bool,
    /// Push to it.
    pub push: bool,
}

/// An issue, or a pull request seen as one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Issue {
    /// Which one it is.
    pub item: ItemRef,
    /// The id of its repository, if the forge said.
    pub repo_id: Option<RepoId>,
    /// Its title.
    pub title: String,
    /// Its own text.
    pub body: String,
    /// Who opened it.
    pub user: User,
    /// Whether it is open.
    pub state: IssueState,
    /// Its page.
    pub url: String,
    /// When it was opened.
    pub created_at: DateTime<Utc>,
    /// Moves with every comment and label too, not only with an edit.
    pub updated_at: DateTime<Utc>,
    /// The files of its own text.
    pub assets: Vec<Attachment>,
    /// The branch or tag in its branch field.
    #[serde(default)]
    pub branch: Option<String>,
    /// Whether it is a pull request that is marked as not ready.
    #[serde(default)]
    pub is_draft: bool,
}

impl Issue {
    /// Whether this is a pull request.
    pub fn is_pull(&self) -> bool {
        self.item.is_pull()
    }

    /// How a text in its repository links to it: `#12`, or on GitLab `!12` for a merge request.
    pub fn link(&self) -> String {
        self.item.link(&self.url)
    }

    /// That link after its repository.
    pub fn reference(&self) -> String {
        self.item.reference(&self.url)
    }
}

/// Where an issue stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IssueState {
    /// It is open.
    Open,
    /// It is closed.
    Closed,
}

/// A comment on an issue or a pull request.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comment {
    /// Unique on the forge.
    pub id: u64,
    /// Who first wrote it. Any writer may have changed it since.
    pub user: User,
    /// Its text.
    pub body: String,
    /// When it was written.
    pub created_at: DateTime<Utc>,
    /// When it was last edited.
    pub updated_at: DateTime<Utc>,
    /// Its files. The answer to an edit may leave them out.
    pub assets: Vec<Attachment>,
}

/// A file attached to an issue or a comment.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Its file name.
    pub name: String,
    /// Counts up across the server.
    #[serde(default)]
    pub id: u64,
    /// Names it in addresses.
    #[serde(default)]
    pub uuid: String,
    /// In bytes.
    #[serde(default)]
    pub size: u64,
}

/// A text of any kind, with its files.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Text {
    /// Who first wrote it.
    pub user: User,
    /// What it says.
    pub body: String,
    /// Its files.
    pub assets: Vec<Attachment>,
}

impl From<Issue> for Text {
    fn from(Issue { user, body, assets, .. }: Issue) -> Self {
        Self { user, body, assets }
    }
}

impl From<Comment> for Text {
    fn from(Comment { user, body, assets, .. }: Comment) -> Self {
        Self { user, body, assets }
    }
}

/// A label, with what it takes to make it in a repository that lacks it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Label<'a> {
    /// Its name.
    pub name: &'a str,
    /// As `#rrggbb`.
    pub color: &'a str,
    /// What it means.
    pub description: &'a str,
}

/// The name of the commit status that says how the gateway's own check came out.
pub const CHECK_STATUS: &str = "hopgate/check";

/// The name of the label of an issue in which a task waits for a person.
pub const HELD_LABEL: &str = "needs-human";

impl Label<'_> {
    /// The label of an issue in which a task waits for a person.
    pub const HELD: Self =
        Self { name: HELD_LABEL, color: "#d93f0b", description: "An agent's task waits for a person" };
}

/// A pull request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Pull {
    /// Which one it is.
    pub item: ItemRef,
    /// Its title.
    pub title: String,
    /// Its description.
    pub body: String,
    /// Who opened it.
    pub user: User,
    /// Whether it is open, closed or merged.
    pub state: PullState,
    /// Its page.
    pub url: String,
    /// The branch that it would be merged into.
    pub base: Branch,
    /// The branch with the change.
    pub head: Branch,
    /// Where [`Pull::head`] lives.
    pub head_repo: HeadRepo,
    /// Whether its author says that it is not ready.
    pub is_draft: bool,
    /// The commit of the base that its branch starts from, if the forge says.
    pub merge_base: Option<CommitId>,
    /// When it was opened.
    pub created_at: DateTime<Utc>,
}

impl Pull {
    /// How a text in its repository links to it: `#12`, or on GitLab `!12`.
    pub fn link(&self) -> String {
        self.item.link(&self.url)
    }

    /// Whether it is neither closed nor merged.
    pub fn is_open(&self) -> bool {
        self.state == PullState::Open
    }

    /// Whether it was merged.
    pub fn is_merged(&self) -> bool {
        self.state == PullState::Merged
    }

    /// Whether its branch lives in another repository.
    pub fn is_from_fork(&self) -> bool {
        self.head_repo != HeadRepo::Same
    }
}

/// Where a pull request stands. Shows in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PullState {
    /// It is open.
    Open,
    /// It was closed without a merge.
    Closed,
    /// It was merged.
    Merged,
}

impl std::fmt::Display for PullState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Open => "open",
            Self::Closed => "closed",
            Self::Merged => "merged",
        })
    }
}

/// The repository that has a pull request's branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HeadRepo {
    /// The pull request's own.
    Same,
    /// A fork, under its present name.
    Fork(RepoRef),
    /// A fork that no longer exists.
    DeletedFork,
}

/// One end of a pull request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Branch {
    /// The branch's name, or a ref such as `refs/pull/N/head` after it was deleted.
    pub name: String,
    /// The branch's name, also after it was deleted.
    pub label: String,
    /// Its newest commit.
    pub sha: CommitId,
}

/// A pull request to open.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct NewPull<'a> {
    /// The branch with the change.
    pub head: &'a str,
    /// The branch to merge it into.
    pub base: &'a str,
    /// Its title.
    pub title: &'a str,
    /// Its description.
    pub body: &'a str,
}

impl<'a> NewPull<'a> {
    /// A pull request with all its parts.
    pub fn new(head: &'a str, base: &'a str, title: &'a str, body: &'a str) -> Self {
        Self { head, base, title, body }
    }
}

/// What a review concludes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The change needs work.
    RequestChanges,
    /// Remarks that block nothing.
    Comment,
}

/// A remark on one line, in a review that is to be sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewLineComment {
    /// The file.
    pub path: String,
    /// The line in its new version, unless `is_old`.
    pub line: u64,
    /// Whether the line is numbered as it was before the change.
    #[serde(default)]
    pub is_old: bool,
    /// The remark.
    pub body: String,
}

impl NewLineComment {
    /// A remark with all its parts.
    pub fn new(path: String, line: u64, body: String) -> Self {
        Self { path, line, is_old: false, body }
    }
}

/// A review that was sent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Review {
    /// Unique among the forge's reviews.
    pub id: u64,
    /// Who wrote it.
    pub user: User,
    /// Its text, as it was sent.
    pub body: String,
    /// When its draft was begun.
    pub created_at: DateTime<Utc>,
    /// Its line comments and the answers to them, oldest first.
    pub lines: Vec<ReviewComment>,
    /// Whether its verdict is that the change needs work.
    pub requests_changes: bool,
}

/// A comment on one line of a pull request's diff.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReviewComment {
    /// In one series with the ids of other comments.
    pub id: u64,
    /// Who first wrote it.
    pub user: User,
    /// Its text.
    pub body: String,
    /// The file.
    pub path: String,
    /// The line.
    pub line: Line,
    /// When it was written, which may be while its review was a draft.
    pub created_at: DateTime<Utc>,
    /// When it was last edited.
    pub updated_at: DateTime<Utc>,
}

impl ReviewComment {
    /// The file and line, such as `src/lib.rs:12`.
    pub fn place(&self) -> String {
        match self.line {
            Line::Old(line) => format!("{}:{line} (before the change)", self.path),
            Line::New(line) => format!("{}:{line}", self.path),
        }
    }
}

/// A line of a diff.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Line {
    /// By its number before the change.
    Old(u64),
    /// By its number after the change.
    New(u64),
}

/// What came of asking for a merge.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum MergeOutcome {
    /// That head is merged, by this call or an earlier one.
    Merged,
    /// The forge will merge it later, if its checks pass.
    Queued,
    /// The forge said no, for this reason.
    Refused(String),
    /// The request was sent and its answer was lost. It may be merged, now or in a moment.
    Unknown,
}

/// Whether a text has changed since its author wrote it. Any writer can edit anyone's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edited {
    /// It has.
    Yes,
    /// It has not.
    No,
    /// It may have, and the forge does not say.
    Unknown,
}

/// One thing that was done on an issue, as found by asking the forge.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Activity {
    /// The issue was opened.
    Opened(Edited),
    /// A comment was written or edited.
    Commented(Comment, Edited),
    /// A line comment was written or edited, apart from the sending of a review.
    CommentedOnLine(ReviewComment, Edited),
    /// Somebody was assigned.
    Assigned(Assignment),
    /// A review was sent at this time. It has only the line comments that were sent with it and are unchanged.
    Reviewed(Review, DateTime<Utc>),
    /// Somebody was asked for a review.
    ReviewRequested(Assignment),
    /// It was closed, other than by a merge or a commit, and has not been reopened.
    Closed(Act),
    /// A label was put on, and has not been taken off since.
    Labeled(Labeling),
}

/// The putting of one label on an issue.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Labeling {
    /// Who did it, and when.
    pub act: Act,
    /// The label's name.
    pub label: String,
    /// Whether it came with the new issue.
    pub at_opening: bool,
    /// Whether the issue's text differs from what that account saw.
    pub edited: Edited,
}

/// Something that an account did on an issue.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Act {
    /// Unique among the forge's acts of this kind.
    pub id: u64,
    /// Who did it.
    pub by: User,
    /// When.
    pub at: DateTime<Utc>,
}

/// The assigning of an issue to one account.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Assignment {
    /// Unique among the forge's assignments.
    pub id: u64,
    /// Who assigned it.
    pub by: User,
    /// To whom.
    pub assignee: User,
    /// When.
    pub at: DateTime<Utc>,
    /// Whether it came with the new issue.
    pub at_opening: bool,
    /// Whether the issue's text differs from what the assigner saw.
    pub edited: Edited,
}

/// What catching up on an issue finds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct History {
    /// What was done in the time asked for, oldest first.
    pub activity: Vec<Activity>,
    /// All its comments, of any age.
    pub comments: Vec<Comment>,
}

/// What a webhook reports.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ForgeEvent {
    /// Something happened on an issue or a pull request.
    Item(Box<ItemEvent>),
    /// Somebody pushed to this repository's default branch.
    DefaultBranchPushed(Repo),
    /// Somebody pushed to another branch of this repository.
    BranchPushed(Repo),
    /// A pull request got new commits or a new title, or was reopened.
    PullChanged(ItemRef),
    /// A check on a commit has ended.
    CheckEnded {
        /// Where.
        repo: Repo,
        /// The commit.
        commit: CommitId,
        /// Whether it failed.
        has_failed: bool,
    },
    /// A job of the forge's own CI has failed.
    JobFailed(Repo, FailedJob),
}

/// Something that happened on an issue or a pull request.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemEvent {
    /// Where.
    pub repo: Repo,
    /// Who did it. For an edit that is the editor, not the author.
    pub sender: User,
    /// The issue as it was at that moment.
    pub issue: Issue,
    /// What happened.
    pub change: ItemChange,
}

/// The changes to an issue that matter to a mirror.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemChange {
    /// The issue is new.
    Opened,
    /// The issue's body was changed.
    Edited {
        /// The body before.
        from: String,
    },
    /// Somebody was assigned. The rest has to be fetched.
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
    /// A review was sent. The rest has to be fetched.
    Reviewed,
    /// Somebody was asked for a review. The rest has to be fetched.
    ReviewRequested,
    /// It was closed or merged. The rest has to be fetched.
    Closed,
    /// Its labels were changed. The rest has to be fetched.
    Labeled,
}

/// The ways in which forges differ that a caller has to allow for.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Capabilities {
    /// Which product it is.
    pub kind: ForgeKind,
    /// Its times are rounded down to a multiple of this.
    pub time_step: TimeDelta,
    /// How long after its time a change may first show in a list. Polls must overlap by this much.
    pub listing_lag: TimeDelta,
}
