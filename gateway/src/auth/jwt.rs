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
};
use crate::{
    config::{IssuerConfig, SCOPES},
    error::ApiError,
};

/// How far an issuer's clock may be ahead of ours. A token's end gets no such grace.
const CLOCK_SKEW: u64 = 60;
const TOKEN_SIZE: usize = 32 << 10;

/// An outside issuer.
pub(super) struct Issuer {
    pub(super) config: IssuerConfig,
    keys: Arc<KeyCache>,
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
        Ok(Self { config, keys })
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

impl Verifier<'_> {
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
            return self.verify_own(token, seen);
        }
        let Some(Issuer { config, keys }) = self.issuers.iter().find(|issuer| issuer.config.answers_to(seen))
        else {
            let expected = Vec::from_iter(self.issuers.iter().map(|issuer| issuer.config.url.base()));
            tracing::warn!(?expected, seen = ?format!("{seen:.200}"), "refused a token from an issuer that is not in `[[issuers]]`");
            return Err(self.invalid_token("the token's issuer is not trusted here"));
        };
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
        let claims = self.decode(token, &keys, header.alg, &config.audiences)?;
        let subject = claims
            .text(&config.subject_claim)
            .ok_or_else(|| self.invalid_token("the token names no subject"))?;
        self.find_client(config, subject, &claims)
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
        Ok(identity(client, client.caller.id.clone(), Some(&claims.scopes(&["scope"])), &claims))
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

    /// A subject wins over a group or a role, and those over the issuer's default.
    fn find_client(
        &self,
        issuer: &IssuerConfig,
        subject: &str,
        claims: &Claims,
    ) -> Result<Identity, ApiError> {
        let scopes = claims.scopes(&issuer.scope_claims);
        let candidates =
            || self.ranked.iter().filter(|client| client.holder.issuer.as_deref() == Some(issuer.url.base()));
        if let Some(client) = candidates().find(|client| client.holder.subject.as_deref() == Some(subject)) {
            return Ok(identity(client, client.caller.id.clone(), Some(&scopes), claims));
        }
        // Many subjects share these rights, and each sees only its own tasks.
        let id = format!("{}#{subject}", issuer.url.base());
        let holds = |paths: &[String], wanted: &[String]| {
            claims.values(paths).any(|held| {
                wanted.iter().any(|one| one.trim_start_matches('/') == held.trim_start_matches('/'))
            })
        };
        let member = |client: &&Arc<Client>| {
            holds(&issuer.group_claims, &client.holder.groups)
                || holds(&issuer.role_claims, &client.holder.roles)
        };
        if let Some(client) = candidates().find(member) {
            // The group or role is the grant. Scopes narrow it only if the token speaks of ours at all.
            let narrows = SCOPES.iter().any(|(scope, _)| scopes.contains(&scope.to_string().as_str()));
            return Ok(identity(client, id, narrows.then_some(&scopes), claims));
        }
        match issuer.default_client.as_ref().and_then(|name| self.clients.get(name)) {
            Some(client) => Ok(identity(client, id, Some(&scopes), claims)),
            None => Err(ApiError::http(
                StatusCode::FORBIDDEN,
                format!(
                    "the token is valid, but no client in the gateway's config has its subject `{subject:.200}`, group or role"
                ),
            )),
        }
    }
}

/// The client's rights, cut down to `scopes` where they are given.
fn identity(client: &Arc<Client>, id: String, scopes: Option<&[&str]>, claims: &Claims) -> Identity {
    let mut caller = (*client.caller).clone();
    caller.id = id;
    caller.scopes.retain(|scope| scopes.is_none_or(|granted| granted.contains(&scope.to_string().as_str())));
    let expires = claims.expiry().and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
    Identity { caller: caller.into(), expires, client: Arc::clone(client) }
}
