//! Checks that a webhook is from GitLab: by its signature, or by the secret token that it carries.
//!
//! A delivery can be replayed, so the caller dedupes by the ids inside it.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use sha2::Sha256;

use crate::http::header_text;

/// A secret that starts with `whsec_` is a signing token, and may be the secret token too.
pub(super) fn is_valid(secret: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let key = secret.strip_prefix(b"whsec_").and_then(|key| BASE64.decode(key).ok());
    let signatures = header_text(headers, "webhook-signature");
    if let Some(key) = key.filter(|_| !signatures.is_empty()) {
        let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| header_text(headers, name));
        let Some(mac) = mac(&key, &[format!("{id}.{time}.").as_bytes(), body]) else { return false };
        let mut signatures =
            signatures.split(' ').filter_map(|it| BASE64.decode(it.strip_prefix("v1,")?).ok());
        return signatures.any(|signature| mac.clone().verify_slice(&signature).is_ok());
    }
    // Through the MAC, so that the time taken tells nothing of the secret.
    let token = headers.get("x-gitlab-token").map(|token| token.as_bytes()).unwrap_or_default();
    let macs = mac(secret, &[secret]).zip(mac(secret, &[token]));
    macs.is_some_and(|(ours, theirs)| ours.verify_slice(&theirs.finalize().into_bytes()).is_ok())
}

/// `None` for an empty key, with which anyone can sign.
fn mac(key: &[u8], parts: &[&[u8]]) -> Option<Hmac<Sha256>> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).ok().filter(|_| !key.is_empty())?;
    parts.iter().for_each(|part| mac.update(part));
    Some(mac)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_must_be_the_whole_secret_and_that_not_empty() {
        let with =
            |token: &str| HeaderMap::from_iter([("x-gitlab-token".parse().unwrap(), token.parse().unwrap())]);
        assert!(is_valid(b"secret", &with("secret"), b""));
        assert!(!is_valid(b"secret", &with("secre"), b"") && !is_valid(b"secret", &HeaderMap::new(), b""));
        assert!(!is_valid(b"", &with(""), b""));
    }
}
