//! [`Forge`] for GitLab.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use hopgate_refs::{CommitId, ItemKind, ItemRef, RepoRef};
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde_json::json;

use super::{
    activity, checks,
    client::{GitLab, Result, found},
    convert, issues, limit, merge, notes, poll, pulls, repos, review, reviews,
    route::Route,
    text, webhook,
};
use crate::{
    check::summarize,
    error::{ForgeError, WebhookError},
    forge::{Forge, ForgeAdmin, TextFilter, sealed::Sealed},
    http::{self, read_up_to},
    kind::ForgeKind,
    model::{
        Act, Activity, Attachment, Capabilities, Check, Checks, Comment, ForgeEvent, History, Issue,
        IssueState, ItemEvent, Label, MergeOutcome, MergeStyle, NewLineComment, NewPull, Pull, Repo, Review,
        ReviewComment, Text, User, Verdict,
    },
};

/// How far GitLab's clock may be behind ours when an issue is looked for.
const CLOCK_SLACK: TimeDelta = TimeDelta::hours(1);

impl Sealed for GitLab {}

#[async_trait]
impl Forge for GitLab {
    fn capabilities(&self) -> Capabilities {
        // A list may come from a replica of the database.
        Capabilities {
            kind: ForgeKind::GitLab,
            time_step: TimeDelta::seconds(1),
            listing_lag: TimeDelta::seconds(20),
        }
    }

    fn admin(&self) -> &dyn ForgeAdmin {
        self
    }

    fn as_account(&self, token: SecretString) -> Arc<dyn Forge> {
        Arc::new(Self::on(Arc::clone(&self.server), token))
    }

    async fn whoami(&self) -> Result<User> {
        Ok(repos::me(self).await?.user())
    }

    async fn own_address(&self) -> Result<(String, String)> {
        repos::own_address(self).await
    }

    async fn owner(&self, name: &str) -> Result<User> {
        Ok(repos::owner(self, name).await?.0)
    }

    async fn is_organisation(&self, name: &str) -> Result<bool> {
        Ok(found(repos::owner(self, name).await)?.is_some_and(|(_, is_group)| is_group))
    }

    async fn team_members(&self, org: &str, team: &str) -> Result<Vec<User>> {
        repos::team_members(self, org, team).await
    }

    async fn repo(&self, repo: &RepoRef) -> Result<Repo> {
        repos::repo(self, repo).await
    }

    async fn repos_of(&self, owner: &str) -> Result<Vec<Repo>> {
        repos::repos_of(self, owner).await
    }

