//! Package registries that a sandbox reads at their real addresses, with no secret in it.
//!
//! This module knows what a registry is and what a sandbox needs to use one. The proxy passes the requests.
//!
//! Invariant: a credential is sent only below its registry's `url`, and only with a read.

mod access;
mod certificate;
pub(crate) mod hint;
pub(crate) mod path;
mod scrub;
mod tools;
mod trust;

use std::sync::{Arc, atomic::AtomicUsize};

pub(crate) use access::Access;
use base64::{Engine, engine::general_purpose::STANDARD};
pub(crate) use scrub::Scrubber;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use crate::address;

/// A package registry that turns may read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Registry {
    /// What messages call it.
    pub name: String,
    /// Reads below this address pass, and get the credential.
    pub url: Url,
    /// `None` adds none.
    pub credential: Option<Credential>,
    /// Patterns for the repositories whose turns get it. `None` is every turn. The caller chooses by them.
    pub repos: Option<Vec<String>>,
    /// The tools that use it where a project names no other.
    pub default_for: Vec<PackageTool>,
    /// Which of [`Credential::headers`] it last accepted. Clones share this.
    pub(crate) accepted_form: Arc<AtomicUsize>,
}

/// What a registry is signed in to with.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Credential {
    /// Sent in whichever form the registry accepts.
    Token(SecretString),
    /// Sent as HTTP Basic.
    Password {
        /// The account.
        username: String,
        /// Its password.
        password: SecretString,
    },
}

/// A family of package managers that has one default registry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PackageTool {
    /// npm, pnpm and Yarn.
    Npm,
    /// pip and uv.
    Pip,
    /// Cargo.
    Cargo,
    /// Go.
    Go,
    /// Maven.
    Maven,
}

impl Registry {
    /// A registry with no credential, for every turn.
    pub fn new(name: impl Into<String>, mut url: Url) -> Self {
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Self {
            name: name.into(),
            url,
            credential: None,
            repos: None,
            default_for: Vec::new(),
            accepted_form: Arc::default(),
        }
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin {
            tls: self.url.scheme() == "https",
            host: address::normalise(self.url.host_str().unwrap_or_default()),
            port: self.url.port_or_known_default().unwrap_or_default(),
        }
    }
}

impl Credential {
    /// The values for `Authorization`, in the order in which to try them.
    ///
    /// npm's registries take a bearer token, Python's a password, and Cargo's the bare token.
    pub(crate) fn headers(&self) -> Vec<String> {
        let basic =
            |user: &str, password: &str| format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        match self {
            Self::Password { username, password } => vec![basic(username, password.expose_secret())],
            Self::Token(token) => match token.expose_secret() {
                with_scheme if with_scheme.contains(' ') => vec![with_scheme.to_owned()],
                token => vec![format!("Bearer {token}"), basic("__token__", token), token.to_owned()],
            },
        }
    }

    /// The secret, and each encoding of it that is sent.
    pub fn secrets(&self) -> Vec<SecretString> {
        let headers = self.headers();
        let sent =
            headers.iter().map(|header| header.split_once(' ').map_or(header.as_str(), |(_, rest)| rest));
        let password = match self {
            Self::Password { password, .. } => Some(password.expose_secret()),
            Self::Token(_) => None,
        };
        let mut secrets = Vec::from_iter(sent.map(|sent| sent.trim_end_matches('=')).chain(password));
        secrets.sort_unstable();
        secrets.dedup();
        secrets.into_iter().map(SecretString::from).collect()
    }
}

/// The server of one or more registries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) tls: bool,
    /// [Normalised](address::normalise).
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Origin {
    pub(crate) fn new(tls: bool, authority: &http::uri::Authority) -> Self {
        let port = authority.port_u16().unwrap_or(if tls { 443 } else { 80 });
        Self { tls, host: address::normalise(authority.host()), port }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { tls, host, port } = self;
        let scheme = if *tls { "https" } else { "http" };
        if host.contains(':') {
            write!(formatter, "{scheme}://[{host}]:{port}")
        } else {
            write!(formatter, "{scheme}://{host}:{port}")
        }
    }
}
