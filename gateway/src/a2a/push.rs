//! Push notifications: their four settings methods, and the POST itself. Order and retries are dispatch's.
//!
//! A webhook holds its owner's credentials, so no other member of the thread can read, replace or delete it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use hopgate_agent_cards::{
    Version, legacy, split,
    v1::{A2AError, StreamResponse, TaskPushNotificationConfig as Webhook, error_code},
};
use hopgate_dispatch::{Event, PushConfig, Scope, Snapshot, Undelivered, Update};
use reqwest::header::{self, HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    call::Call,
    negotiation::A2A_JSON,
    wire::{self, Translator},
};
use crate::{error::ApiError, outbound::Outbound};

/// The id of a webhook that came without one: with a message, or in 0.3, where a second replaces the first.
pub(super) const DEFAULT_ID: &str = "default";
const FIELD_SIZE: usize = 8 << 10;
const ID_SIZE: usize = 256;
const LONGEST_WAIT: Duration = Duration::from_mins(5);

/// A webhook as the ledger keeps it.
#[derive(Serialize, Deserialize)]
struct StoredWebhook {
    owner: String,
    /// The version that set it, which is the one that its receiver reads.
    version: Version,
    webhook: Webhook,
}

/// Names a task's webhook. 0.3 may leave the id out, and then means the first.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WebhookId {
    task_id: String,
    id: Option<String>,
}

impl Call<'_> {
    pub(super) async fn create_push(&self, webhook: Webhook) -> Result<Value, ApiError> {
        let task_id = webhook.task_id.clone();
        if task_id.is_empty() {
            return Err(ApiError::invalid("`taskId` is missing"));
        }
        // Another client's task is "not found" before anything is said about the address.
        self.own_webhooks(&task_id).await?;
        let unnamed = if self.version == Version::V03 {
            DEFAULT_ID.to_owned()
        } else {
            uuid::Uuid::new_v4().to_string()
        };
        let (config, webhook) = self.vetted_push(webhook, &unnamed).await?;
        self.checked(self.gateway.dispatcher.set_push_config(&self.identity.caller, &task_id, config).await)?;
        Ok(json!(webhook))
    }

    pub(super) async fn get_push(&self, which: WebhookId) -> Result<Value, ApiError> {
        let mut all = self.own_webhooks(&which.task_id).await?.into_iter();
        let found = all.find(|webhook| which.id.is_none() || webhook.id == which.id);
        Ok(json!(
            found.ok_or_else(|| A2AError::new(
                error_code::TASK_NOT_FOUND,
                "the task has no such push config"
            ))?
        ))
    }

    pub(super) async fn list_push(&self, which: WebhookId) -> Result<Value, ApiError> {
        Ok(json!({ "configs": self.own_webhooks(&which.task_id).await?, "nextPageToken": "" }))
    }

    pub(super) async fn delete_push(&self, which: WebhookId) -> Result<Value, ApiError> {
        let key = self.key(&which.id.ok_or_else(|| ApiError::invalid("the push config's id is missing"))?);
        self.checked(
            self.gateway.dispatcher.delete_push_config(&self.identity.caller, &which.task_id, &key).await,
        )?;
        Ok(json!({}))
    }

    /// Checks a webhook now, so that its owner learns of a mistake and need not wait for calls that never come.
    pub(super) async fn vetted_push(
        &self,
        mut webhook: Webhook,
        unnamed: &str,
    ) -> Result<(PushConfig, Webhook), ApiError> {
        self.require(Scope::Write)?;
        let id = webhook.id.take().filter(|id| !id.is_empty()).unwrap_or_else(|| unnamed.to_owned());
        if id.len() > ID_SIZE || id.contains(char::is_control) {
            return Err(ApiError::invalid(format!(
                "a push config's id has at most {ID_SIZE} bytes and no control characters"
            )));
        }
        credentials(&webhook).map_err(ApiError::invalid)?;
        let vetted = self.gateway.outbound.vet(&webhook.url).await;
        vetted.map_err(|error| ApiError::invalid(format!("the push config's URL is refused: {error}")))?;
        let key = self.key(&id);
        (webhook.id, webhook.tenant) = (Some(id), None);
        let stored = StoredWebhook { owner: self.identity.caller.id.clone(), version: self.version, webhook };
        Ok((PushConfig::new(key, json!(stored)), stored.webhook))
    }

    async fn own_webhooks(&self, task_id: &str) -> Result<Vec<Webhook>, ApiError> {
        let caller = &self.identity.caller;
        let all = self.checked(self.gateway.dispatcher.push_configs(caller, task_id).await)?;
        let own = all
            .into_iter()
            .filter_map(|config| StoredWebhook::deserialize(config.body).ok())
            .filter(|stored| stored.owner == caller.id);
        Ok(own.map(|stored| Webhook { task_id: task_id.to_owned(), ..stored.webhook }).collect())
    }

    /// Two callers can each use the same id.
    fn key(&self, id: &str) -> String {
        format!("{:.32}-{id}", hex::encode(Sha256::digest(&self.identity.caller.id)))
    }
}

