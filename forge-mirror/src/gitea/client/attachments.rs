//! The files of issues and comments.
//!
//! Invariant: a download's address is made here from a UUID, and never taken from a text or an answer.

use chrono::{DateTime, Utc};
use reqwest::{Method, multipart};

use super::http::{Gitea, Result, with_since};
use crate::{
    error::ForgeError,
    gitea::types::{Comment, Issue},
    http::read_up_to,
    links::is_uuid,
    model::Attachment,
};

impl Gitea {
    /// A comment's attachments. Gitea leaves them out of its answer to an edit.
    pub async fn attachments(&self, repo: &str, comment: u64) -> Result<Vec<Attachment>> {
        let url = self.in_repo(repo, &format!("issues/comments/{comment}/assets"))?;
        self.list_at_once(url, |file: &Attachment| file.id).await
    }

    /// Attaches a file to a comment. Gitea goes by the name's ending, and by default refuses source code.
    pub async fn attach(&self, repo: &str, comment: u64, name: &str, content: &[u8]) -> Result<()> {
        let mut url = self.in_repo(repo, &format!("issues/comments/{comment}/assets"))?;
        // Unlike the form's file name, this one arrives as it is.
        url.query_pairs_mut().append_pair("name", name);
        let form = || {
            let file = multipart::Part::bytes(content.to_vec()).file_name(name.to_owned());
            multipart::Form::new().part("attachment", file)
        };
        self.call(Method::POST, url, |request| request.multipart(form())).await.map(drop)
    }

    /// Deletes one of a comment's attachments.
    pub async fn detach(&self, repo: &str, comment: u64, attachment: u64) -> Result<()> {
        let url = self.in_repo(repo, &format!("issues/comments/{comment}/assets/{attachment}"))?;
        self.call(Method::DELETE, url, |request| request).await.map(drop)
    }

    /// An attachment's bytes, if there are at most `limit`. Any that the account can see is served, so the
    /// caller must know whose it is.
    pub async fn download(&self, uuid: &str, limit: usize) -> Result<Vec<u8>> {
        if !is_uuid(uuid) {
            return Err(ForgeError::Invalid("an attachment is named by its UUID".into()));
        }
        let response = self.call(Method::GET, self.url(["attachments", uuid]), |request| request).await?;
        match read_up_to(response, limit).await? {
            (content, true) => Ok(content),
            (_, false) => Err(ForgeError::TooLarge(limit)),
        }
    }

    /// One page, counted from 1, of the issues and of the comments that changed at or after `since`. Gitea
    /// cannot look an attachment up by its UUID, so this is where to search for one.
    pub async fn texts_since(
        &self,
        repo: &str,
        since: DateTime<Utc>,
        page: usize,
    ) -> Result<(Vec<Issue>, Vec<Comment>)> {
        let mut issues = with_since(self.in_repo(repo, "issues")?, since);
        issues.query_pairs_mut().append_pair("state", "all");
        let comments = with_since(self.in_repo(repo, "issues/comments")?, since);
        let (issues, comments) =
            tokio::try_join!(self.page::<Option<_>>(&issues, page), self.page::<Option<_>>(&comments, page))?;
        Ok((issues.unwrap_or_default(), comments.unwrap_or_default()))
    }
}
