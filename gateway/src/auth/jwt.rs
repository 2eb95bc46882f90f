//! Verifies a JWT, and finds the configured client that it stands for.
//!
//! The token's own header chooses nothing: the issuer must be configured, and the algorithm must be one
//! that is pinned for that issuer.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use axum::http::StatusCode;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, errors::ErrorKind};

use super::{
    builtin::{self, BuiltIn},
    claims::Claims,
    client::{Client, Identity},
    keys::KeyCache,
    person::{Person, SESSION, is_same_group},
    provider::Provider,
};
use crate::{
    config::{IssuerConfig, SCOPES, SignOnConfig},
    error::ApiError,
};

/// How far an issuer's clock may be ahead of ours. A token's end gets no such grace.
const CLOCK_SKEW: u64 = 60;
const TOKEN_SIZE: usize = 32 << 10;

/// An outside issuer.
pub(super) struct Issuer {
    pub(super) config: IssuerConfig,
    keys: Arc<KeyCache>,
    pub(super) provider: Provider,
}

impl Issuer {
    pub(super) fn new(config: IssuerConfig, known: &[Self]) -> reqwest::Result<Self> {
        let keys = match known
            .iter()
            .find(|old| (&old.config.url, &old.config.jwks_url) == (&config.url, &config.jwks_url))
        {
            Some(old) => Arc::clone(&old.keys),
            None => Arc::new(KeyCache::new(config.url.clone(), config.jwks_url.clone())?),
        };
        Ok(Self { config, provider: Provider::new(keys.discovery.clone()), keys })
    }
}

/// All that a token is checked against.
pub(super) struct Verifier<'a> {
    pub(super) built_in: &'a BuiltIn,
    pub(super) issuers: &'a [Issuer],
    pub(super) clients: &'a HashMap<String, Arc<Client>>,
    /// The same clients, in the config's order.
    pub(super) ranked: &'a [Arc<Client>],
}

/// What made a client fit a subject.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Subject,
    GroupOrRole,
    Default,
}

impl<'a> Verifier<'a> {
    pub(super) async fn verify(&self, token: &str) -> Result<Identity, ApiError> {
        let unknown = || self.invalid_token("the token is not known here, and is not a signed JWT");
        if token.len() > TOKEN_SIZE {
            return Err(unknown());
        }
        let header = jsonwebtoken::decode_header(token).map_err(|_| unknown())?;
        let unverified: Claims =
            jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(|_| unknown())?;
        let seen = unverified.text("iss").unwrap_or_default();
        if self.built_in.is_named_by(seen, &header) {
            return match header.typ.as_deref() {
                Some(SESSION) => self.verify_session(token),
                _ => self.verify_own(token, seen),
            };
        }
        let Some(issuer) = self.issuers.iter().find(|issuer| issuer.config.answers_to(seen)) else {
            let expected = Vec::from_iter(self.issuers.iter().map(|issuer| issuer.config.url.base()));
            tracing::warn!(?expected, seen = ?format!("{seen:.200}"), "refused a token from an issuer that is not in `[[issuers]]`");
            return Err(self.invalid_token("the token's issuer is not trusted here"));
        };
        let config = &issuer.config;
        if config.audiences.is_empty() {
            return Err(
                self.invalid_token("the token's issuer has no audience here, so it only signs people in")
            );
        }
        let claims = self.signed_by(issuer, token, &config.audiences).await?;
        let subject = claims
            .text(&config.subject_claim)
            .ok_or_else(|| self.invalid_token("the token names no subject"))?;
        let groups = Vec::from_iter(claims.values(&config.group_claims));
        let roles = Vec::from_iter(claims.values(&config.role_claims));
        let Some((client, id, fit)) = self.find_client(config, subject, &groups, &roles) else {
            return Err(ApiError::http(
                StatusCode::FORBIDDEN,
                format!(
                    "the token is valid, but no client in the gateway's config has its subject `{subject:.200}`, group or role"
                ),
            ));
        };
        let scopes = claims.scopes(&config.scope_claims);
        // A group or role is the grant. Scopes narrow it only if the token speaks of ours at all.
        let narrows = fit != Fit::GroupOrRole
            || SCOPES.iter().any(|(scope, _)| scopes.contains(&scope.to_string().as_str()));
        Ok(identity(client, id, narrows.then_some(&scopes), claims.expiry()))
    }

