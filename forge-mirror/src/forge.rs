//! What the gateway asks of any forge, in the types of [`crate::model`].
//!
//! An implementation hides its forge's quirks. Markers, who may summon and posting once are the caller's business.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use hopgate_refs::{CommitId, ItemRef, RepoRef};
use reqwest::header::HeaderMap;
use secrecy::SecretString;

use crate::{
    error::{ForgeError, WebhookError},
    model::{
        Act, Activity, Attachment, Capabilities, Check, Checks, Comment, ForgeEvent, History, Issue,
        IssueState, ItemEvent, Label, MergeOutcome, MergeStyle, NewLineComment, NewPull, Pull, Repo, Review,
        ReviewComment, Text, User, Verdict,
    },
};

type Result<T, E = ForgeError> = std::result::Result<T, E>;

pub(crate) mod sealed {
    /// Keeps the implementations in this crate.
    pub trait Sealed {}
}

/// Picks texts by their author and body, to spare the calls that the others would cost.
pub type TextFilter<'a> = &'a (dyn Fn(&User, &str) -> bool + Sync);

/// A forge, and the account that we act as. Methods will be added, so other crates cannot implement it.
#[async_trait]
pub trait Forge: sealed::Sealed + Debug + Send + Sync {
    /// What a caller has to allow for on this forge.
    fn capabilities(&self) -> Capabilities;

    /// The calls that only a check of the set-up needs.
    fn admin(&self) -> &dyn ForgeAdmin;

    /// The same forge, as another account.
    fn as_account(&self, token: SecretString) -> Arc<dyn Forge>;

    /// The account that we act as.
    async fn whoami(&self) -> Result<User>;

    /// That account's login, and the address by which the forge knows its commits.
    async fn own_address(&self) -> Result<(String, String)>;

    /// A user or an organisation, under its present name.
    async fn owner(&self, name: &str) -> Result<User>;

    /// Whether an owner is an organisation, and so no person.
    async fn is_organisation(&self, name: &str) -> Result<bool>;

    /// The members of an organisation's team.
    async fn team_members(&self, org: &str, team: &str) -> Result<Vec<User>>;

    /// The repository that has this name, or had it before a rename.
    async fn repo(&self, repo: &RepoRef) -> Result<Repo>;

    /// The repositories of a user or an organisation that this account can see.
    async fn repos_of(&self, owner: &str) -> Result<Vec<Repo>>;

    /// The first `limit` bytes of a file in a commit, and whether that is all of it.
    async fn file(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        path: &str,
        limit: usize,
    ) -> Result<(Vec<u8>, bool)>;

    /// The newest commit of a branch. `None` if there is no such branch.
    async fn branch_tip(&self, repo: &RepoRef, name: &str) -> Result<Option<CommitId>>;

    /// A repository's address for git. It holds no token.
    fn git_url(&self, repo: &RepoRef) -> String;

    /// The token for git at [`Forge::git_url`]. It may be good for this repository alone and expire, so ask for each use.
    async fn git_token(&self, repo: &RepoRef) -> Result<SecretString>;

    /// Git was refused with this token. If it is a short-lived one, [`Forge::git_token`] gives another from now on.
    async fn discard_git_token(&self, _token: &SecretString) {}

    /// How far the forge's clock is ahead of this machine's. Zero if it is too little to measure.
    async fn clock_skew(&self) -> Result<TimeDelta>;

