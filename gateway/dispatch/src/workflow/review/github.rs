//! A loop's writes on a GitHub that the config does not name, as the gateway user's own account.
//!
//! Nothing is mirrored there, so no outbox stands between the loop and the forge.

use std::sync::Arc;

use hopgate_forge_mirror::{
    Audience, Forge, ForgeAccess, ForgeError, ForgeKind, NewPull, connect, defuse_requests,
    model::{Pull, User},
    render::{self, LARGEST_COMMENT},
};
use hopgate_ledger::{ItemRef, RepoRef};
use url::{Position, Url};

use super::{
    github_token,
    setback::{Attempt, Setback},
};

/// A client for the server at `url`. Nothing is sent yet.
pub(super) async fn sign_in(url: Url) -> Attempt<Arc<dyn Forge>> {
    let token = github_token::find(&url[Position::BeforeHost..Position::AfterPort]).await?;
    connect(&ForgeAccess::new(ForgeKind::GitHub, url, token)).map_err(|error| failed(&error))
}

pub(super) fn failed(error: &ForgeError) -> Setback {
    let remedy = if error.is_temporary() {
        "Resume when it answers again."
    } else {
        "Check `gh auth status` and your rights in the repository."
    };
    Setback::Stop(format!("A request to GitHub failed: {error}. {remedy}"))
}

/// As much of an agent's Markdown as fits, made safe to post. A gateway that watches the repository would take it for
/// the words of the token's owner.
pub(super) fn body(markdown: &str) -> String {
    let mut room = markdown.len().min(LARGEST_COMMENT);
    loop {
        let tamed = defuse_requests(&render::tame(render::cut(markdown, room), true));
        let note =
            if room < markdown.len() { "\n\n*Cut here. The loop's files have the whole text.*" } else { "" };
        let body = Audience::nobody(ForgeKind::GitHub).markdown(&tamed) + note;
        if body.len() <= LARGEST_COMMENT {
            return body;
        }
        room = room * 4 / 5;
    }
}

/// Opens the pull request, or gives the open one this title and body.
pub(super) async fn publish(
    client: &dyn Forge,
    repo: &RepoRef,
    pull: NewPull<'_>,
) -> Result<Pull, ForgeError> {
    match client.find_open_pull(repo, pull.head).await? {
        Some(open) => client.edit_pull(&open.item, pull.title, pull.body).await,
        None => client.open_pull(repo, pull).await,
    }
}

/// Comments once for each `key`. Anyone can type its marker, so that counts only from our own account.
pub(super) async fn comment(
    client: &dyn Forge,
    pull: &ItemRef,
    key: &str,
    text: &str,
) -> Result<(), ForgeError> {
    // In this form, a loop that an earlier version began finds its comments.
    let marker = format!("<!-- hopgate {key} -->");
    for comment in client.comments(pull).await? {
        if comment.body.starts_with(&marker) && is_own(client, &comment.user).await? {
            return Ok(());
        }
    }
    client.comment(pull, &format!("{marker}\n{}", body(text))).await.map(drop)
}

async fn is_own(client: &dyn Forge, author: &User) -> Result<bool, ForgeError> {
    match client.whoami().await {
        Ok(own) => Ok(own.login.eq_ignore_ascii_case(&author.login)),
        // An installation's token cannot ask whose it is. That of Actions has one name, and with another we may repeat.
        Err(ForgeError::Forbidden(_)) => Ok(author.login == "github-actions[bot]"),
        Err(error) => Err(error),
    }
}
