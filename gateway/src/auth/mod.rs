//! Who is calling. A bearer token becomes a [`Caller`]; what that caller may do is decided in dispatch.

mod builtin;
mod claims;
mod jwt;
mod keys;
mod limits;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    routing::{get, post},
};
pub(crate) use builtin::BuiltIn;
use hopgate_agent_cards::Security;
use hopgate_dispatch::{Caller, Dispatcher, Scope};
pub(crate) use limits::StreamSlot;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{ClientConfig, Holder, IssuerConfig},
    error::ApiError,
    server::Gateway,
};

/// Every scope, with what it permits.
pub(crate) const SCOPES: [(Scope, &str); 4] = [
    (Scope::Read, "Get, list and subscribe to tasks"),
    (Scope::Execute, "Send messages"),
    (Scope::Write, "Cancel tasks and set push notifications"),
    (Scope::Admin, "Pause, hops, approvals, audit, and every client's tasks"),
];
const RESOURCE_PATH: &str = "/.well-known/oauth-protected-resource";

/// A configured client.
struct Client {
    caller: Arc<Caller>,
    /// The digests of its fixed token, and of its secret for the built-in issuer.
    token: Option<[u8; 32]>,
    secret: Option<[u8; 32]>,
    holder: Holder,
    limits: limits::Limits,
    /// Set when a reload has changed or removed it.
    retired: CancellationToken,
}

impl Client {
    fn is_like(&self, other: &Self) -> bool {
        (&self.caller, self.token, self.secret, &self.holder)
            == (&other.caller, other.token, other.secret, &other.holder)
            && self.limits.sizes() == other.limits.sizes()
    }
}

/// An authenticated caller.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) caller: Arc<Caller>,
    expires: Option<SystemTime>,
    client: Arc<Client>,
}

impl Identity {
    /// How long the token still lasts, if it ends at all.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.expires.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default())
    }

    /// Resolves when the token expires, or when a reload changes its client.
    pub(crate) fn ended(&self) -> impl Future<Output = ()> + use<> {
        let (retired, time_left) = (self.client.retired.clone().cancelled_owned(), self.time_left());
        async move {
            match time_left {
                Some(time) => drop(tokio::time::timeout(time, retired).await),
                None => retired.await,
            }
        }
    }

    pub(crate) fn open_stream(&self) -> Result<StreamSlot, ApiError> {
        self.client.limits.open_stream(&self.caller.id)
    }
}

impl FromRequestParts<Arc<Gateway>> for Identity {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, ApiError> {
        gateway.auth.authenticate(&head.headers).await
    }
}

pub(crate) struct Authenticator {
    clients: HashMap<String, Arc<Client>>,
    /// The clients in the config's order. Of several groups or roles, the first wins.
    ranked: Vec<Arc<Client>>,
    /// By digest, so that the time a lookup takes says nothing about a token.
    tokens: HashMap<[u8; 32], Arc<Client>>,
    issuers: Vec<jwt::Issuer>,
    built_in: BuiltIn,
    /// Counts requests on a ledger that several nodes share.
    pub(crate) other_nodes: Option<Dispatcher>,
}

impl Authenticator {
    /// What has not changed since `before` is taken over, with its counts and its cached keys.
    pub(crate) fn new(
        clients: Vec<ClientConfig>,
        issuers: Vec<IssuerConfig>,
        built_in: BuiltIn,
        streams_per_client: usize,
        before: Option<&Self>,
    ) -> reqwest::Result<Self> {
        let known = before.map_or([].as_slice(), |before| &before.issuers);
        let same_issuers = known.iter().map(|issuer| &issuer.config).eq(&issuers);
        let issuers =
            issuers.into_iter().map(|config| jwt::Issuer::new(config, known)).collect::<Result<_, _>>()?;
        let mut this = Self {
            clients: HashMap::new(),
            ranked: Vec::new(),
            tokens: HashMap::new(),
            issuers,
            built_in,
            other_nodes: None,
        };
        for config in clients {
            let client = Client {
                caller: config.caller.into(),
                token: config.token.map(|token| digest(token.expose_secret())),
                secret: config.secret.map(|secret| digest(secret.expose_secret())),
                holder: config.holder,
                limits: limits::Limits::new(config.requests_per_minute, streams_per_client),
                retired: CancellationToken::new(),
            };
            let needs_no_issuer =
                client.holder.issuer.is_none() && (client.token.is_some() || client.secret.is_some());
            let kept = before.and_then(|before| before.clients.get(&config.name));
            let kept = kept.filter(|kept| kept.is_like(&client) && (same_issuers || needs_no_issuer));
            let client = kept.cloned().unwrap_or_else(|| client.into());
            this.tokens.extend(client.token.map(|token| (token, Arc::clone(&client))));
            this.clients.insert(config.name, Arc::clone(&client));
            this.ranked.push(client);
        }
        Ok(this)
    }

