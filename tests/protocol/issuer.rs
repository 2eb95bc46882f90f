//! A stand-in issuer, for tokens that a real one would never sign and for counting fetches of its keys.

use std::sync::{Arc, LazyLock, Mutex};

use aws_lc_rs::{encoding::AsDer, rsa};
use axum::{Json, Router, http::StatusCode, routing::get};
use base64::{Engine, engine::general_purpose::STANDARD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use serde_json::{Value, json};

pub const ALL_SCOPES: &str = "agent:read agent:execute agent:write agent:admin";

static KEYS: LazyLock<[EncodingKey; 2]> = LazyLock::new(|| {
    [(); 2].map(|()| {
        let der = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap().as_der().unwrap();
        let pem = format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
            STANDARD.encode(der.as_ref())
        );
        EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap()
    })
});

fn key(id: &str) -> &'static EncodingKey {
    &KEYS[usize::from(id != "k1")]
}

/// The public half of the key `id`.
pub fn jwk(id: &str) -> Value {
    let mut jwk = json!(Jwk::from_encoding_key(key(id), Algorithm::RS256).unwrap());
    jwk["kid"] = id.into();
    jwk
}

#[derive(Default)]
pub struct Published {
    /// `None` while the issuer is down.
    pub keys: Option<Vec<Value>>,
    pub fetches: usize,
}

pub struct Issuer {
    pub url: String,
    pub published: Arc<Mutex<Published>>,
}

impl Issuer {
    /// An issuer under `/realm` that publishes the key `k1`.
    pub async fn start() -> Self {
        Self::with_metadata_at("/realm/.well-known/openid-configuration").await
    }

    pub async fn with_metadata_at(path: &str) -> Self {
        let published = Arc::new(Mutex::new(Published { keys: Some(vec![jwk("k1")]), fetches: 0 }));
        let shared = published.clone();
        let keys = async move || {
            let mut published = shared.lock().unwrap();
            published.fetches += 1;
            published.keys.as_ref().map(|keys| Json(json!({ "keys": keys }))).ok_or(StatusCode::BAD_GATEWAY)
        };
        let origin = super::serve(|origin| {
            let metadata =
                json!({ "issuer": format!("{origin}/realm"), "jwks_uri": format!("{origin}/keys") });
            Router::new().route(path, get(Json(metadata))).route("/keys", get(keys))
        });
        Self { url: format!("{}/realm", origin.await), published }
    }

    /// Its `[[issuers]]` entry. The TOML ends inside that table.
    pub fn config(&self) -> String {
        format!("\n[[issuers]]\nurl = \"{}\"\naudience = \"hopgate\"\n", self.url)
    }

    /// Valid claims with `changes` on top. A `null` takes a claim out.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({ "iss": self.url, "aud": "hopgate", "sub": "alice", "exp": get_current_timestamp() + 3600 });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    pub fn token(&self, changes: Value) -> String {
        self.token_by("k1", "k1", changes)
    }

    /// A token that names the key `named` and is signed by the key `signing`.
    pub fn token_by(&self, named: &str, signing: &str, changes: Value) -> String {
        let mut header = Header::new(Algorithm::RS256);
        header.kid = Some(named.into());
        jsonwebtoken::encode(&header, &self.claims(changes), key(signing)).unwrap()
    }
}
