//! Pull requests, their diffs, reviews, checks and merging.

use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http::{Gitea, Result};
use crate::{
    error::ForgeError,
    gitea::types::{Pull, Review, ReviewComment, or_default},
    http::read_up_to,
    model::{CHECK_STATUS, Checks, MergeStyle, NewLineComment, NewPull, Verdict},
};

/// How often a merge is tried while Gitea still checks the pull request, a second apart.
const MERGE_TRIES: u32 = 20;

/// The body of a request to merge.
#[derive(Serialize)]
pub(crate) struct MergeOrder<'a> {
    #[serde(rename = "Do")]
    pub(crate) style: MergeStyle,
    pub(crate) head_commit_id: &'a str,
    #[serde(rename = "MergeTitleField")]
    pub(crate) title: &'a str,
    #[serde(rename = "MergeMessageField")]
    pub(crate) message: &'a str,
}

impl Gitea {
    /// One pull request.
    pub async fn pull(&self, repo: &str, number: u64) -> Result<Pull> {
        self.get(self.in_repo(repo, &format!("pulls/{number}"))?).await
    }

    /// The open pull request from this branch of the repository itself, if there is one.
    pub async fn open_pull_from(&self, repo: &str, head: &str) -> Result<Option<Pull>> {
        // `pulls/{base}/{head}` may answer with a closed one while an open one exists.
        Ok(self
            .open_pulls(repo)
            .await?
            .into_iter()
            .find(|pull| pull.head.name == head && !pull.is_from_fork()))
    }

    pub(crate) async fn open_pulls(&self, repo: &str) -> Result<Vec<Pull>> {
        let mut url = self.in_repo(repo, "pulls")?;
        url.query_pairs_mut().append_pair("state", "open");
        self.list(url).await
    }

    /// Opens a pull request. A second one for the same branches is refused with 409.
    pub async fn open_pull(&self, repo: &str, pull: NewPull<'_>) -> Result<Pull> {
        let NewPull { head, base, title, body } = pull;
        let pull = json!({ "head": head, "base": base, "title": title, "body": body });
        self.write(Method::POST, self.in_repo(repo, "pulls")?, pull).await
    }

    /// Replaces a pull request's title and description.
    pub async fn edit_pull(&self, repo: &str, number: u64, title: &str, body: &str) -> Result<Pull> {
        let url = self.in_repo(repo, &format!("pulls/{number}"))?;
        self.write(Method::PATCH, url, json!({ "title": title, "body": body })).await
    }

    /// The first `limit` bytes of a pull request's diff, and whether that is all of it.
    pub async fn diff(&self, repo: &str, number: u64, limit: usize) -> Result<(String, bool)> {
        let url = self.in_repo(repo, &format!("pulls/{number}.diff"))?;
        let (diff, whole) = read_up_to(self.call(Method::GET, url, |request| request).await?, limit).await?;
        Ok((String::from_utf8_lossy(&diff).into_owned(), whole))
    }

    /// The reviews that have been sent, oldest first.
    pub async fn reviews(&self, repo: &str, number: u64) -> Result<Vec<Review>> {
        Ok(self.reviews_and_drafts(repo, number).await?.into_iter().filter(Review::is_submitted).collect())
    }

    pub(crate) async fn reviews_and_drafts(&self, repo: &str, number: u64) -> Result<Vec<Review>> {
        self.list(self.in_repo(repo, &format!("pulls/{number}/reviews"))?).await
    }

    /// A review's line comments and the answers to them, oldest first.
    pub async fn review_comments(&self, repo: &str, number: u64, review: u64) -> Result<Vec<ReviewComment>> {
        let url = self.in_repo(repo, &format!("pulls/{number}/reviews/{review}/comments"))?;
        let mut comments = self.list_at_once(url, |comment: &ReviewComment| comment.id).await?;
        comments.sort_by_key(|comment| comment.id);
        Ok(comments)
    }

    /// Sends a review of the commit `head`. Each of `lines` is a file, a line in its new version and a remark.
    pub async fn review(
        &self,
        repo: &str,
        number: u64,
        head: &str,
        verdict: Verdict,
        body: &str,
        lines: &[(String, u64, String)],
    ) -> Result<Review> {
        let lines =
            lines.iter().map(|(path, line, body)| NewLineComment::new(path.clone(), *line, body.clone()));
        self.send_review(repo, number, head, verdict, body, &Vec::from_iter(lines)).await
    }

    pub(crate) async fn request_review(&self, repo: &str, number: u64, login: &str) -> Result<()> {
        let url = self.in_repo(repo, &format!("pulls/{number}/requested_reviewers"))?;
        self.send(Method::POST, url, &json!({ "reviewers": [login] })).await.map(drop)
    }

