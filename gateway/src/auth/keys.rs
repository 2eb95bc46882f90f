//! An outside issuer's public keys: found by discovery, cached, and fetched again when they rotate.
//!
//! Anyone can send a token with an unknown key id, so refetches are rate-limited. Cached keys outlast an
//! outage of the issuer, but not for ever: a key that was withdrawn must stop working.

use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::Value;

use super::discovery::{Discovery, endpoint};
use crate::config::Address;

const FRESH_FOR: Duration = Duration::from_secs(10 * 60);
const USABLE_FOR: Duration = Duration::from_secs(6 * 60 * 60);
/// Three fetches at once, then one every ten seconds.
const FETCHES: Quota =
    Quota::per_minute(NonZeroU32::new(6).unwrap()).allow_burst(NonZeroU32::new(3).unwrap());

struct Key {
    id: Option<String>,
    /// The only algorithm that the key is for, if it names one.
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

struct Fetched {
    at: Instant,
    keys: Vec<Key>,
}

#[derive(Deserialize)]
struct KeySet {
    #[serde(default)]
    keys: Vec<Value>,
}

/// There are no usable keys, so it is not known whether a token is good.
#[derive(Debug)]
pub(super) struct IssuerDown;

pub(super) struct KeyCache {
    pub(super) discovery: Discovery,
    jwks_url: Option<Address>,
    /// The one set of keys, until it is too old to use.
    cached: Cache<(), Arc<Fetched>>,
    /// Held while fetching, so that many requests share one fetch.
    fetches: tokio::sync::Mutex<DefaultDirectRateLimiter>,
}

impl KeyCache {
    pub(super) fn new(issuer: Address, jwks_url: Option<Address>) -> reqwest::Result<Self> {
        Ok(Self {
            discovery: Discovery::new(issuer)?,
            jwks_url,
            cached: Cache::builder().time_to_live(USABLE_FOR).build(),
            fetches: RateLimiter::direct(FETCHES).into(),
        })
    }

    /// The keys that may have signed a token with this header.
    pub(super) async fn find(self: &Arc<Self>, header: &Header) -> Result<Vec<DecodingKey>, IssuerDown> {
        let seen = self.cached(header);
        if let Some((at, keys)) = seen.filter(|(_, keys)| !keys.is_empty()) {
            if at.elapsed() > FRESH_FOR && self.fetches.try_lock().is_ok() {
                let cache = Arc::clone(self);
                tokio::spawn(async move { cache.refresh(at).await });
            }
            return Ok(keys);
        }
        self.refresh(Instant::now()).await;
        self.cached(header).map(|(_, keys)| keys).ok_or(IssuerDown)
    }

    fn cached(&self, header: &Header) -> Option<(Instant, Vec<DecodingKey>)> {
        let fetched = self.cached.get(&())?;
        let fits = |key: &&Key| {
            (header.kid.is_none() || key.id == header.kid)
                && key.algorithm.is_none_or(|only| only == header.alg)
                && key.key.family().algorithms().contains(&header.alg)
        };
        Some((fetched.at, fetched.keys.iter().filter(fits).map(|key| key.key.clone()).collect()))
    }

    /// Fetches the keys, unless that was done after `since` or too often.
    async fn refresh(&self, since: Instant) {
        let fetches = self.fetches.lock().await;
        let last = self.cached.get(&()).map(|fetched| fetched.at);
        if last.is_some_and(|last| last > since) || fetches.check().is_err() {
            return;
        }
        match self.fetch().await {
            Ok(keys) => self.cached.insert((), Arc::new(Fetched { at: Instant::now(), keys })),
            Err(error) => {
                tracing::warn!(
                    issuer = self.discovery.issuer.base(),
                    "cannot fetch the issuer's keys: {error:#}"
                )
            }
        }
    }

    /// How many usable keys the issuer has now.
    pub(super) async fn count(&self) -> anyhow::Result<usize> {
        Ok(self.fetch().await?.len())
    }

    async fn fetch(&self) -> anyhow::Result<Vec<Key>> {
        let url = match &self.jwks_url {
            Some(url) => url.clone(),
            None => self.discover().await?,
        };
        let set: KeySet = self.discovery.document(url.0.as_str()).await?;
        let keys = Vec::from_iter(set.keys.iter().filter_map(usable));
        ensure!(!keys.is_empty(), "{} holds no public signing key", url.0);
        Ok(keys)
    }

    async fn discover(&self) -> anyhow::Result<Address> {
        let metadata = self.discovery.metadata().await?;
        let named = metadata.issuer.context("its metadata has no `issuer`")?;
        ensure!(
            named.trim_end_matches('/') == self.discovery.issuer.base(),
            "its metadata is for the issuer {named:?}; use that as `url`, or set `jwks_url`"
        );
        endpoint("jwks_uri", metadata.jwks_uri)
    }
}

/// Sets mix signing keys with encryption keys and kinds that we do not know, so each is read on its own.
fn usable(json: &Value) -> Option<Key> {
    let jwk = Jwk::deserialize(json).ok()?;
    let algorithm = json.get("alg").map(Algorithm::deserialize).transpose().ok()?;
    let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
    let signs = jwk.common.public_key_use.is_none_or(|usage| usage == PublicKeyUse::Signature);
    signs.then_some(Key { id: jwk.common.key_id, algorithm, key })
}
