//! Signs in as a GitHub App: its JWT, its installations, and their tokens of one hour.
//!
//! Invariant: a token is kept only in this memory.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use moka::sync::Cache;
use reqwest::Response;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    limits::Limits,
    server::{Call, Result, Scope, Server, if_found},
};
use crate::{access::App, error::ForgeError, http};

/// A token with less left is renewed. It outlasts the longest git command.
const RENEW_AHEAD: TimeDelta = TimeDelta::minutes(16);
const INSTALLATION_LIFE: Duration = Duration::from_mins(30);
const MOST_INSTALLATIONS: u64 = 10_000;

pub(super) struct AppLogin {
    id: u64,
    key: EncodingKey,
    installations: Cache<Scope, Installation>,
    /// Held while one is made, so that callers who arrive together share it.
    tokens: Mutex<HashMap<Purpose, Token>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Installation {
    id: u64,
    #[serde(default)]
    permissions: BTreeMap<String, String>,
    suspended_at: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Purpose {
    /// For all that an installation may do.
    Api(u64),
    /// For one repository's contents.
    Git(Scope),
}

struct Token {
    secret: SecretString,
    /// On GitHub's clock.
    expires_at: DateTime<Utc>,
}

/// An App with the means to send.
#[derive(Clone, Copy)]
pub(super) struct AppSession<'a> {
    pub(super) app: &'a AppLogin,
    pub(super) server: &'a Server,
    pub(super) limits: &'a Limits,
}

impl Installation {
    pub(super) fn may_write(&self, what: &str) -> bool {
        self.permissions.get(what).is_some_and(|level| level == "write")
    }
}

impl AppLogin {
    pub(super) fn new(app: &App) -> Result<Self> {
        // A key in an environment variable often has its line ends written out.
        let pem = app.private_key.expose_secret().trim_start_matches('\u{feff}').replace("\\n", "\n");
        let key = EncodingKey::from_rsa_pem(pem.as_bytes()).map_err(|_| bad_key())?;
        let installations = Cache::builder().max_capacity(MOST_INSTALLATIONS).time_to_live(INSTALLATION_LIFE);
        let login = Self { id: app.id, key, installations: installations.build(), tokens: Mutex::default() };
        // A public key reads well, and fails only here.
        login.jwt(Utc::now())?;
        Ok(login)
    }

    /// GitHub takes none that ends more than ten minutes ahead.
    fn jwt(&self, now: DateTime<Utc>) -> Result<SecretString> {
        let claims =
            json!({ "iat": now.timestamp() - 60, "exp": now.timestamp() + 480, "iss": self.id.to_string() });
        let signed = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key);
        signed.map(Into::into).map_err(|_| bad_key())
    }

    /// Forgets a token that was refused. Another caller may have replaced it already.
    pub(super) async fn discard(&self, refused: &SecretString) {
        self.tokens.lock().await.retain(|_, token| token.secret.expose_secret() != refused.expose_secret());
    }
}

