//! Signs cards and verifies them: a detached JWS over the card's canonical JSON (RFC 8785).

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, crypto};
use serde_json::{Value, json};

const ALGORITHM: Algorithm = Algorithm::ES256;

/// Why a card could not be signed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SigningError {
    /// The card has no canonical form.
    #[error("the card cannot be written as canonical JSON: {0}")]
    Json(#[from] serde_json::Error),
    /// The key is not a P-256 key.
    #[error("the signing key is unusable: {0}")]
    Key(#[from] jsonwebtoken::errors::Error),
}

/// Signs cards with ES256.
#[derive(Clone)]
pub struct Signer {
    key: EncodingKey,
    protected: String,
}

impl Signer {
    /// A signer whose public key is `key_id` in the key set at `jwks_url`.
    pub fn new(key: EncodingKey, key_id: &str, jwks_url: &str) -> Self {
        let header = json!({ "alg": ALGORITHM, "typ": "JOSE", "kid": key_id, "jku": jwks_url });
        Self { key, protected: BASE64.encode(header.to_string()) }
    }

    /// An entry for the card's `signatures`.
    pub fn sign(&self, card: &Value) -> Result<Value, SigningError> {
        let signature = crypto::sign(signing_input(&self.protected, card)?.as_bytes(), &self.key, ALGORITHM)?;
        Ok(json!({ "protected": self.protected, "signature": signature }))
    }
}

/// Whether one of the card's signatures is an ES256 signature by `key`.
pub fn verify(card: &Value, key: &DecodingKey) -> bool {
    let holds = |entry: &Value| {
        let input = signing_input(entry.get("protected")?.as_str()?, card).ok()?;
        crypto::verify(entry.get("signature")?.as_str()?, input.as_bytes(), key, ALGORITHM).ok()
    };
    card.get("signatures")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .any(|entry| holds(entry) == Some(true))
}

fn signing_input(protected: &str, card: &Value) -> Result<String, serde_json::Error> {
    let mut unsigned = card.clone();
    if let Some(fields) = unsigned.as_object_mut() {
        fields.remove("signatures");
    }
    Ok(format!("{protected}.{}", BASE64.encode(serde_json_canonicalizer::to_vec(&unsigned)?)))
}
