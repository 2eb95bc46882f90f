//! Issues, their comments, labels and timeline.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::http::{Gitea, Result, split_repo, with_since};
use crate::{
    error::ForgeError,
    gitea::types::{Comment, Issue, Label, TimelineEvent},
    http::{json, unreachable},
    model,
};

impl Gitea {
    /// One issue or pull request.
    pub async fn issue(&self, repo: &str, number: u64) -> Result<Issue> {
        self.get(self.in_repo(repo, &format!("issues/{number}"))?).await
    }

    /// The issues and pull requests, open or closed, on which anything happened at or after `since`.
    pub async fn issues_since(&self, repo: &str, since: DateTime<Utc>) -> Result<Vec<Issue>> {
        let mut url = with_since(self.in_repo(repo, "issues")?, since);
        url.query_pairs_mut().append_pair("state", "all");
        self.list(url).await
    }

    /// Opens an issue.
    pub async fn open_issue(&self, repo: &str, title: &str, body: &str) -> Result<Issue> {
        self.write(Method::POST, self.in_repo(repo, "issues")?, json!({ "title": title, "body": body })).await
    }

    /// Replaces an issue's body, and closes it.
    pub async fn close_issue(&self, repo: &str, number: u64, body: &str) -> Result<Issue> {
        let url = self.in_repo(repo, &format!("issues/{number}"))?;
        self.write(Method::PATCH, url, json!({ "body": body, "state": "closed" })).await
    }

    pub(crate) async fn set_open(&self, repo: &str, number: u64, is_open: bool) -> Result<()> {
        let (url, state) =
            (self.in_repo(repo, &format!("issues/{number}"))?, if is_open { "open" } else { "closed" });
        self.send(Method::PATCH, url, &json!({ "state": state })).await.map(drop)
    }

    /// Deletes an issue. Only a repository's admin may.
    pub async fn delete_issue(&self, repo: &str, number: u64) -> Result<()> {
        self.call(Method::DELETE, self.in_repo(repo, &format!("issues/{number}"))?, |request| request)
            .await
            .map(drop)
    }

    /// The closed issues that `login` opened.
    pub async fn closed_issues_by(&self, repo: &str, login: &str) -> Result<Vec<Issue>> {
        let mut url = self.in_repo(repo, "issues")?;
        url.query_pairs_mut().extend_pairs([("state", "closed"), ("type", "issues"), ("created_by", login)]);
        self.list(url).await
    }

    /// All comments of an issue, oldest first. Reviews and their line comments are not among them.
    pub async fn comments(&self, repo: &str, number: u64) -> Result<Vec<Comment>> {
        let url = self.in_repo(repo, &format!("issues/{number}/comments"))?;
        let comments = self.list_at_once(url, |comment: &Comment| comment.id).await;
        self.unless_deleted(repo, number, comments).await
    }

    /// The comments of a whole repository that were written or edited at or after `since`, oldest first.
    pub async fn comments_since(&self, repo: &str, since: DateTime<Utc>) -> Result<Vec<Comment>> {
        self.list(with_since(self.in_repo(repo, "issues/comments")?, since)).await
    }

    /// Adds a comment. Gitea has no idempotency: after an error, look for its [`Marker`](crate::Marker).
    pub async fn comment(&self, repo: &str, number: u64, body: &str) -> Result<Comment> {
        let url = self.in_repo(repo, &format!("issues/{number}/comments"))?;
        let comment = self.write(Method::POST, url, json!({ "body": body })).await;
        self.unless_deleted(repo, number, comment).await
    }

    /// Replaces a comment's body.
    pub async fn edit_comment(&self, repo: &str, id: u64, body: &str) -> Result<Comment> {
        self.write(
            Method::PATCH,
            self.in_repo(repo, &format!("issues/comments/{id}"))?,
            json!({ "body": body }),
        )
        .await
    }

    /// Deletes a comment.
    pub async fn delete_comment(&self, repo: &str, id: u64) -> Result<()> {
        let url = self.in_repo(repo, &format!("issues/comments/{id}"))?;
        self.call(Method::DELETE, url, |request| request).await.map(drop)
    }

    /// What happened on an issue at or after `since`, oldest first.
    pub async fn timeline(
        &self,
        repo: &str,
        number: u64,
        since: DateTime<Utc>,
    ) -> Result<Vec<TimelineEvent>> {
        // Gitea drops line comments from a page after cutting it. Only the reviews tell how many there are.
        let reviews = match self.reviews_and_drafts(repo, number).await {
            Err(ForgeError::NotFound) => Vec::new(),
            reviews => reviews?,
        };
        let lines = reviews.iter().fold(0, |sum: u64, review| sum.saturating_add(review.comments_count));
        let url = with_since(self.in_repo(repo, &format!("issues/{number}/timeline"))?, since);
        let events = self.list_with_gaps(url, lines.try_into().unwrap_or(usize::MAX)).await;
        self.unless_deleted(repo, number, events).await
    }

    /// The ids of an issue's comments that were ever edited, with 0 for its body.
    ///
    /// The API does not tell, so this asks what the web page asks. `None` where that needs a sign-in, as
    /// in a private repository.
    pub async fn edited_texts(&self, repo: &str, number: u64) -> Result<Option<HashSet<u64>>> {
        #[derive(Deserialize)]
        struct Overview {
            #[serde(rename = "editedHistoryCountMap")]
            edits: HashMap<u64, u64>,
        }
        let (owner, name) = split_repo(repo)?;
        let url = self.url([owner, name, "issues", &number.to_string(), "content-history", "overview"]);
        let response = self.http.get(url).send().await.map_err(unreachable)?;
        Ok(json::<Overview>(response).await.ok().map(|overview| overview.edits.into_keys().collect()))
    }

    /// The repository's own labels.
    pub async fn labels(&self, repo: &str) -> Result<Vec<Label>> {
        self.list(self.in_repo(repo, "labels")?).await
    }

    /// Makes the label [`HELD_LABEL`](model::HELD_LABEL). If there is one, Gitea makes a second.
    pub async fn create_held_label(&self, repo: &str) -> Result<Label> {
        self.create_label(repo, model::Label::HELD).await
    }

    pub(crate) async fn create_label(&self, repo: &str, label: model::Label<'_>) -> Result<Label> {
        let label = json!({ "name": label.name, "color": label.color, "description": label.description });
        self.write(Method::POST, self.in_repo(repo, "labels")?, label).await
    }

    /// Puts a label on an issue. Harmless if it is there.
    pub async fn add_label(&self, repo: &str, number: u64, label: u64) -> Result<()> {
        let url = self.in_repo(repo, &format!("issues/{number}/labels"))?;
        self.write::<IgnoredAny>(Method::POST, url, json!({ "labels": [label] })).await.map(drop)
    }

    /// Takes a label off an issue. Harmless if it is not there.
    pub async fn remove_label(&self, repo: &str, number: u64, label: u64) -> Result<()> {
        let url = self.in_repo(repo, &format!("issues/{number}/labels/{label}"))?;
        self.call(Method::DELETE, url, |request| request).await.map(drop)
    }

    /// Gitea answers 500 for the comments and timeline of a deleted issue, which would read as "try later".
    async fn unless_deleted<T>(&self, repo: &str, number: u64, result: Result<T>) -> Result<T> {
        if matches!(result, Err(ForgeError::Busy { status: 500, .. }))
            && matches!(self.issue(repo, number).await, Err(ForgeError::NotFound))
        {
            return Err(ForgeError::NotFound);
        }
        result
    }
}
