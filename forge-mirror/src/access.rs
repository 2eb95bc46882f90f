//! Where a forge is, and how we sign in to it.

use hopgate_refs::ForgeName;
use secrecy::SecretString;
use url::Url;

use crate::kind::ForgeKind;

/// One forge and one account there. Start from [`ForgeAccess::new`] and set the rest.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ForgeAccess {
    /// Which product it is.
    pub kind: ForgeKind,
    /// The forge of every repository that its client names.
    pub name: ForgeName,
    /// Its start page, and the root of its git addresses.
    pub url: Url,
    /// The root of its API. `None` follows from `kind` and `url`.
    pub api_url: Option<Url>,
    /// The account's token. Not used with an `app`.
    pub token: SecretString,
    /// The GitHub App that we act as.
    pub app: Option<App>,
}

impl ForgeAccess {
    /// The default forge, with a token.
    pub fn new(kind: ForgeKind, url: Url, token: SecretString) -> Self {
        Self { kind, name: ForgeName::default(), url, api_url: None, token, app: None }
    }
}

/// A GitHub App.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct App {
    /// The number on its settings page.
    pub id: u64,
    /// Its RSA key, as PEM.
    pub private_key: SecretString,
}

impl App {
    /// An App with all its parts.
    pub fn new(id: u64, private_key: SecretString) -> Self {
        Self { id, private_key }
    }
}
