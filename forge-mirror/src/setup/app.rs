//! A GitHub App as GitHub describes it, and the permissions that it needs.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::client::{PlainClient, Result};
use crate::model::User;

/// Each permission and its level. Only teams need one on the organisation.
pub fn app_permissions(has_teams: bool) -> BTreeMap<&'static str, &'static str> {
    let written = ["contents", "issues", "pull_requests", "statuses"].map(|name| (name, "write"));
    let read = ["actions", "checks", "metadata"].into_iter().chain(has_teams.then_some("members"));
    read.map(|name| (name, "read")).chain(written).collect()
}

/// What an App's owner has set.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct AppSettings {
    /// The number on its settings page.
    pub id: u64,
    /// Its name in addresses.
    pub slug: String,
    /// What it asks of each installation.
    #[serde(default)]
    pub permissions: BTreeMap<String, String>,
    html_url: String,
}

impl AppSettings {
    /// The page on which a person installs it.
    pub fn install_url(&self) -> String {
        format!("{}/installations/new", self.html_url)
    }
}

/// An App on one user's or organisation's repositories.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Installation {
    /// What that account has granted.
    #[serde(default)]
    pub permissions: BTreeMap<String, String>,
    /// Set while it can do nothing.
    pub suspended_at: Option<String>,
    /// The page of its settings.
    pub html_url: String,
    /// Whose repositories they are.
    pub account: User,
}

impl PlainClient {
    /// The App that this client is.
    pub async fn app(&self) -> Result<AppSettings> {
        self.get(&["app"]).await
    }

    /// The installation that covers `owner/name`, or for a pattern the owner's.
    pub async fn installation(&self, repo: &str) -> Result<Option<Installation>> {
        let (owner, name) = repo.split_once('/').unwrap_or((repo, "*"));
        if !name.contains('*') {
            return self.find(&["repos", owner, name, "installation"]).await;
        }
        match self.find(&["orgs", owner, "installation"]).await? {
            None => self.find(&["users", owner, "installation"]).await,
            found => Ok(found),
        }
    }

    /// Where the App's own webhook sends to. `None` if it is off.
    pub async fn app_webhook(&self) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Config {
            url: Option<String>,
        }
        let config = self.find::<Config>(&["app", "hook", "config"]).await?;
        Ok(config.and_then(|config| config.url).filter(|url| !url.is_empty()))
    }
}
