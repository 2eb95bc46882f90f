//! A repository's webhooks on GitHub and GitLab.

use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::client::{PlainClient, Result};
use crate::{error::ForgeError, github, http, kind::ForgeKind};

const GITLAB_EVENTS: [&str; 5] =
    ["issues_events", "merge_requests_events", "note_events", "pipeline_events", "push_events"];

/// The events that mentions and triggers need on GitHub.
pub fn github_events() -> Vec<&'static str> {
    github::MIRROR_EVENTS.into_iter().chain(github::TRIGGER_EVENTS).collect()
}

/// One of a repository's webhooks. Its secret cannot be read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Webhook {
    /// Its id in the API.
    pub id: u64,
    /// Where it sends to.
    pub url: String,
    /// Whether nobody has turned it off, nor the forge after failures.
    pub is_active: bool,
    /// Whether it sends every event that we need, as JSON.
    pub is_whole: bool,
}

impl PlainClient {
    /// `None` if this account may not see them.
    pub async fn webhooks(&self, repo: &str) -> Result<Option<Vec<Webhook>>> {
        match self.list::<Value>(&self.hooks_path(repo), &[]).await {
            Err(ForgeError::NotFound | ForgeError::Forbidden(_)) => Ok(None),
            hooks => Ok(Some(hooks?.iter().filter_map(|hook| self.webhook_in(hook)).collect())),
        }
    }

    /// Adds a webhook with all that we need, or makes the one with this `id` so.
    pub async fn set_webhook(
        &self,
        repo: &str,
        id: Option<u64>,
        url: &str,
        secret: &SecretString,
    ) -> Result<()> {
        let secret = secret.expose_secret();
        let (change, hook) = if self.access.kind == ForgeKind::GitLab {
            let mut hook = Map::from_iter(GITLAB_EVENTS.map(|event| (event.to_owned(), json!(true))));
            hook.extend([("url".to_owned(), json!(url)), ("token".to_owned(), json!(secret))]);
            (Method::PUT, Value::Object(hook))
        } else {
            let config = json!({ "url": url, "content_type": "json", "secret": secret });
            (Method::PATCH, json!({ "active": true, "events": github_events(), "config": config }))
        };
        let id = id.map(|id| id.to_string());
        let mut path = self.hooks_path(repo);
        path.extend(id.as_deref());
        self.send(if id.is_some() { change } else { Method::POST }, &path, &[], &hook).await.map(drop)
    }

    /// On GitHub, the status that answered the last delivery of a repository's webhook, or with none of the App's.
    /// It is 0 if no answer came.
    pub async fn last_delivery(&self, webhook: Option<(&str, u64)>) -> Result<Option<u16>> {
        #[derive(Deserialize)]
        struct Delivery {
            status_code: u16,
        }
        let id = webhook.map(|(_, id)| id.to_string());
        let mut path = webhook.map_or_else(|| vec!["app", "hook"], |(repo, _)| self.hooks_path(repo));
        path.extend(id.as_deref().into_iter().chain(["deliveries"]));
        let newest = self.send(Method::GET, &path, &[("per_page", "1")], &Value::Null).await?;
        Ok(http::json::<Vec<Delivery>>(newest).await?.first().map(|delivery| delivery.status_code))
    }

    fn hooks_path<'a>(&self, repo: &'a str) -> Vec<&'a str> {
        match repo.split_once('/').filter(|_| self.access.kind != ForgeKind::GitLab) {
            Some((owner, name)) => vec!["repos", owner, name, "hooks"],
            None => vec!["projects", repo, "hooks"],
        }
    }

    fn webhook_in(&self, hook: &Value) -> Option<Webhook> {
        let text = |pointer: &str| hook.pointer(pointer).and_then(Value::as_str);
        let is_on = |key: &str| hook.get(key).and_then(Value::as_bool) == Some(true);
        let (url, is_active, is_whole) = if self.access.kind == ForgeKind::GitLab {
            let is_active = text("/alert_status").is_none_or(|status| status == "executable");
            (text("/url")?, is_active, GITLAB_EVENTS.into_iter().all(is_on))
        } else {
            let events = hook.get("events")?.as_array()?;
            let is_sent = |event: &str| events.iter().any(|sent| sent == event || sent == "*");
            let is_json = text("/config/content_type") == Some("json");
            (text("/config/url")?, is_on("active"), is_json && github_events().into_iter().all(is_sent))
        };
        Some(Webhook { id: hook.get("id")?.as_u64()?, url: url.to_owned(), is_active, is_whole })
    }
}