    pub(crate) async fn send_review(
        &self,
        repo: &str,
        number: u64,
        head: &str,
        verdict: Verdict,
        body: &str,
        lines: &[NewLineComment],
    ) -> Result<Review> {
        let event = match verdict {
            Verdict::RequestChanges => "REQUEST_CHANGES",
            Verdict::Comment => "COMMENT",
        };
        let comment = |line: &NewLineComment| {
            let side = if line.is_old { "old_position" } else { "new_position" };
            json!({ "path": line.path, side: line.line, "body": line.body })
        };
        let comments: Vec<Value> = lines.iter().map(comment).collect();
        let review = json!({ "event": event, "commit_id": head, "body": body, "comments": comments });
        self.write(Method::POST, self.in_repo(repo, &format!("pulls/{number}/reviews"))?, review).await
    }

    pub(crate) async fn set_status(
        &self,
        repo: &str,
        commit: &str,
        passed: bool,
        description: &str,
    ) -> Result<()> {
        let state = if passed { "success" } else { "failure" };
        let status = json!({ "context": CHECK_STATUS, "state": state, "description": description });
        self.send(Method::POST, self.in_repo(repo, &format!("statuses/{commit}"))?, &status).await.map(drop)
    }

    /// How others' checks on a commit stand. Gitea's own summary covers one page only, so all are read.
    pub async fn checks(&self, repo: &str, commit: &str) -> Result<Checks> {
        Ok(summarize(&self.statuses(repo, commit).await?))
    }

    pub(crate) async fn statuses(&self, repo: &str, commit: &str) -> Result<Vec<Status>> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(default, deserialize_with = "or_default")]
            statuses: Vec<Status>,
        }
        if commit.is_empty() || !commit.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err(ForgeError::Invalid("a commit is named by its hash".into()));
        }
        let url = self.in_repo(repo, &format!("commits/{commit}/status"))?;
        let mut statuses = self.list_in(url, |page: Page| page.statuses).await?;
        statuses.retain(|status| status.context != CHECK_STATUS);
        Ok(statuses)
    }

    /// [`Gitea::merge`] with a squash.
    pub async fn squash_merge(
        &self,
        repo: &str,
        number: u64,
        head: &str,
        title: &str,
        message: &str,
    ) -> Result<()> {
        self.merge(repo, number, head, MergeStyle::Squash, title, message).await
    }

    /// Merges a pull request into its base, but only while its head is the commit `head`.
    ///
    /// Harmless to repeat. Gitea acts on closing words in `title` and `message`.
    pub async fn merge(
        &self,
        repo: &str,
        number: u64,
        head: &str,
        style: MergeStyle,
        title: &str,
        message: &str,
    ) -> Result<()> {
        let order = MergeOrder { style, head_commit_id: head, title, message };
        self.send_merge(repo, number, &order, &mut false).await
    }

    /// Sets `may_have_landed` once a request has failed in a way that leaves open whether it merged.
    pub(crate) async fn send_merge(
        &self,
        repo: &str,
        number: u64,
        order: &MergeOrder<'_>,
        may_have_landed: &mut bool,
    ) -> Result<()> {
        let refused = |message: &str| Err(ForgeError::Refused { status: 409, message: message.to_owned() });
        let url = self.in_repo(repo, &format!("pulls/{number}/merge"))?;
        let (head, order) = (order.head_commit_id, json!(order));
        for _ in 0..MERGE_TRIES {
            let pull = self.pull(repo, number).await?;
            match pull {
                _ if pull.head.sha != head => return refused("the pull request's head has moved"),
                Pull { merged: true, .. } => return Ok(()),
                Pull { changed_files: Some(0), .. } => return refused("the pull request changes nothing"),
                _ => {}
            }
            let sent = self.send(Method::POST, url.clone(), &order).await;
            *may_have_landed |= sent.as_ref().is_err_and(ForgeError::may_have_landed);
            match sent {
                Err(ForgeError::Refused { status: 405, message }) if message.contains("try again later") => {}
                Err(ForgeError::Busy { status: 500, .. }) => {}
                done => return done.map(drop),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        refused("the pull request conflicts with its base, or Gitea is still checking it")
    }
}

#[derive(Deserialize)]
pub(crate) struct Status {
    pub(crate) context: String,
    pub(crate) status: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) description: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) target_url: String,
}

fn summarize(statuses: &[Status]) -> Checks {
    let named = |wanted: fn(&str) -> bool| -> Vec<String> {
        statuses.iter().filter(|check| wanted(&check.status)).map(|check| check.context.clone()).collect()
    };
    let failing = named(|status| !matches!(status, "success" | "warning" | "skipped" | "pending"));
    let pending = named(|status| status == "pending");
    match (statuses, failing.as_slice(), pending.as_slice()) {
        ([], ..) => Checks::Absent,
        (_, [], []) => Checks::Passing,
        (_, [], _) => Checks::Pending(pending),
        _ => Checks::Failing(failing),
    }
}