    /// The claims of a token that `issuer` has signed for one of `audiences`, and that is valid now.
    pub(super) async fn signed_by(
        &self,
        Issuer { config, keys, .. }: &Issuer,
        token: &str,
        audiences: &[String],
    ) -> Result<Claims, ApiError> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| self.invalid_token("the token is not a signed JWT"))?;
        if !config.algorithms.contains(&header.alg) {
            return Err(self.invalid_token("the token's algorithm is not accepted for its issuer"));
        }
        let keys = keys.find(&header).await.map_err(|_| {
            ApiError::http(
                StatusCode::SERVICE_UNAVAILABLE,
                "the issuer's keys cannot be fetched now; the gateway's log has the cause",
            )
            .retry_after(Duration::from_secs(10))
        })?;
        let claims = self.decode(token, &keys, header.alg, audiences)?;
        if !config.answers_to(claims.text("iss").unwrap_or_default()) {
            return Err(self.invalid_token("the token is from another issuer"));
        }
        Ok(claims)
    }

    /// The issuer with this `url`, if people can sign in with it.
    pub(super) fn provider(&self, url: &str) -> Option<(&'a Issuer, &'a SignOnConfig)> {
        let issuer = self.issuers.iter().find(|issuer| issuer.config.url.base() == url)?;
        Some((issuer, issuer.config.dashboard.as_ref()?))
    }

    /// Who a person that has signed in is by today's config, if anybody. `ends` is when the session's token does.
    pub(super) fn identity_of(&self, person: &Person, ends: u64) -> Option<Identity> {
        let (issuer, dashboard) = self.provider(&person.issuer)?;
        let ends = ends.min(person.since.saturating_add(dashboard.session_lifetime.as_secs()));
        if dashboard.client_id != person.application || ends <= jsonwebtoken::get_current_timestamp() {
            return None;
        }
        let (groups, roles) = (borrowed(&person.groups), borrowed(&person.roles));
        let (client, id, _) = self.find_client(&issuer.config, &person.subject, &groups, &roles)?;
        let scopes = person.scopes.as_deref().map(borrowed);
        let mut identity = identity(client, id, scopes.as_deref(), Some(ends));
        Arc::make_mut(&mut identity.caller).name = Some(person.name.clone()).filter(|name| !name.is_empty());
        Some(identity)
    }

    fn verify_session(&self, token: &str) -> Result<Identity, ApiError> {
        let key = std::slice::from_ref(&self.built_in.public_key);
        let claims = self.decode(token, key, builtin::ALGORITHM, &[SESSION.to_owned()]).ok();
        (claims.and_then(|claims| self.identity_of(&claims.parse("person")?, claims.expiry()?)))
            .ok_or_else(|| self.invalid_token("the session has ended; sign in again"))
    }

    fn verify_own(&self, token: &str, issuer: &str) -> Result<Identity, ApiError> {
        let own = self.built_in;
        let claims = self.decode(
            token,
            std::slice::from_ref(&own.public_key),
            builtin::ALGORITHM,
            &[issuer.to_owned()],
        )?;
        let client = claims
            .text("sub")
            .and_then(|name| self.clients.get(name))
            .filter(|client| client.secret.is_some());
        let client = client.ok_or_else(|| self.invalid_token("the token's client has been removed"))?;
        Ok(identity(client, client.caller.id.clone(), Some(&claims.scopes(&["scope"])), claims.expiry()))
    }

    fn decode(
        &self,
        token: &str,
        keys: &[DecodingKey],
        algorithm: Algorithm,
        audiences: &[String],
    ) -> Result<Claims, ApiError> {
        let mut validation = Validation::new(algorithm);
        validation.set_required_spec_claims(&["exp", "aud", "iss"]);
        validation.set_audience(audiences);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW);
        let mut problem = "the token's signature does not fit any key of its issuer";
        for key in keys {
            problem = match jsonwebtoken::decode::<Claims>(token, key, &validation)
                .map_err(|error| error.into_kind())
            {
                Ok(data) if data.claims.expiry() > Some(jsonwebtoken::get_current_timestamp()) => {
                    return Ok(data.claims);
                }
                Ok(_) | Err(ErrorKind::ExpiredSignature) => "the token has expired",
                Err(ErrorKind::ImmatureSignature) => "the token is not valid yet",
                Err(ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_)) => {
                    "the token needs the claims exp, aud and iss"
                }
                Err(ErrorKind::InvalidAudience) => {
                    let claims = jsonwebtoken::dangerous::insecure_decode_claims::<Claims>(token).ok();
                    let seen = Vec::from_iter(claims.iter().flat_map(|claims| claims.values(&["aud"])));
                    tracing::warn!(expected = ?audiences, ?seen, "refused a token for another audience");
                    "the token is for another audience"
                }
                Err(_) => problem,
            };
        }
        Err(self.invalid_token(problem))
    }

    fn invalid_token(&self, problem: &'static str) -> ApiError {
        ApiError::http(StatusCode::UNAUTHORIZED, problem).challenge(
            &self.built_in.challenge(&format!(r#"error="invalid_token", error_description="{problem}", "#)),
        )
    }

    /// A subject wins over a group or a role, and those over the issuer's default. Also gives the caller's id.
    fn find_client(
        &self,
        issuer: &IssuerConfig,
        subject: &str,
        groups: &[&str],
        roles: &[&str],
    ) -> Option<(&'a Arc<Client>, String, Fit)> {
        let ranked = self.ranked;
        let candidates =
            || ranked.iter().filter(|client| client.holder.issuer.as_deref() == Some(issuer.url.base()));
        if let Some(client) = candidates().find(|client| client.holder.subject.as_deref() == Some(subject)) {
            return Some((client, client.caller.id.clone(), Fit::Subject));
        }
        // Many subjects share these rights, and each sees only its own tasks.
        let id = format!("{}#{subject}", issuer.url.base());
        let holds = |held: &[&str], wanted: &[String]| {
            held.iter().any(|held| wanted.iter().any(|one| is_same_group(one, held)))
        };
        let member = |client: &&Arc<Client>| {
            holds(groups, &client.holder.groups) || holds(roles, &client.holder.roles)
        };
        match candidates().find(member) {
            Some(client) => Some((client, id, Fit::GroupOrRole)),
            None => Some((self.clients.get(issuer.default_client.as_ref()?)?, id, Fit::Default)),
        }
    }
}

fn borrowed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

/// The client's rights, cut down to `scopes` where they are given.
fn identity(client: &Arc<Client>, id: String, scopes: Option<&[&str]>, ends: Option<u64>) -> Identity {
    let mut caller = (*client.caller).clone();
    caller.id = id;
    caller.scopes.retain(|scope| scopes.is_none_or(|granted| granted.contains(&scope.to_string().as_str())));
    let expires = ends.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
    Identity { caller: caller.into(), expires, client: Arc::clone(client) }
}