    /// Checks a delivery's signature, then reads it. Sends nothing.
    fn read_webhook(
        &self,
        secret: &[u8],
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Vec<ForgeEvent>, WebhookError>;

    /// Fetches what a webhook left out of its copy of the issue, if anything.
    async fn complete_issue(&self, issue: &mut Issue) -> Result<()>;

    /// The assignments, reviews or closing behind an event that only says that there was one, none older than `since`.
    async fn activity_behind(&self, event: &ItemEvent, since: DateTime<Utc>) -> Result<Vec<Activity>>;

    /// The items on which anything happened at or after `since`. The edit of a comment that is not `wanted` may be missed.
    async fn changed_since(
        &self,
        repo: &RepoRef,
        since: DateTime<Utc>,
        wanted: TextFilter<'_>,
    ) -> Result<BTreeSet<ItemRef>>;

    /// What was done on an issue at or after `since`. The edit of a text that is not `wanted` may be missed.
    async fn activity(&self, issue: &Issue, since: DateTime<Utc>, wanted: TextFilter<'_>) -> Result<History>;

    /// One issue or pull request. Where the two share their numbers, the answer has the true kind.
    async fn issue(&self, item: &ItemRef) -> Result<Issue>;

    /// Opens an issue. After an error that [may have landed](ForgeError::may_have_landed), use [`Forge::find_issue`].
    async fn open_issue(&self, repo: &RepoRef, title: &str, body: &str) -> Result<Issue>;

    /// A `wanted` issue among those opened since `sent_at`, which is on this machine's clock.
    async fn find_issue(
        &self,
        repo: &RepoRef,
        sent_at: DateTime<Utc>,
        wanted: TextFilter<'_>,
    ) -> Result<Option<Issue>>;

    /// Replaces an issue's body, and closes it.
    async fn close_issue(&self, item: &ItemRef, body: &str) -> Result<()>;

    /// Closes or reopens an issue, and leaves its text alone. Harmless to repeat.
    async fn set_state(&self, item: &ItemRef, state: IssueState) -> Result<()>;

    /// Deletes an issue, which most accounts may not do.
    async fn delete_issue(&self, item: &ItemRef) -> Result<()>;

    /// Puts a label on an issue or takes it off. Harmless to repeat.
    async fn set_label(&self, item: &ItemRef, label: Label<'_>, present: bool) -> Result<()>;

    /// All comments of an issue, oldest first. Reviews and their line comments are not among them.
    async fn comments(&self, item: &ItemRef) -> Result<Vec<Comment>>;

    /// Adds a comment. A repeat adds another.
    async fn comment(&self, item: &ItemRef, body: &str) -> Result<Comment>;

    /// Replaces a comment's body.
    async fn edit_comment(&self, item: &ItemRef, comment: u64, body: &str) -> Result<Comment>;

    /// Deletes a comment.
    async fn delete_comment(&self, item: &ItemRef, comment: u64) -> Result<()>;

    /// A comment's attachments.
    async fn attachments(&self, item: &ItemRef, comment: u64) -> Result<Vec<Attachment>>;

    /// Attaches a file to a comment. A repeat attaches another.
    async fn attach(&self, item: &ItemRef, comment: u64, name: &str, content: &[u8]) -> Result<()>;

    /// Deletes one of a comment's attachments.
    async fn detach(&self, item: &ItemRef, comment: u64, attachment: u64) -> Result<()>;

    /// An attachment's bytes, if there are at most `limit`. The caller must know whose it is.
    async fn download(&self, uuid: &str, limit: usize) -> Result<Vec<u8>>;

    /// One page, counted from 1, of the issues and comments that changed at or after `since`. Empty after the last.
    async fn texts_since(&self, repo: &RepoRef, since: DateTime<Utc>, page: usize) -> Result<Vec<Text>>;

    /// A pull request's `wanted` reviews, and such line comments as link to a file, with their files.
    async fn review_texts(&self, pull: &Issue, wanted: TextFilter<'_>) -> Result<Vec<Text>>;

    /// One pull request.
    async fn pull(&self, item: &ItemRef) -> Result<Pull>;

    /// The open pull request from this branch of the repository itself, if there is one.
    async fn find_open_pull(&self, repo: &RepoRef, head: &str) -> Result<Option<Pull>>;

    /// Opens a pull request, or returns the open one for the same branches.
    async fn open_pull(&self, repo: &RepoRef, pull: NewPull<'_>) -> Result<Pull>;

    /// Replaces a pull request's title and description.
    async fn edit_pull(&self, item: &ItemRef, title: &str, body: &str) -> Result<Pull>;

    /// The first `limit` bytes of a pull request's diff, and whether that is all of it.
    async fn diff(&self, item: &ItemRef, limit: usize) -> Result<(String, bool)>;

    /// Asks an account to review a pull request. Harmless to repeat until it has.
    async fn request_review(&self, item: &ItemRef, login: &str) -> Result<()>;

    /// The reviews that have been sent, oldest first, with their line comments. An issue has none.
    async fn reviews(&self, item: &ItemRef) -> Result<Vec<Review>>;

    /// The line comment with this id, if that comment is one.
    async fn line_comment(&self, item: &ItemRef, comment: u64) -> Result<Option<ReviewComment>>;

    /// Sends a review of `pull`'s head, with a weaker verdict if this account may not give that one.
    ///
    /// The answer lacks its line comments if they could not be read back. A repeat sends another review.
    async fn review(
        &self,
        pull: &Pull,
        verdict: Verdict,
        body: &str,
        lines: &[NewLineComment],
    ) -> Result<Review>;

    /// Sets the commit status [`CHECK_STATUS`](crate::model::CHECK_STATUS). Harmless to repeat.
    async fn set_status(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        passed: bool,
        description: &str,
    ) -> Result<()>;

    /// How the checks on a commit stand, but for the status of [`Forge::set_status`], which anyone could have set.
    async fn checks(&self, repo: &RepoRef, commit: &CommitId) -> Result<Checks>;

    /// Each check on a commit, as it last reported. The gateway's own is not among them.
    async fn each_check(&self, repo: &RepoRef, commit: &CommitId) -> Result<Vec<Check>>;

    /// The whole lines in the last `limit` bytes of a check's log. `None` if the forge has none for this account.
    ///
    /// `job` is the id from the check's [`ForgeEvent::JobFailed`], without which some accounts cannot find the log.
    async fn check_log(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        check: &Check,
        job: Option<u64>,
        limit: usize,
    ) -> Result<Option<String>>;

    /// A repository's open pull requests.
    async fn open_pulls(&self, repo: &RepoRef) -> Result<Vec<Pull>>;

    /// The last push to a pull request since it was opened. One that the forge has not written down yet is its author's.
    async fn last_push(&self, pull: &Pull) -> Result<Option<Act>>;

    /// Merges a pull request, but only while its head is `head`. Harmless to repeat.
    ///
    /// After an error, this call has merged nothing. The forge acts on closing words in `title`.
    async fn merge(
        &self,
        item: &ItemRef,
        head: &CommitId,
        style: MergeStyle,
        title: &str,
    ) -> Result<MergeOutcome>;
}

/// What a check of the set-up needs beyond [`Forge`].
#[async_trait]
pub trait ForgeAdmin: sealed::Sealed + Send + Sync {
    /// The closed issues that `login` opened.
    async fn closed_issues_by(&self, repo: &RepoRef, login: &str) -> Result<Vec<Issue>>;

    /// The events that a mirror needs and the best active webhook to `url` does not send. Only an admin may ask.
    async fn missing_webhook_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>>;

    /// The same for the further events that triggers need.
    async fn missing_trigger_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>>;
}