    async fn file(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        path: &str,
        limit: usize,
    ) -> Result<(Vec<u8>, bool)> {
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(ForgeError::NotFound);
        }
        let route = Route::repo(repo).path("repository/files").name(path).path("raw").with("ref", commit);
        read_up_to(self.open(route).await?, limit).await
    }

    async fn branch_tip(&self, repo: &RepoRef, name: &str) -> Result<Option<CommitId>> {
        repos::branch_tip(self, repo, name).await
    }

    fn git_url(&self, repo: &RepoRef) -> String {
        format!("{}/{}.git", self.server.root.as_str().trim_end_matches('/'), repo.path())
    }

    async fn git_token(&self, _: &RepoRef) -> Result<SecretString> {
        Ok(self.token.clone())
    }

    async fn clock_skew(&self) -> Result<TimeDelta> {
        http::clock_skew(async { Ok(limit::date(self.open(Route::new("version")).await?.headers())) }).await
    }

    fn read_webhook(
        &self,
        secret: &[u8],
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Vec<ForgeEvent>, WebhookError> {
        webhook::read(self, secret, headers, body)
    }

    async fn complete_issue(&self, issue: &mut Issue) -> Result<()> {
        if webhook::is_unnamed(&issue.user) {
            issue.user = issues::get(self, &issue.item).await?.user;
        }
        Ok(())
    }

    async fn activity_behind(&self, event: &ItemEvent, since: DateTime<Utc>) -> Result<Vec<Activity>> {
        activity::behind(self, event, since).await
    }

    async fn changed_since(
        &self,
        repo: &RepoRef,
        since: DateTime<Utc>,
        _: TextFilter<'_>,
    ) -> Result<BTreeSet<ItemRef>> {
        poll::changed_since(self, repo, since).await
    }

    async fn activity(&self, issue: &Issue, since: DateTime<Utc>, wanted: TextFilter<'_>) -> Result<History> {
        activity::history(self, issue, since, wanted).await
    }

    async fn issue(&self, item: &ItemRef) -> Result<Issue> {
        issues::get(self, item).await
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
        let route = Route::items(repo, ItemKind::Issue).with_time("created_after", sent_at - CLOCK_SLACK);
        Ok(issues::list(self, repo, route).await?.into_iter().find(|issue| wanted(&issue.user, &issue.body)))
    }

    async fn close_issue(&self, item: &ItemRef, body: &str) -> Result<()> {
        let description = if item.is_pull() { text::write_description(body, "") } else { text::write(body) };
        issues::update(self, item, json!({ "description": description, "state_event": "close" })).await
    }

    async fn set_state(&self, item: &ItemRef, state: IssueState) -> Result<()> {
        let event = if state == IssueState::Open { "reopen" } else { "close" };
        issues::update(self, item, json!({ "state_event": event })).await
    }

    async fn delete_issue(&self, item: &ItemRef) -> Result<()> {
        self.delete(Route::item(item)).await
    }

    async fn set_label(&self, item: &ItemRef, label: Label<'_>, present: bool) -> Result<()> {
        issues::set_label(self, item, label, present).await
    }

    async fn comments(&self, item: &ItemRef) -> Result<Vec<Comment>> {
        notes::comments(self, item).await
    }

    async fn comment(&self, item: &ItemRef, body: &str) -> Result<Comment> {
        notes::add(self, item, body).await
    }

    async fn edit_comment(&self, item: &ItemRef, comment: u64, body: &str) -> Result<Comment> {
        notes::edit(self, item, comment, body).await
    }

    async fn delete_comment(&self, item: &ItemRef, comment: u64) -> Result<()> {
        self.delete(notes::route(item).name(comment)).await
    }

    async fn attachments(&self, item: &ItemRef, comment: u64) -> Result<Vec<Attachment>> {
        Ok(convert::comment(self, &item.repo, &notes::get(self, item, comment).await?).assets)
    }

    async fn attach(&self, item: &ItemRef, comment: u64, name: &str, content: &[u8]) -> Result<()> {
        notes::attach(self, item, comment, name, content).await
    }

    async fn detach(&self, item: &ItemRef, comment: u64, attachment: u64) -> Result<()> {
        notes::detach(self, item, comment, attachment).await
    }

    async fn download(&self, uuid: &str, limit: usize) -> Result<Vec<u8>> {
        notes::download(self, uuid, limit).await
    }

    async fn texts_since(&self, repo: &RepoRef, since: DateTime<Utc>, page: usize) -> Result<Vec<Text>> {
        poll::texts_since(self, repo, since, page).await
    }

    async fn review_texts(&self, pull: &Issue, wanted: TextFilter<'_>) -> Result<Vec<Text>> {
        let mut texts = Vec::new();
        for note in
            notes::all(self, &pull.item).await?.iter().filter(|it| !it.system && !notes::is_comment(it))
        {
            let text = Text::from(convert::comment(self, &pull.item.repo, note));
            if wanted(&text.user, &text.body) && (note.place().is_none() || !text.assets.is_empty()) {
                texts.push(text);
            }
        }
        Ok(texts)
    }

    async fn pull(&self, item: &ItemRef) -> Result<Pull> {
        pulls::get(self, item).await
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
        let (diff, is_whole) =
            read_up_to(self.open(Route::item(item).path("raw_diffs")).await?, limit).await?;
        Ok((String::from_utf8_lossy(&diff).into_owned(), is_whole))
    }

    async fn request_review(&self, item: &ItemRef, login: &str) -> Result<()> {
        pulls::request_review(self, item, login).await
    }

    async fn reviews(&self, item: &ItemRef) -> Result<Vec<Review>> {
        let notes = if item.is_pull() { notes::all(self, item).await? } else { Vec::new() };
        Ok(reviews::group(&notes).iter().map(reviews::Group::review).collect())
    }

    async fn line_comment(&self, item: &ItemRef, comment: u64) -> Result<Option<ReviewComment>> {
        Ok(found(notes::get(self, item, comment).await)?.as_ref().and_then(convert::line_comment))
    }

    async fn review(
        &self,
        pull: &Pull,
        verdict: Verdict,
        body: &str,
        lines: &[NewLineComment],
    ) -> Result<Review> {
        review::send(self, pull, verdict, body, lines).await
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
        _: &RepoRef,
        _: &CommitId,
        check: &Check,
        _: Option<u64>,
        limit: usize,
    ) -> Result<Option<String>> {
        checks::log(self, check, limit).await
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
impl ForgeAdmin for GitLab {
    async fn closed_issues_by(&self, repo: &RepoRef, login: &str) -> Result<Vec<Issue>> {
        let route =
            Route::items(repo, ItemKind::Issue).with("state", "closed").with("author_username", login);
        issues::list(self, repo, route).await
    }

    async fn missing_webhook_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>> {
        repos::missing_events(self, repo, url, &["issues_events", "merge_requests_events", "note_events"])
            .await
    }

    async fn missing_trigger_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>> {
        repos::missing_events(self, repo, url, &["pipeline_events", "push_events"]).await
    }
}
