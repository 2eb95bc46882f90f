//! [`Forge`] for Gitea.

use crate::access::ForgeAccess;
use hopgate_refs::ForgeName;
use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use hopgate_refs::{CommitId, ItemRef, RepoRef};
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use tokio::sync::Mutex;
use url::Url;

use super::{
    activity, checks,
    client::{Gitea, MergeOrder},
    convert, merge, review, signals,
    types::Hook,
    webhook,
};
use crate::{
    error::{ForgeError, WebhookError},
    forge::{Forge, ForgeAdmin, TextFilter, sealed::Sealed},
    http::{self, header_text},
    kind::ForgeKind,
    model::{
        Act, Activity, Attachment, Capabilities, Check, Checks, Comment, ForgeEvent, History, Issue,
        IssueState, ItemEvent, Label, MergeOutcome, MergeStyle, NewLineComment, NewPull, Pull, Repo, Review,
        ReviewComment, Text, User, Verdict,
    },
};

type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// How far Gitea's clock may be behind ours when an issue is looked for.
const CLOCK_SLACK: TimeDelta = TimeDelta::hours(1);

/// Held while a label is looked for and made, as Gitea would make a second one of the same name.
static CREATING_LABEL: Mutex<()> = Mutex::const_new(());

/// A Gitea or Forgejo server as a [`Forge`]. Clones share their connections.
#[derive(Debug, Clone)]
pub struct GiteaForge {
    client: Gitea,
    kind: ForgeKind,
    name: ForgeName,
}

impl GiteaForge {
    /// The Gitea at `url`, which may have a path. Nothing is sent yet.
    pub fn new(url: &Url, token: SecretString) -> Result<Self> {
        Self::connect(&ForgeAccess::new(ForgeKind::Gitea, url.clone(), token))
    }

    pub(crate) fn connect(access: &ForgeAccess) -> Result<Self> {
        let mut client = Gitea::new(&access.url, access.token.clone())?;
        client.is_forgejo = access.kind == ForgeKind::Forgejo;
        if let Some(api_url) = &access.api_url {
            client.api_root.clone_from(api_url);
        }
        Ok(Self { client, kind: access.kind, name: access.name.clone() })
    }
}

impl Sealed for GiteaForge {}

#[async_trait]
impl Forge for GiteaForge {
    fn capabilities(&self) -> Capabilities {
        // Gitea stamps a row before its transaction commits.
        Capabilities {
            kind: self.kind,
            time_step: TimeDelta::seconds(1),
            listing_lag: TimeDelta::seconds(20),
        }
    }

    fn admin(&self) -> &dyn ForgeAdmin {
        self
    }

    fn as_account(&self, token: SecretString) -> Arc<dyn Forge> {
        Arc::new(Self { client: self.client.with_token(token), ..self.clone() })
    }

    async fn whoami(&self) -> Result<User> {
        self.client.whoami().await
    }

    async fn own_address(&self) -> Result<(String, String)> {
        self.client.own_address().await
    }

    async fn owner(&self, name: &str) -> Result<User> {
        self.client.owner(name).await
    }

    async fn is_organisation(&self, name: &str) -> Result<bool> {
        self.client.is_organisation(name).await
    }

    async fn team_members(&self, org: &str, team: &str) -> Result<Vec<User>> {
        self.client.team_members(org, team).await
    }

    async fn repo(&self, repo: &RepoRef) -> Result<Repo> {
        self.client.repo(repo.path()).await.map(|repo| convert::repo(&self.name, repo))
    }

    async fn repos_of(&self, owner: &str) -> Result<Vec<Repo>> {
        Ok(self
            .client
            .repos_of(owner)
            .await?
            .into_iter()
            .map(|repo| convert::repo(&self.name, repo))
            .collect())
    }

    async fn file(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        path: &str,
        limit: usize,
    ) -> Result<(Vec<u8>, bool)> {
        self.client.file(repo.path(), commit.as_str(), path, limit).await
    }

