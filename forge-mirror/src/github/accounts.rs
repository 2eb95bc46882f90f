//! Accounts, organisations and teams.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    client::GitHub,
    server::{Result, Scope, if_found},
};
use crate::{error::ForgeError, model::User};

#[derive(Serialize, Deserialize)]
pub(super) struct Account {
    id: u64,
    pub(super) login: String,
    #[serde(rename = "type")]
    kind: String,
}

/// The App that we act as.
#[derive(Serialize, Deserialize)]
pub(super) struct OwnApp {
    slug: String,
    #[serde(default)]
    pub(super) events: Vec<String>,
}

pub(super) async fn own_app(hub: &GitHub) -> Result<OwnApp> {
    hub.get(hub.server.call(Scope::App, ["app"])).await
}

pub(super) async fn whoami(hub: &GitHub) -> Result<User> {
    match hub.app() {
        Some(_) => Ok(User { login: format!("{}[bot]", own_app(hub).await?.slug) }),
        None => hub.get(hub.server.call(Scope::Public, ["user"])).await,
    }
}

/// GitHub knows a commit by this address whatever the account's own is, and never refuses it as private.
pub(super) async fn own_address(hub: &GitHub) -> Result<(String, String)> {
    let login = whoami(hub).await?.login;
    let id = if_found(named(hub, &login).await)?.map(|own| format!("{}+", own.id)).unwrap_or_default();
    let host = hub.server.web.host_str().unwrap_or_default().trim_start_matches("www.");
    let address = format!("{id}{login}@users.noreply.{host}");
    Ok((login, address))
}

pub(super) async fn named(hub: &GitHub, name: &str) -> Result<Account> {
    hub.get(hub.server.call(Scope::Public, ["users", checked(name)?])).await
}

pub(super) async fn is_organisation(hub: &GitHub, name: &str) -> Result<bool> {
    Ok(if_found(named(hub, name).await)?.is_some_and(|account| account.kind == "Organization"))
}

/// `team` is the name in the team's address.
pub(super) async fn team_members(hub: &GitHub, org: &str, team: &str) -> Result<Vec<User>> {
    let path = ["orgs", checked(org)?, "teams", checked(team)?, "members"];
    hub.list(hub.server.call(Scope::Owner(org.to_lowercase()), path)).await
}

/// The time on GitHub's clock. Every answer tells it, so this seldom costs a call.
pub(super) async fn now(hub: &GitHub) -> Result<DateTime<Utc>> {
    if hub.server.now().is_none() {
        whoami(hub).await?;
    }
    Ok(hub.server.now().unwrap_or_else(Utc::now))
}

/// An address would lose a name of nothing but dots, and so lead elsewhere.
pub(super) fn checked(name: &str) -> Result<&str> {
    name.contains(|c| c != '.').then_some(name).ok_or(ForgeError::NotFound)
}