impl AppSession<'_> {
    pub(super) async fn send(self, call: &Call) -> Result<Response> {
        if call.scope == Scope::App {
            return self.send_as_app(call).await;
        }
        let token = self.api_token(&call.scope).await?;
        match self.server.send(call, &token, self.limits).await {
            Err(ForgeError::Unauthorized) => self.app.discard(&token).await,
            sent => return sent,
        }
        self.server.send(call, &self.api_token(&call.scope).await?, self.limits).await
    }

    async fn send_as_app(self, call: &Call) -> Result<Response> {
        let knew_the_time = self.server.now().is_some();
        match self.server.send(call, &self.app.jwt(self.now())?, self.limits).await {
            // This machine's clock may be off, and the refusal has told GitHub's.
            Err(ForgeError::Unauthorized) if !knew_the_time => {}
            sent => return sent,
        }
        self.server.send(call, &self.app.jwt(self.now())?, self.limits).await
    }

    /// [`ForgeError::NotFound`] where the App is not installed.
    pub(super) async fn installation(self, scope: &Scope) -> Result<Installation> {
        if let Some(known) = self.app.installations.get(scope) {
            return Ok(known);
        }
        let at = |path: &[&str]| self.server.call(Scope::App, path.iter().copied());
        let found = match scope {
            Scope::Repo(owner, name) => {
                self.send_as_app(&at(&["repos", owner, name, "installation"])).await?
            }
            Scope::Owner(owner) => {
                match if_found(self.send_as_app(&at(&["orgs", owner, "installation"])).await)? {
                    Some(found) => found,
                    None => self.send_as_app(&at(&["users", owner, "installation"])).await?,
                }
            }
            Scope::Public | Scope::App => self.send_as_app(&at(&["app", "installations"])).await?,
        };
        let found: Installation = match scope {
            Scope::Repo(..) | Scope::Owner(_) => http::json(found).await?,
            Scope::Public | Scope::App => {
                let all: Vec<Installation> = http::json(found).await?;
                let active = all.into_iter().find(|it| it.suspended_at.is_none());
                active
                    .ok_or_else(|| ForgeError::Forbidden("the App is not installed on any account".into()))?
            }
        };
        self.app.installations.insert(scope.clone(), found.clone());
        Ok(found)
    }

    async fn api_token(self, scope: &Scope) -> Result<SecretString> {
        let id = self.installation(scope).await?.id;
        match self.token(Purpose::Api(id), id, json!({})).await {
            // The App was removed, and may have been installed again under another id.
            Err(ForgeError::NotFound) => self.app.installations.invalidate_all(),
            token => return token,
        }
        let id = self.installation(scope).await?.id;
        self.token(Purpose::Api(id), id, json!({})).await
    }

    /// The kept token for git in this repository. One that is near its end serves only if it cannot be renewed.
    pub(super) async fn kept_git_token(self, repo: &Scope, is_renewable: bool) -> Option<SecretString> {
        let left = if is_renewable { RENEW_AHEAD } else { TimeDelta::zero() };
        self.living(self.app.tokens.lock().await.get(&Purpose::Git(repo.clone())), left)
    }

    /// A token for nothing but the contents of the repository with this id.
    pub(super) async fn git_token(self, repo: &Scope, id: u64) -> Result<SecretString> {
        // Asking for a permission that the installation lacks is refused, and one may have been granted since.
        self.app.installations.invalidate(repo);
        let installation = self.installation(repo).await?;
        let contents = if installation.may_write("contents") { "write" } else { "read" };
        let mut permissions = BTreeMap::from([("contents", contents)]);
        permissions.extend(installation.may_write("workflows").then_some(("workflows", "write")));
        let narrowed = json!({ "repository_ids": [id], "permissions": permissions });
        self.token(Purpose::Git(repo.clone()), installation.id, narrowed).await
    }

    async fn token(self, purpose: Purpose, installation: u64, narrowed: Value) -> Result<SecretString> {
        #[derive(Deserialize)]
        struct Made {
            token: String,
            expires_at: DateTime<Utc>,
        }
        let mut tokens = self.app.tokens.lock().await;
        if let Some(fresh) = self.living(tokens.get(&purpose), RENEW_AHEAD) {
            return Ok(fresh);
        }
        let call = self
            .server
            .call(Scope::App, ["app", "installations", &installation.to_string(), "access_tokens"]);
        let made: Made = match self.send_as_app(&call.asking(narrowed)).await {
            Err(error) if error.is_temporary() => {
                return self.living(tokens.get(&purpose), TimeDelta::zero()).ok_or(error);
            }
            answer => http::json(answer?).await?,
        };
        let secret = SecretString::from(made.token);
        tokens.retain(|_, token| token.expires_at > self.now());
        tokens.insert(purpose, Token { secret: secret.clone(), expires_at: made.expires_at });
        Ok(secret)
    }

    fn living(self, token: Option<&Token>, left: TimeDelta) -> Option<SecretString> {
        token.filter(|token| token.expires_at - self.now() > left).map(|token| token.secret.clone())
    }

    fn now(self) -> DateTime<Utc> {
        self.server.now().unwrap_or_else(Utc::now)
    }
}

/// The App's own login, for one call at `now`.
pub(crate) fn sign(app: &App, now: DateTime<Utc>) -> Result<SecretString> {
    AppLogin::new(app)?.jwt(now)
}

fn bad_key() -> ForgeError {
    ForgeError::Invalid(
        "the App's private key is not an RSA private key in PEM; give the whole .pem file from the App's settings"
            .into(),
    )
}
