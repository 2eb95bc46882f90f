//! The door for the forge's webhooks.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue};
use hopgate_forge_mirror::{
    ForgeName, WebhookError,
    model::{ForgeEvent, Repo},
    webhook::{EVENT_HEADER, SIGNATURE_HEADER},
};
use hopgate_tasks::{Error, Result};
use secrecy::ExposeSecret;

use crate::{
    dispatcher::Dispatcher,
    environment::ahead,
    mirror::{Mirror, inbound, triggers},
};

impl Dispatcher {
    /// [`Dispatcher::forge_webhook`] for a default forge that is Gitea, from the two headers that it needs.
    pub async fn webhook(&self, event: &str, signature: &str, body: &[u8]) -> Result<()> {
        let mut headers = HeaderMap::new();
        for (name, value) in [(EVENT_HEADER, event), (SIGNATURE_HEADER, signature)] {
            if let Ok(value) = HeaderValue::from_str(value) {
                headers.insert(name, value);
            }
        }
        self.forge_webhook(&ForgeName::default(), &headers, body).await
    }

    /// Checks a webhook delivery from a forge, and returns once it is stored.
    ///
    /// A wrong signature is [`Error::Forbidden`]. An event of an unknown kind or shape is skipped.
    pub async fn forge_webhook(&self, forge: &ForgeName, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        let mirror = Mirror::required(&self.store, forge)?;
        let secret = mirror.forge.settings().webhook_secret.as_ref().map_or("", ExposeSecret::expose_secret);
        let events = match mirror.forge.client().read_webhook(secret.as_bytes(), headers, body) {
            Ok(events) => events,
            Err(error @ WebhookError::Signature) => {
                return Err(Error::Forbidden(
                    error.to_string().replace("`forge.", &format!("`{}.", forge.table())),
                ));
            }
            Err(error @ WebhookError::NotJson) => return Err(Error::Invalid(error.to_string())),
            Err(error) => {
                tracing::warn!(%error, "a webhook was skipped");
                return Ok(());
            }
        };
        for event in events {
            triggers::wake(&self.store, &event).await?;
            match event {
                ForgeEvent::Item(event) => inbound::receive(&mirror, event).await?,
                ForgeEvent::DefaultBranchPushed(repo) => self.prepare_ahead(&mirror, repo),
                ForgeEvent::PullChanged(pull) => inbound::pull_changed(&mirror, &pull).await?,
                ForgeEvent::BranchPushed(_)
                | ForgeEvent::CheckEnded { .. }
                | ForgeEvent::JobFailed(..)
                | _ => {}
            }
        }
        Ok(())
    }

    /// Nothing is stored: if this is lost, the next poll or task prepares the snapshot.
    fn prepare_ahead(&self, mirror: &Mirror, repo: Repo) {
        let (forge, environments) = (Arc::clone(&mirror.forge), Arc::clone(&self.environments));
        self.store.shutdown().spawn(async move {
            if let Ok(Some((_, name))) = forge.watch_of(&repo).await {
                ahead::pushed(&environments, name);
            }
        });
    }
}
