//! The built-in issuer, for teams with no identity provider: the gateway's key, and the tokens that it signs.

use std::time::Duration;

use anyhow::Context;
use hopgate_agent_cards::Signer;
use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey, Header,
    jwk::{Jwk, PublicKeyUse, ThumbprintHash},
};
use serde_json::{Value, json};

use super::person::{Person, SESSION};

pub(super) const ALGORITHM: Algorithm = Algorithm::ES256;
pub(crate) const TOKEN_PATH: &str = "/oauth/token";
pub(crate) const JWKS_PATH: &str = "/.well-known/jwks.json";
pub(crate) const RESOURCE_PATH: &str = "/.well-known/oauth-protected-resource";

/// The gateway's own key, and the issuer that it makes. Issuer and audience are both the public URL.
pub(crate) struct BuiltIn {
    pub(crate) url: String,
    /// Whether `url` is configured. If not, it is one node's address of the moment.
    is_public: bool,
    pub(super) public_key: DecodingKey,
    private_key: EncodingKey,
    pub(crate) jwk: Jwk,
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

    /// A `WWW-Authenticate` header that leads a client to the gateway's metadata.
    pub(super) fn challenge(&self, details: &str) -> String {
        format!(r#"Bearer realm="hopgate", {details}resource_metadata="{}{RESOURCE_PATH}""#, self.url)
    }

    pub(crate) fn card_signer(&self) -> Signer {
        let key_id = self.jwk.common.key_id.as_deref().unwrap_or_default();
        Signer::new(self.private_key.clone(), key_id, &format!("{}{JWKS_PATH}", self.url))
    }

    /// The token of a person who has signed in with an outside issuer. `ends` is in seconds since 1970.
    pub(super) fn issue_session(&self, person: &Person, ends: u64) -> jsonwebtoken::errors::Result<String> {
        let mut header = Header::new(ALGORITHM);
        (header.typ, header.kid) = (Some(SESSION.into()), self.jwk.common.key_id.clone());
        let claims = json!({ "iss": self.url, "aud": SESSION, "exp": ends, "person": person });
        jsonwebtoken::encode(&header, &claims, &self.private_key)
    }

    /// The token endpoint's answer, with a new token.
    pub(crate) fn issue(&self, client: &str, scope: &str) -> jsonwebtoken::errors::Result<Value> {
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