    async fn branch_tip(&self, repo: &RepoRef, name: &str) -> Result<Option<CommitId>> {
        Ok(self.client.branch_tip(repo.path(), name).await?.map(|id| CommitId::stored(&id)))
    }

    fn git_url(&self, repo: &RepoRef) -> String {
        self.client.clone_url(repo.path())
    }

    async fn git_token(&self, _: &RepoRef) -> Result<SecretString> {
        Ok(self.client.token.clone())
    }

    async fn clock_skew(&self) -> Result<TimeDelta> {
        http::clock_skew(self.client.now()).await
    }

    fn read_webhook(
        &self,
        secret: &[u8],
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Vec<ForgeEvent>, WebhookError> {
        let header = |gitea, forgejo| match header_text(headers, gitea) {
            "" => header_text(headers, forgejo),
            text => text,
        };
        let event = header(webhook::EVENT_HEADER, "x-forgejo-event-type");
        let signature = header(webhook::SIGNATURE_HEADER, "x-forgejo-signature");
        Ok(Vec::from_iter(match webhook::read(secret, event, signature, body)? {
            Some(delivery) => Some(ForgeEvent::Item(Box::new(convert::event(&self.name, delivery)))),
            None => signals::read(&self.name, event, body)?,
        }))
    }

    async fn complete_issue(&self, issue: &mut Issue) -> Result<()> {
        // An assignment that comes with a new issue is sent before the issue has its times.
        if issue.created_at == DateTime::UNIX_EPOCH {
            issue.created_at = self.issue(&issue.item).await?.created_at;
        }
        Ok(())
    }

    async fn activity_behind(&self, event: &ItemEvent, since: DateTime<Utc>) -> Result<Vec<Activity>> {
        activity::behind(&self.client, event, since).await
    }

    async fn changed_since(
        &self,
        repo: &RepoRef,
        since: DateTime<Utc>,
        wanted: TextFilter<'_>,
    ) -> Result<BTreeSet<ItemRef>> {
        let issues = self.client.issues_since(repo.path(), since).await?;
        // Editing a comment does not move its issue's time.
        let mut comments = self.client.comments_since(repo.path(), since).await?;
        comments.retain(|comment| wanted(&comment.user, &comment.body));
        let commented = comments.iter().filter_map(|comment| convert::item_of(repo, comment));
        Ok(issues.into_iter().map(|issue| convert::issue(repo, issue).item).chain(commented).collect())
    }

    async fn activity(&self, issue: &Issue, since: DateTime<Utc>, wanted: TextFilter<'_>) -> Result<History> {
        activity::history(&self.client, issue, since, wanted).await
    }

    async fn issue(&self, item: &ItemRef) -> Result<Issue> {
        Ok(convert::issue(&item.repo, self.client.issue(item.repo.path(), item.number).await?))
    }

    async fn open_issue(&self, repo: &RepoRef, title: &str, body: &str) -> Result<Issue> {
        Ok(convert::issue(repo, self.client.open_issue(repo.path(), title, body).await?))
    }

    async fn find_issue(
        &self,
        repo: &RepoRef,
        sent_at: DateTime<Utc>,
        wanted: TextFilter<'_>,
    ) -> Result<Option<Issue>> {
        let issues = self.client.issues_since(repo.path(), sent_at - CLOCK_SLACK).await?;
        Ok(issues
            .into_iter()
            .find(|issue| wanted(&issue.user, &issue.body))
            .map(|issue| convert::issue(repo, issue)))
    }

    async fn close_issue(&self, item: &ItemRef, body: &str) -> Result<()> {
        self.client.close_issue(item.repo.path(), item.number, body).await.map(drop)
    }

    async fn set_state(&self, item: &ItemRef, state: IssueState) -> Result<()> {
        self.client.set_open(item.repo.path(), item.number, state == IssueState::Open).await
    }

    async fn delete_issue(&self, item: &ItemRef) -> Result<()> {
        self.client.delete_issue(item.repo.path(), item.number).await
    }

    async fn set_label(&self, item: &ItemRef, label: Label<'_>, present: bool) -> Result<()> {
        let (gitea, repo) = (&self.client, item.repo.path());
        let mut there = gitea.issue(repo, item.number).await?.labels;
        there.retain(|other| other.name == label.name);
        if !present {
            for label in &there {
                gitea.remove_label(repo, item.number, label.id).await?;
            }
        } else if there.is_empty() {
            let creating = CREATING_LABEL.lock().await;
            let label = match gitea.labels(repo).await?.into_iter().find(|other| other.name == label.name) {
                Some(label) => label,
                None => gitea.create_label(repo, label).await?,
            };
            drop(creating);
            gitea.add_label(repo, item.number, label.id).await?;
        }
        Ok(())
    }

    async fn comments(&self, item: &ItemRef) -> Result<Vec<Comment>> {
        Ok(self
            .client
            .comments(item.repo.path(), item.number)
            .await?
            .into_iter()
            .map(convert::comment)
            .collect())
    }

    async fn comment(&self, item: &ItemRef, body: &str) -> Result<Comment> {
        self.client.comment(item.repo.path(), item.number, body).await.map(convert::comment)
    }

    async fn edit_comment(&self, item: &ItemRef, comment: u64, body: &str) -> Result<Comment> {
        self.client.edit_comment(item.repo.path(), comment, body).await.map(convert::comment)
    }

    async fn delete_comment(&self, item: &ItemRef, comment: u64) -> Result<()> {
        self.client.delete_comment(item.repo.path(), comment).await
    }

    async fn attachments(&self, item: &ItemRef, comment: u64) -> Result<Vec<Attachment>> {
        self.client.attachments(item.repo.path(), comment).await
    }

    async fn attach(&self, item: &ItemRef, comment: u64, name: &str, content: &[u8]) -> Result<()> {
        self.client.attach(item.repo.path(), comment, name, content).await
    }

    async fn detach(&self, item: &ItemRef, comment: u64, attachment: u64) -> Result<()> {
        self.client.detach(item.repo.path(), comment, attachment).await
    }

    async fn download(&self, uuid: &str, limit: usize) -> Result<Vec<u8>> {
        self.client.download(uuid, limit).await
    }

    async fn texts_since(&self, repo: &RepoRef, since: DateTime<Utc>, page: usize) -> Result<Vec<Text>> {
        let (issues, comments) = self.client.texts_since(repo.path(), since, page).await?;
        let issues = issues.into_iter().map(|issue| convert::issue(repo, issue).into());
        Ok(issues.chain(comments.into_iter().map(|comment| convert::comment(comment).into())).collect())
    }

    async fn review_texts(&self, pull: &Issue, wanted: TextFilter<'_>) -> Result<Vec<Text>> {
        activity::review_texts(&self.client, pull, wanted).await
    }

    async fn pull(&self, item: &ItemRef) -> Result<Pull> {
        Ok(convert::pull(&item.repo, self.client.pull(item.repo.path(), item.number).await?))
    }

    async fn find_open_pull(&self, repo: &RepoRef, head: &str) -> Result<Option<Pull>> {
        Ok(self.client.open_pull_from(repo.path(), head).await?.map(|pull| convert::pull(repo, pull)))
    }

    async fn open_pull(&self, repo: &RepoRef, pull: NewPull<'_>) -> Result<Pull> {
        match self.client.open_pull(repo.path(), pull).await {
            // A try whose answer was lost may arrive between the caller's look and this request.
            Err(exists @ ForgeError::Refused { status: 409, .. }) => {
                self.find_open_pull(repo, pull.head).await?.ok_or(exists)
            }
            opened => Ok(convert::pull(repo, opened?)),
        }
    }

    async fn edit_pull(&self, item: &ItemRef, title: &str, body: &str) -> Result<Pull> {
        Ok(convert::pull(
            &item.repo,
            self.client.edit_pull(item.repo.path(), item.number, title, body).await?,
        ))
    }

    async fn diff(&self, item: &ItemRef, limit: usize) -> Result<(String, bool)> {
        self.client.diff(item.repo.path(), item.number, limit).await
    }

    async fn request_review(&self, item: &ItemRef, login: &str) -> Result<()> {
        self.client.request_review(item.repo.path(), item.number, login).await
    }

    async fn reviews(&self, item: &ItemRef) -> Result<Vec<Review>> {
        activity::reviews(&self.client, item).await
    }

    async fn line_comment(&self, item: &ItemRef, comment: u64) -> Result<Option<ReviewComment>> {
        activity::line_comment(&self.client, item, comment).await
    }

    async fn review(
        &self,
        pull: &Pull,
        verdict: Verdict,
        body: &str,
        lines: &[NewLineComment],
    ) -> Result<Review> {
        review::send(&self.client, pull, verdict, body, lines).await
    }

    async fn set_status(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        passed: bool,
        description: &str,
    ) -> Result<()> {
        self.client.set_status(repo.path(), commit.as_str(), passed, description).await
    }

    async fn checks(&self, repo: &RepoRef, commit: &CommitId) -> Result<Checks> {
        self.client.checks(repo.path(), commit.as_str()).await
    }

    async fn each_check(&self, repo: &RepoRef, commit: &CommitId) -> Result<Vec<Check>> {
        checks::each(&self.client, repo, commit).await
    }

    async fn check_log(
        &self,
        repo: &RepoRef,
        commit: &CommitId,
        check: &Check,
        job: Option<u64>,
        limit: usize,
    ) -> Result<Option<String>> {
        checks::log(&self.client, repo, commit, check, job, limit).await
    }

    async fn open_pulls(&self, repo: &RepoRef) -> Result<Vec<Pull>> {
        Ok(self
            .client
            .open_pulls(repo.path())
            .await?
            .into_iter()
            .map(|pull| convert::pull(repo, pull))
            .collect())
    }

    async fn last_push(&self, pull: &Pull) -> Result<Option<Act>> {
        activity::last_push(&self.client, pull).await
    }

    async fn merge(
        &self,
        item: &ItemRef,
        head: &CommitId,
        style: MergeStyle,
        title: &str,
    ) -> Result<MergeOutcome> {
        merge::merge(
            &self.client,
            item,
            MergeOrder { style, head_commit_id: head.as_str(), title, message: "" },
        )
        .await
    }
}

#[async_trait]
impl ForgeAdmin for GiteaForge {
    async fn closed_issues_by(&self, repo: &RepoRef, login: &str) -> Result<Vec<Issue>> {
        let issues = self.client.closed_issues_by(repo.path(), login).await?;
        Ok(issues.into_iter().map(|issue| convert::issue(repo, issue)).collect())
    }

    async fn missing_webhook_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>> {
        let hooks = self.client.hooks(repo.path()).await?;
        let ours =
            hooks.iter().filter(|hook| hook.active && hook.config.get("url").is_some_and(|to| to == url));
        Ok(ours.map(Hook::missing_events).min_by_key(Vec::len).unwrap_or_default())
    }

    async fn missing_trigger_events(&self, repo: &RepoRef, url: &str) -> Result<Vec<&'static str>> {
        let hooks = self.client.hooks(repo.path()).await?;
        let ours =
            hooks.iter().filter(|hook| hook.active && hook.config.get("url").is_some_and(|to| to == url));
        let missing = |hook: &Hook| {
            let mut missing = hook.missing_trigger_events();
            if self.kind == ForgeKind::Forgejo {
                // It sends nothing for a commit status, and has an event of its own for a failed run.
                missing.retain(|event| !matches!(*event, "status" | "workflow_job"));
                missing.extend(
                    Some(signals::RUN_FAILED).filter(|event| !hook.events.iter().any(|it| it == event)),
                );
            }
            missing
        };
        Ok(ours.map(missing).min_by_key(Vec::len).unwrap_or_default())
    }
}
