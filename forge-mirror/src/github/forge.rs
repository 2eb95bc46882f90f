//! [`Forge`] for GitHub.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use hopgate_refs::{CommitId, ItemRef, RepoRef};
use reqwest::{Method, header::HeaderMap};
use secrecy::SecretString;
use serde_json::json;

use super::{
    accounts, activity, checks, client::GitHub, hooks, issues, merge, pulls, repos, reviews, server::Result,
    webhook,
};
use crate::{
    check::summarize,
    error::{ForgeError, WebhookError},
    forge::{Forge, ForgeAdmin, TextFilter, sealed::Sealed},
    http,
    kind::ForgeKind,
    model::{
        Act, Activity, Attachment, Capabilities, Check, Checks, Comment, ForgeEvent, History, Issue,
        IssueState, ItemEvent, Label, MergeOutcome, MergeStyle, NewLineComment, NewPull, Pull, Repo, Review,
        ReviewComment, Text, User, Verdict,
    },
};

impl Sealed for GitHub {}

#[async_trait]
impl Forge for GitHub {
    fn capabilities(&self) -> Capabilities {
        // Lists are read from replicas.
        Capabilities {
            kind: ForgeKind::GitHub,
            time_step: TimeDelta::seconds(1),
            listing_lag: TimeDelta::seconds(30),
        }
    }

    fn admin(&self) -> &dyn ForgeAdmin {
        self
    }

    fn as_account(&self, token: SecretString) -> Arc<dyn Forge> {
        Arc::new(self.with_token(token))
    }

    async fn whoami(&self) -> Result<User> {
        accounts::whoami(self).await
    }

    async fn own_address(&self) -> Result<(String, String)> {
        accounts::own_address(self).await
    }

    async fn owner(&self, name: &str) -> Result<User> {
        Ok(User { login: accounts::named(self, name).await?.login })
    }

    async fn is_organisation(&self, name: &str) -> Result<bool> {
        accounts::is_organisation(self, name).await
    }

    async fn team_members(&self, org: &str, team: &str) -> Result<Vec<User>> {
        accounts::team_members(self, org, team).await
    }

    async fn repo(&self, repo: &RepoRef) -> Result<Repo> {
        repos::one(self, repo).await
    }

    async fn repos_of(&self, owner: &str) -> Result<Vec<Repo>> {
        repos::of_owner(self, owner).await
    }

    async fn file(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        path: &str,
        limit: usize,
    ) -> Result<(Vec<u8>, bool)> {
        repos::file(self, repo, commit, path, limit).await
    }

    async fn branch_tip(&self, repo: &RepoRef, name: &str) -> Result<Option<CommitId>> {
        repos::branch_tip(self, repo, name).await
    }

    fn git_url(&self, repo: &RepoRef) -> String {
        format!("{}/{}.git", self.server.web.as_str().trim_end_matches('/'), repo.path())
    }

    async fn git_token(&self, repo: &RepoRef) -> Result<SecretString> {
        repos::git_token(self, repo).await
    }

    async fn discard_git_token(&self, token: &SecretString) {
        if let Some(session) = self.app() {
            session.app.discard(token).await;
        }
    }

    async fn clock_skew(&self) -> Result<TimeDelta> {
        http::clock_skew(accounts::now(self)).await
    }

