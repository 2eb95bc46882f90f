//! Tries an outside issuer for `doctor`.

use super::{keys::KeyCache, provider::Provider};
use crate::config::IssuerConfig;

/// Fetches all that its tokens and a sign-in need, and returns the number of its keys.
pub(crate) async fn probe_issuer(config: &IssuerConfig) -> anyhow::Result<usize> {
    let keys = KeyCache::new(config.url.clone(), config.jwks_url.clone())?;
    if let Some(dashboard) = &config.dashboard {
        Provider::new(keys.discovery.clone()).discover(config, dashboard).await?;
    }
    keys.count().await
}