    /// Ends the streams of each client that `next` did not take over.
    pub(crate) fn retire_for(&self, next: &Self) {
        let gone = self.ranked.iter().filter(|old| !next.ranked.iter().any(|new| Arc::ptr_eq(old, new)));
        gone.for_each(|client| client.retired.cancel());
    }

    /// Checks the request's token and counts the request against its client's rate.
    pub(crate) async fn authenticate(&self, headers: &HeaderMap) -> Result<Identity, ApiError> {
        let Some(token) = credential(headers, "Bearer") else {
            let message = "this call needs a token: send `Authorization: Bearer TOKEN`";
            return Err(ApiError::http(StatusCode::UNAUTHORIZED, message).challenge(&self.challenge("")));
        };
        let identity = match self.tokens.get(&digest(token)) {
            Some(client) => {
                Identity { caller: Arc::clone(&client.caller), expires: None, client: Arc::clone(client) }
            }
            None => Box::pin(self.verify(token)).await?,
        };
        identity.client.limits.count_request(&identity.caller.id, self.other_nodes.as_ref()).await?;
        Ok(identity)
    }

    /// The ways in, for cards.
    pub(crate) fn security(&self) -> Vec<Security> {
        let token_url = format!("{}{}", self.built_in.url, builtin::TOKEN_PATH);
        let own = self.issues_tokens().then_some(Security::ClientCredentials { token_url });
        let outside = self.issuers.iter().zip(1..).map(|(issuer, number)| Security::OpenId {
            name: if number == 1 { "oidc".to_owned() } else { format!("oidc{number}") },
            discovery_url: format!("{}/.well-known/openid-configuration", issuer.config.url.base()),
        });
        own.into_iter().chain(outside).chain([Security::Bearer]).collect()
    }

    pub(crate) fn missing_scope(&self, scope: Scope) -> ApiError {
        ApiError::http(StatusCode::FORBIDDEN, format!("this call needs the scope `{scope}`"))
            .challenge(&self.challenge(&format!(r#"error="insufficient_scope", scope="{scope}", "#)))
    }

    fn invalid_token(&self, problem: &'static str) -> ApiError {
        ApiError::http(StatusCode::UNAUTHORIZED, problem)
            .challenge(&self.challenge(&format!(r#"error="invalid_token", error_description="{problem}", "#)))
    }

    fn challenge(&self, details: &str) -> String {
        format!(
            r#"Bearer realm="hopgate", {details}resource_metadata="{}{RESOURCE_PATH}""#,
            self.built_in.url
        )
    }

    fn issues_tokens(&self) -> bool {
        self.ranked.iter().any(|client| client.secret.is_some())
    }
}

/// Under a path prefix, the standards put the prefix after the well-known name, so any tail is served.
pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route(builtin::TOKEN_PATH, post(builtin::token))
        .route(builtin::JWKS_PATH, get(builtin::jwks))
        .route("/.well-known/openid-configuration", get(builtin::metadata))
        .route("/.well-known/oauth-authorization-server", get(builtin::metadata))
        .route("/.well-known/oauth-authorization-server/{*prefix}", get(builtin::metadata))
        .route(RESOURCE_PATH, get(resource))
        .route("/.well-known/oauth-protected-resource/{*path}", get(resource))
}

/// The protected resource's metadata (RFC 9728).
async fn resource(State(gateway): State<Arc<Gateway>>, path: Option<Path<String>>) -> Json<Value> {
    let auth = &gateway.auth;
    let url = auth.built_in.url.as_str();
    let own = (auth.issues_tokens() || auth.issuers.is_empty()).then_some(url);
    let door = if path.is_some_and(|path| path.rsplit('/').next() == Some("mcp")) { "/mcp" } else { "" };
    Json(json!({
        "resource": format!("{url}{door}"),
        "resource_name": "hopgate",
        "authorization_servers": Value::from_iter(auth.issuers.iter().map(|issuer| issuer.config.written.as_str()).chain(own)),
        "scopes_supported": SCOPES.map(|(scope, _)| scope.to_string()),
        "bearer_methods_supported": ["header"],
    }))
}

/// What follows `scheme` in the `Authorization` header.
fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (named, credential) =
        str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    named.eq_ignore_ascii_case(scheme).then(|| credential.trim())
}

fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}