    fn read_webhook(
        &self,
        secret: &[u8],
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Vec<ForgeEvent>, WebhookError> {
        webhook::read(&self.name, secret, headers, body).map(Vec::from_iter)
    }

    /// GitHub's webhooks have the whole issue.
    async fn complete_issue(&self, _: &mut Issue) -> Result<()> {
        Ok(())
    }

    async fn activity_behind(&self, event: &ItemEvent, since: DateTime<Utc>) -> Result<Vec<Activity>> {
        activity::behind(self, event, since).await
    }

    async fn changed_since(
        &self,
        repo: &RepoRef,
        since: DateTime<Utc>,
        wanted: TextFilter<'_>,
    ) -> Result<BTreeSet<ItemRef>> {
        issues::changed_since(self, repo, since, wanted).await
    }

    async fn activity(&self, issue: &Issue, since: DateTime<Utc>, wanted: TextFilter<'_>) -> Result<History> {
        activity::history(self, issue, since, wanted).await
    }

    async fn issue(&self, item: &ItemRef) -> Result<Issue> {
        issues::one(self, item).await
    }

    async fn open_issue(&self, repo: &RepoRef, title: &str, body: &str) -> Result<Issue> {
        issues::open(self, repo, title, body).await
    }

    async fn find_issue(
        &self,
        repo: &RepoRef,
        sent_at: DateTime<Utc>,
        wanted: TextFilter<'_>,
    ) -> Result<Option<Issue>> {
        issues::find(self, repo, sent_at, wanted).await
    }

    async fn close_issue(&self, item: &ItemRef, body: &str) -> Result<()> {
        issues::change(self, item, json!({ "body": body, "state": "closed" })).await
    }

    async fn set_state(&self, item: &ItemRef, state: IssueState) -> Result<()> {
        issues::change(self, item, json!({ "state": state })).await
    }

    async fn delete_issue(&self, item: &ItemRef) -> Result<()> {
        issues::delete(self, item).await
    }

    async fn set_label(&self, item: &ItemRef, label: Label<'_>, present: bool) -> Result<()> {
        issues::set_label(self, item, label, present).await
    }

    async fn comments(&self, item: &ItemRef) -> Result<Vec<Comment>> {
        Ok(issues::comments(self, item).await?.iter().map(|comment| comment.to_model()).collect())
    }

    async fn comment(&self, item: &ItemRef, body: &str) -> Result<Comment> {
        issues::write_comment(self, self.on_item("issues", item, "comments")?, Method::POST, body).await
    }

    async fn edit_comment(&self, item: &ItemRef, comment: u64, body: &str) -> Result<Comment> {
        issues::write_comment(self, issues::comment_at(self, &item.repo, comment)?, Method::PATCH, body).await
    }

    async fn delete_comment(&self, item: &ItemRef, comment: u64) -> Result<()> {
        self.send(issues::comment_at(self, &item.repo, comment)?.deleting()).await.map(drop)
    }

    /// GitHub's API has no attachments, so a comment has none and none is found.
    async fn attachments(&self, _: &ItemRef, _: u64) -> Result<Vec<Attachment>> {
        Ok(Vec::new())
    }

    async fn attach(&self, _: &ItemRef, _: u64, _: &str, _: &[u8]) -> Result<()> {
        Err(ForgeError::Refused { status: 422, message: "GitHub's API takes no attachments".into() })
    }

    async fn detach(&self, _: &ItemRef, _: u64, _: u64) -> Result<()> {
        Err(ForgeError::NotFound)
    }

    async fn download(&self, _: &str, _: usize) -> Result<Vec<u8>> {
        Err(ForgeError::NotFound)
    }

    async fn texts_since(&self, repo: &RepoRef, since: DateTime<Utc>, page: usize) -> Result<Vec<Text>> {
        issues::texts_since(self, repo, since, page).await
    }

    async fn review_texts(&self, pull: &Issue, wanted: TextFilter<'_>) -> Result<Vec<Text>> {
        let all = reviews::all(self, &pull.item)
            .await?
            .into_iter()
            .filter(|review| wanted(&review.user, &review.body));
        Ok(all.map(|Review { user, body, .. }| Text { user, body, assets: Vec::new() }).collect())
    }

    async fn pull(&self, item: &ItemRef) -> Result<Pull> {
        pulls::one(self, item).await
    }

    async fn find_open_pull(&self, repo: &RepoRef, head: &str) -> Result<Option<Pull>> {
        pulls::find_open(self, repo, head).await
    }

    async fn open_pull(&self, repo: &RepoRef, pull: NewPull<'_>) -> Result<Pull> {
        pulls::open(self, repo, pull).await
    }

    async fn edit_pull(&self, item: &ItemRef, title: &str, body: &str) -> Result<Pull> {
        pulls::edit(self, item, title, body).await
    }

    async fn diff(&self, item: &ItemRef, limit: usize) -> Result<(String, bool)> {
        pulls::diff(self, item, limit).await
    }

    async fn request_review(&self, item: &ItemRef, login: &str) -> Result<()> {
        reviews::request(self, item, login).await
    }

    async fn reviews(&self, item: &ItemRef) -> Result<Vec<Review>> {
        reviews::all(self, item).await
    }

    async fn line_comment(&self, item: &ItemRef, comment: u64) -> Result<Option<ReviewComment>> {
        reviews::line_comment(self, item, comment).await
    }

    async fn review(
        &self,
        pull: &Pull,
        verdict: Verdict,
        body: &str,
        lines: &[NewLineComment],
    ) -> Result<Review> {
        reviews::send(self, pull, verdict, body, lines).await
    }

    async fn set_status(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        passed: bool,
        description: &str,
    ) -> Result<()> {
        checks::set_status(self, repo, commit, passed, description).await
    }

    async fn checks(&self, repo: &RepoRef, commit: &CommitId) -> Result<Checks> {
        Ok(summarize(&checks::each(self, repo, commit).await?))
    }

    async fn each_check(&self, repo: &RepoRef, commit: &CommitId) -> Result<Vec<Check>> {
        checks::each(self, repo, commit).await
    }

    async fn check_log(
        &self,
        repo: &RepoRef,
        _: &CommitId,
        check: &Check,
        _: Option<u64>,
        limit: usize,
    ) -> Result<Option<String>> {
        checks::log(self, repo, check, limit).await
    }

    async fn open_pulls(&self, repo: &RepoRef) -> Result<Vec<Pull>> {
        pulls::all_open(self, repo).await
    }

    async fn last_push(&self, pull: &Pull) -> Result<Option<Act>> {
        pulls::last_push(self, pull).await
    }

    async fn merge(
        &self,
        item: &ItemRef,
        head: &CommitId,
        style: MergeStyle,
        title: &str,
    ) -> Result<MergeOutcome> {
        merge::merge(self, item, head, style, title).await
    }
}

#[async_trait]
impl ForgeAdmin for GitHub {
    async fn closed_issues_by(&self, repo: &RepoRef, login: &str) -> Result<Vec<Issue>> {
        issues::closed_by(self, repo, login).await
    }

    async fn missing_webhook_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>> {
        hooks::missing(self, repo, url, &hooks::MIRROR_EVENTS).await
    }

    async fn missing_trigger_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>> {
        hooks::missing(self, repo, url, &hooks::TRIGGER_EVENTS).await
    }
}
