//! The built-in issuer: OAuth's client credentials grant, for teams that have no identity provider.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use hopgate_agent_cards::Signer;
use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey, Header,
    jwk::{Jwk, PublicKeyUse, ThumbprintHash},
};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::{Authenticator, Client, SCOPES, digest};
use crate::{body, config::ConnectionLimits, error::ApiError, server::Gateway};

pub(super) const ALGORITHM: Algorithm = Algorithm::ES256;
pub(super) const TOKEN_PATH: &str = "/oauth/token";
pub(super) const JWKS_PATH: &str = "/.well-known/jwks.json";
const FORM_SIZE: usize = 16 << 10;

/// The gateway's own key, and the issuer that it makes. Issuer and audience are both the public URL.
pub(crate) struct BuiltIn {
    pub(super) url: String,
    /// Whether `url` is configured. If not, it is one node's address of the moment.
    is_public: bool,
    pub(super) public_key: DecodingKey,
    private_key: EncodingKey,
    jwk: Jwk,
    lifetime: Duration,
}

impl BuiltIn {
    pub(crate) fn new(
        pkcs8: &[u8],
        url: String,
        is_public: bool,
        lifetime: Duration,
    ) -> anyhow::Result<Self> {
        let private_key = EncodingKey::from_ec_der(pkcs8);
        let mut jwk = Jwk::from_encoding_key(&private_key, ALGORITHM)
            .context("signing.key in the data folder is damaged; remove it to get a new one")?;
        jwk.common.key_id = Some(jwk.thumbprint(ThumbprintHash::SHA256)?);
        jwk.common.public_key_use = Some(PublicKeyUse::Signature);
        Ok(Self { url, is_public, public_key: DecodingKey::from_jwk(&jwk)?, private_key, jwk, lifetime })
    }

    /// Whether a token claims to be ours. With no public URL, only the key can tell.
    pub(super) fn is_named_by(&self, issuer: &str, header: &Header) -> bool {
        issuer == self.url || (!self.is_public && header.kid == self.jwk.common.key_id)
    }

    pub(crate) fn card_signer(&self) -> Signer {
        let key_id = self.jwk.common.key_id.as_deref().unwrap_or_default();
        Signer::new(self.private_key.clone(), key_id, &format!("{}{JWKS_PATH}", self.url))
    }

    fn issue(&self, client: &str, scope: &str) -> jsonwebtoken::errors::Result<Value> {
        let mut header = Header::new(ALGORITHM);
        (header.typ, header.kid) = (Some("at+jwt".into()), self.jwk.common.key_id.clone());
        let (now, lifetime) = (jsonwebtoken::get_current_timestamp(), self.lifetime.as_secs());
        let claims = json!({
            "iss": self.url, "aud": self.url, "sub": client, "client_id": client, "scope": scope,
            "iat": now, "exp": now + lifetime, "jti": uuid::Uuid::new_v4().to_string(),
        });
        let token = jsonwebtoken::encode(&header, &claims, &self.private_key)?;
        Ok(json!({ "access_token": token, "token_type": "Bearer", "expires_in": lifetime, "scope": scope }))
    }
}

pub(super) async fn jwks(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    Json(json!({ "keys": [gateway.auth.built_in.jwk] }))
}

/// The issuer's metadata (RFC 8414).
pub(super) async fn metadata(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let url = &gateway.auth.built_in.url;
    Json(json!({
        "issuer": url,
        "token_endpoint": format!("{url}{TOKEN_PATH}"),
        "jwks_uri": format!("{url}{JWKS_PATH}"),
        "grant_types_supported": ["client_credentials"],
        "response_types_supported": [],
        "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
        "scopes_supported": SCOPES.map(|(scope, _)| scope.to_string()),
    }))
}

pub(super) async fn token(
    State(gateway): State<Arc<Gateway>>,
    request: Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let limits = ConnectionLimits { request_size: FORM_SIZE, ..gateway.limits };
    let form = body::read_anonymous(&head.headers, body, limits).await?;
    let field = |name: &str| {
        url::form_urlencoded::parse(&form).find(|(key, _)| key == name).map(|pair| pair.1.into_owned())
    };
    let auth = &gateway.auth;
    match field("grant_type").as_deref() {
        Some("client_credentials") => {}
        Some(_) => return Ok(refuse("unsupported_grant_type", "the only grant is client_credentials")),
        None => return Ok(refuse("invalid_request", "send a form with grant_type=client_credentials")),
    }
    let mut offered =
        basic(&head.headers).into_iter().flatten().chain(field("client_id").zip(field("client_secret")));
    let Some(client) = offered.find_map(|(id, secret)| auth.client_with(&id, &secret)) else {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="hopgate""#)];
        return Ok((
            StatusCode::UNAUTHORIZED,
            challenge,
            refuse("invalid_client", "the client's id or secret is wrong"),
        )
            .into_response());
    };
    let held = Vec::from_iter(client.caller.scopes.iter().map(ToString::to_string));
    let asked = field("scope").filter(|asked| !asked.trim().is_empty());
    // A client that asks for all that a card names gets the part that it holds (RFC 6749, 3.3).
    let granted = held
        .iter()
        .filter(|scope| asked.as_ref().is_none_or(|asked| asked.split_whitespace().any(|one| one == *scope)));
    let granted = Vec::from_iter(granted.map(String::as_str)).join(" ");
    if granted.is_empty() {
        return Ok(refuse("invalid_scope", &format!("this client may ask for: {}", held.join(" "))));
    }
    let answer = auth.built_in.issue(&client.caller.client, &granted).map_err(ApiError::internal)?;
    Ok(([(header::CACHE_CONTROL, "no-store"), (header::PRAGMA, "no-cache")], Json(answer)).into_response())
}

impl Authenticator {
    fn client_with(&self, id: &str, secret: &str) -> Option<&Client> {
        let offered = digest(secret);
        let client = self.clients.get(&id.to_ascii_lowercase())?;
        bool::from(client.secret?.ct_eq(&offered)).then_some(client)
    }
}

/// The id and secret of HTTP Basic: form-decoded as OAuth asks, and as they are, which is how curl sends them.
fn basic(headers: &HeaderMap) -> Option<[(String, String); 2]> {
    let pair = String::from_utf8(BASE64.decode(super::credential(headers, "Basic")?).ok()?).ok()?;
    let (id, secret) = pair.split_once(':')?;
    let decoded = |text: &str| {
        percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
    };
    Some([(decoded(id), decoded(secret)), (id.to_owned(), secret.to_owned())])
}

fn refuse(error: &str, description: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(json!({ "error": error, "error_description": description })))
        .into_response()
}
