//! Turns a request's bearer token into an identity: a fixed token by its digest, any other as a JWT.

use std::{collections::HashMap, sync::Arc};

use axum::http::{HeaderMap, StatusCode, header};
use hopgate_agent_cards::Security;
use hopgate_dispatch::{Caller, Dispatcher, Scope};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use super::{
    builtin::{self, BuiltIn},
    client::{Client, Identity, digest},
    jwt, limits,
};
use crate::{
    config::{ClientConfig, IssuerConfig},
    error::ApiError,
};

pub(crate) struct Authenticator {
    clients: HashMap<String, Arc<Client>>,
    /// The clients in the config's order. Of several groups or roles, the first wins.
    ranked: Vec<Arc<Client>>,
    /// By digest, so that the time a lookup takes says nothing about a token.
    tokens: HashMap<[u8; 32], Arc<Client>>,
    issuers: Vec<jwt::Issuer>,
    pub(crate) built_in: BuiltIn,
    /// Counts requests on a ledger that several nodes share.
    other_nodes: Option<Dispatcher>,
}

impl Authenticator {
    /// What has not changed since `before` is taken over, with its counts and its cached keys.
    pub(crate) fn new(
        clients: Vec<ClientConfig>,
        issuers: Vec<IssuerConfig>,
        built_in: BuiltIn,
        streams_per_client: usize,
        other_nodes: Option<Dispatcher>,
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
            other_nodes,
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
            return Err(
                ApiError::http(StatusCode::UNAUTHORIZED, message).challenge(&self.built_in.challenge(""))
            );
        };
        let identity = match self.tokens.get(&digest(token)) {
            Some(client) => {
                Identity { caller: Arc::clone(&client.caller), expires: None, client: Arc::clone(client) }
            }
            None => Box::pin(self.verifier().verify(token)).await?,
        };
        identity.client.limits.count_request(&identity.caller.id, self.other_nodes.as_ref()).await?;
        Ok(identity)
    }

    pub(super) fn verifier(&self) -> jwt::Verifier<'_> {
        let Self { built_in, issuers, clients, ranked, .. } = self;
        jwt::Verifier { built_in, issuers, clients, ranked }
    }

    /// The outside issuers whose bearer tokens are accepted. Others only sign people in to the dashboard.
    fn token_issuers(&self) -> impl Iterator<Item = &jwt::Issuer> {
        self.issuers.iter().filter(|issuer| !issuer.config.audiences.is_empty())
    }

    /// The ways in, for cards.
    pub(crate) fn security(&self) -> Vec<Security> {
        let token_url = format!("{}{}", self.built_in.url, builtin::TOKEN_PATH);
        let own = self.issues_tokens().then_some(Security::ClientCredentials { token_url });
        let outside = self.token_issuers().zip(1..).map(|(issuer, number)| Security::OpenId {
            name: if number == 1 { "oidc".to_owned() } else { format!("oidc{number}") },
            discovery_url: format!("{}/.well-known/openid-configuration", issuer.config.url.base()),
        });
        own.into_iter().chain(outside).chain([Security::Bearer]).collect()
    }

    pub(crate) fn missing_scope(&self, scope: Scope) -> ApiError {
        ApiError::http(StatusCode::FORBIDDEN, format!("this call needs the scope `{scope}`"))
            .challenge(&self.built_in.challenge(&format!(r#"error="insufficient_scope", scope="{scope}", "#)))
    }

    /// The client that has this id and this secret for the built-in issuer.
    pub(crate) fn client_with(&self, id: &str, secret: &str) -> Option<&Caller> {
        let offered = digest(secret);
        let client = self.clients.get(&id.to_ascii_lowercase())?;
        bool::from(client.secret?.ct_eq(&offered)).then_some(&*client.caller)
    }

    /// The issuers that a client can get a token from.
    pub(crate) fn authorization_servers(&self) -> Vec<&str> {
        let own = (self.issues_tokens() || self.token_issuers().next().is_none())
            .then_some(self.built_in.url.as_str());
        self.token_issuers().map(|issuer| issuer.config.written.as_str()).chain(own).collect()
    }

    pub(crate) fn issues_tokens(&self) -> bool {
        self.ranked.iter().any(|client| client.secret.is_some())
    }
}

/// What follows `scheme` in the `Authorization` header.
pub(crate) fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (named, credential) =
        str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    named.eq_ignore_ascii_case(scheme).then(|| credential.trim())
}
