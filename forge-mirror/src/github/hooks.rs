//! Which events a repository's webhooks, or the App's own, leave out.

use hopgate_refs::RepoRef;
use serde::{Deserialize, Serialize};

use super::{
    accounts,
    client::GitHub,
    repos,
    server::{Result, Scope, if_found},
};
use crate::error::ForgeError;

pub(crate) const MIRROR_EVENTS: [&str; 5] =
    ["issues", "issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment"];
pub(crate) const TRIGGER_EVENTS: [&str; 3] = ["check_run", "push", "status"];

#[derive(Serialize, Deserialize)]
struct Hook {
    active: bool,
    events: Vec<String>,
    config: Config,
}

#[derive(Serialize, Deserialize)]
struct Config {
    url: Option<String>,
}

pub(super) async fn missing(
    hub: &GitHub,
    repo: &RepoRef,
    url: &str,
    needed: &[&'static str],
) -> Result<Vec<&'static str>> {
    let is_ours = |config: &Config| config.url.as_deref() == Some(url);
    let lacks = |events: &[String]| {
        Vec::from_iter(
            needed.iter().copied().filter(|needed| !events.iter().any(|sent| sent == needed || sent == "*")),
        )
    };
    if hub.app().is_some() {
        let own = if_found(hub.get::<Config>(hub.server.call(Scope::App, ["app", "hook", "config"])).await)?;
        if own.as_ref().is_some_and(is_ours) {
            return Ok(lacks(&accounts::own_app(hub).await?.events));
        }
    }
    let Some(hooks) = if_found(hub.list::<Hook>(hub.in_repo(repo, "hooks")?).await)? else {
        // GitHub hides them from all but an admin.
        repos::one(hub, repo).await?;
        return Err(ForgeError::Forbidden("only the repository's admins may list its webhooks".into()));
    };
    let ours = hooks.iter().filter(|hook| hook.active && is_ours(&hook.config));
    Ok(ours.map(|hook| lacks(&hook.events)).min_by_key(Vec::len).unwrap_or_default())
}
