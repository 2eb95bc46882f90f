//! Sends a review.

use super::{client::Gitea, convert};
use crate::{
    error::ForgeError,
    model::{NewLineComment, Pull, Review, Verdict},
};

pub(super) async fn send(
    gitea: &Gitea,
    pull: &Pull,
    verdict: Verdict,
    body: &str,
    lines: &[NewLineComment],
) -> Result<Review, ForgeError> {
    let (repo, number, account) = (pull.item.repo.path(), pull.item.number, gitea.whoami().await?);
    // Gitea lets the author of a pull request only comment on it.
    let verdict = if account == pull.user { Verdict::Comment } else { verdict };
    let mut lines = lines.to_vec();
    // Gitea puts the lines into the account's draft and then sends that. A try that failed between left some there.
    let others = if lines.is_empty() { Vec::new() } else { gitea.reviews_and_drafts(repo, number).await? };
    for draft in others.iter().filter(|review| review.state == "PENDING" && review.user == account) {
        let drafted = gitea.review_comments(repo, number, draft.id).await?;
        lines.retain(|line| {
            !drafted.iter().any(|old| {
                let number = if line.is_old { old.original_position } else { old.position };
                (&old.path, number, &old.body) == (&line.path, line.line, &line.body)
            })
        });
    }
    let sent = gitea.send_review(repo, number, pull.head.sha.as_str(), verdict, body, &lines).await?;
    let lines = gitea.review_comments(repo, number, sent.id).await.unwrap_or_default();
    Ok(convert::review(sent, lines.into_iter().map(convert::review_comment).collect()))
}