fn credentials(webhook: &Webhook) -> Result<HeaderMap, String> {
    let authorization = webhook.authentication.as_ref().and_then(|given| {
        let scheme = if given.scheme.is_empty() || given.scheme.eq_ignore_ascii_case("bearer") {
            "Bearer"
        } else {
            &given.scheme
        };
        Some(format!(
            "{scheme} {}",
            given.credentials.as_ref().filter(|credentials| !credentials.is_empty())?
        ))
    });
    let mut headers = HeaderMap::new();
    for (name, text) in
        [("authorization", authorization), ("x-a2a-notification-token", webhook.token.clone())]
    {
        let Some(text) = text.filter(|text| !text.is_empty()) else { continue };
        let value = HeaderValue::from_str(&text).ok().filter(|value| value.len() <= FIELD_SIZE);
        headers.insert(name, value.ok_or(format!("the token and the credentials must each fit an HTTP header: one line of up to {FIELD_SIZE} bytes"))?);
    }
    Ok(headers)
}

/// Calls webhooks.
pub(crate) struct Pusher(pub(crate) Arc<Outbound>);

#[async_trait]
impl hopgate_dispatch::Pusher for Pusher {
    fn needs_whole_task(&self, config: &PushConfig, update: &Update) -> bool {
        matches!(update.event, Event::Status(_))
            && StoredWebhook::deserialize(&config.body).is_ok_and(|stored| stored.version == Version::V03)
    }

    async fn push(
        &self,
        config: &PushConfig,
        snapshot: &Snapshot,
        update: &Update,
        first_text: bool,
    ) -> Result<(), Undelivered> {
        let StoredWebhook { version, webhook, .. } = StoredWebhook::deserialize(&config.body)
            .map_err(|_| Undelivered::Never("the push config cannot be read".into()))?;
        if version == Version::V03 {
            // 0.3 posts the whole task. If that has moved on, the later change will post it.
            if !matches!(&update.event, Event::Status(status) if status.state == snapshot.task.state) {
                return Ok(());
            }
            let task = json!(StreamResponse::Task(wire::task(snapshot.clone(), None)));
            return self.post(&webhook, "application/json", &legacy::downgrade_item(task, false)).await;
        }
        let mut translator = Translator::new(snapshot);
        translator.replying = !first_text && matches!(update.event, Event::Text(_));
        for item in translator.translate(update).into_iter().flat_map(split) {
            self.post(&webhook, A2A_JSON, &json!(item)).await?;
        }
        Ok(())
    }
}

impl Pusher {
    /// Its errors name the receiver's origin only: a webhook's path is often its secret.
    async fn post(&self, webhook: &Webhook, content_type: &str, body: &Value) -> Result<(), Undelivered> {
        let url = self.0.vet(&webhook.url).await.map_err(|error| Undelivered::Never(error.to_string()))?;
        let receiver = url.origin().ascii_serialization();
        let unreachable = |error: reqwest::Error| {
            Undelivered::Later(format!(
                "{receiver} cannot be reached: {:#}",
                anyhow::Error::from(error.without_url())
            ))
        };
        let request = self.0.request(reqwest::Method::POST, url).map_err(unreachable)?;
        let request = request
            .headers(credentials(webhook).map_err(Undelivered::Never)?)
            .header(header::CONTENT_TYPE, content_type);
        let response = request.body(body.to_string()).send().await.map_err(unreachable)?;
        let problem = format!("{receiver} answered {}", response.status());
        let wait =
            response.headers().get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
        match (response.status().as_u16(), wait) {
            (200..300, _) => Ok(()),
            (429 | 503, Some(seconds)) => {
                Err(Undelivered::After(problem, Duration::from_secs(seconds).min(LONGEST_WAIT)))
            }
            (408 | 425 | 429 | 500.., _) => Err(Undelivered::Later(problem)),
            _ => Err(Undelivered::Never(problem)),
        }
    }
}
