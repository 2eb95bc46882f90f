//! Fetches what an outside issuer publishes: its metadata, and the documents that this names.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{config::Address, outbound};

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const DOCUMENT_SIZE: usize = 1 << 20;

/// What is read of an issuer's metadata.
#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) issuer: Option<String>,
    pub(super) jwks_uri: Option<String>,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: Option<String>,
    pub(super) userinfo_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

/// An issuer's address, and the HTTP client for it.
#[derive(Clone)]
pub(super) struct Discovery {
    pub(super) issuer: Address,
    pub(super) http: reqwest::Client,
}

impl Discovery {
    pub(super) fn new(issuer: Address) -> reqwest::Result<Self> {
        let builder = outbound::builder().timeout(FETCH_TIMEOUT);
        let http = if issuer.is_loopback() { builder.no_proxy() } else { builder }.build()?;
        Ok(Self { issuer, http })
    }

    /// Tries OpenID Connect's place for the metadata, then OAuth's (RFC 8414).
    pub(super) async fn metadata(&self) -> anyhow::Result<Metadata> {
        let (origin, path) =
            (self.issuer.0.origin().ascii_serialization(), self.issuer.0.path().trim_end_matches('/'));
        match self.document(&format!("{origin}{path}/.well-known/openid-configuration")).await {
            Ok(metadata) => Ok(metadata),
            Err(first) => self
                .document(&format!("{origin}/.well-known/oauth-authorization-server{path}"))
                .await
                .map_err(|_| first),
        }
    }

    pub(super) async fn document<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        let response = self.http.get(url).send().await?.error_for_status()?;
        let body = outbound::read(response, DOCUMENT_SIZE).await?;
        serde_json::from_slice(&body).with_context(|| format!("{url} is not JSON"))
    }
}

/// The address in the metadata's field `name`, which must be HTTPS or on loopback.
pub(super) fn endpoint(name: &str, url: Option<String>) -> anyhow::Result<Address> {
    let url = url.with_context(|| format!("its metadata has no `{name}`"))?;
    let url = Address::try_from(url).map_err(anyhow::Error::msg).with_context(|| format!("its `{name}`"))?;
    ensure!(!url.is_exposed(), "its `{name}` is served without TLS, at {}", url.0);
    Ok(url)
}
