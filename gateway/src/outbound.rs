//! HTTP to addresses that a caller named: webhooks, and the URLs of files.
//!
//! A caller must not reach through the gateway what it cannot reach itself. So private addresses are refused
//! unless `push.allow_hosts` lists them. The check is made on the address that is connected to, no proxy
//! resolves names for us, and no redirect is followed.

use std::{sync::OnceLock, time::Duration};

use anyhow::{Context, bail, ensure};
use hopgate_launchers::address::{HostList, Refusal};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(15);
const URL_LENGTH: usize = 4096;

/// What all of the gateway's own HTTP clients start from.
pub(crate) fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("hopgate/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}

/// Reads a body of at most `limit` bytes.
pub(crate) async fn read(mut response: reqwest::Response, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(body.len() + chunk.len() <= limit, "it is larger than {limit} bytes");
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The client for callers' addresses.
pub(crate) struct Outbound {
    allowed: HostList,
    /// Made at first use, because it loads the system's certificates.
    http: OnceLock<reqwest::Client>,
}

impl Outbound {
    pub(crate) fn new(allowed: HostList) -> Self {
        Self { allowed, http: OnceLock::new() }
    }

    /// Checks an address. A name that does not resolve passes: the resolver checks it again at each call.
    pub(crate) async fn vet(&self, text: &str) -> anyhow::Result<Url> {
        let url = Url::parse(text).ok().filter(|url| {
            let plain = url.username().is_empty() && url.password().is_none() && text.len() <= URL_LENGTH;
            plain && matches!(url.scheme(), "http" | "https")
        });
        let url = url.with_context(|| {
            format!("it must be an http or https URL of up to {URL_LENGTH} characters, with no password")
        })?;
        match self.allowed.check_url(&url).await {
            Ok(()) | Err(Refusal::Unresolved(_)) => Ok(url),
            Err(refusal) => bail!("{refusal}; the gateway's operator can add it to `push.allow_hosts`"),
        }
    }

    /// Starts a request to an address that [`Outbound::vet`] has just passed.
    pub(crate) fn request(
        &self,
        method: reqwest::Method,
        url: Url,
    ) -> reqwest::Result<reqwest::RequestBuilder> {
        let http = match self.http.get() {
            Some(http) => http,
            None => {
                let http =
                    builder().no_proxy().dns_resolver(self.allowed.resolver()).timeout(TIMEOUT).build()?;
                self.http.get_or_init(|| http)
            }
        };
        Ok(http.request(method, url))
    }
}
