//! Signing in, with no state on the server, so that any node serves any browser.
//!
//! The token is encrypted with a new key. The page keeps the result, its ticket, and sends it as a header; the
//! key goes into a cookie that no script can read. Neither half is of use alone: another site can make a
//! browser send the cookie but not the header, and a script that reads the ticket learns no token.
//! Each request is then authenticated as the token itself would be, so a session ends with its token.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{auth::Identity, config::LONGEST_SESSION, error::ApiError, state::Gateway};

const TICKET_HEADER: &str = "hopgate-ticket";

/// Trades the request's bearer token for a ticket and its cookie.
pub(super) async fn sign_in(
    State(gateway): State<Arc<Gateway>>,
    who: Identity,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let authorization = headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes).unwrap_or_default();
    let (ticket, cookie) = begin(&gateway, &who, &headers, authorization)?;
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({ "ticket": ticket }))).into_response())
}

/// The ticket and the cookie of a new session, whose requests will carry `authorization`.
pub(super) fn begin(
    gateway: &Gateway,
    who: &Identity,
    request: &HeaderMap,
    authorization: &[u8],
) -> Result<(String, String), ApiError> {
    if !who.caller.scopes.contains(&hopgate_dispatch::Scope::Read) {
        return Err(gateway.auth.missing_scope(hopgate_dispatch::Scope::Read));
    }
    issue(request, authorization, who.time_left().map_or(LONGEST_SESSION, |left| left.min(LONGEST_SESSION)))
}

/// Seals `contents` for the browser that sent `request`. Returns the ticket and its `Set-Cookie`.
pub(super) fn issue(
    request: &HeaderMap,
    contents: &[u8],
    lifetime: Duration,
) -> Result<(String, String), ApiError> {
    let seconds = lifetime.as_secs();
    let (key, ends) = (rand::random::<[u8; 32]>(), jsonwebtoken::get_current_timestamp() + seconds);
    let ticket = seal(&key, contents, ends).ok_or_else(|| ApiError::internal("cannot seal a ticket"))?;
    let cookie = set_cookie(request, &ticket, &BASE64.encode(key), seconds);
    Ok((ticket, cookie))
}

/// What the request's ticket holds, if its cookie came too and its time is not over.
pub(super) fn contents(request: &HeaderMap) -> Option<Vec<u8>> {
    let ticket = text(request, TICKET_HEADER);
    let prefix = format!("{}=", cookie_name(ticket));
    let cookies =
        request.get_all(header::COOKIE).into_iter().flat_map(|all| all.as_bytes().split(|&b| b == b';'));
    cookies
        .filter_map(|cookie| BASE64.decode(cookie.trim_ascii().strip_prefix(prefix.as_bytes())?).ok())
        .find_map(|key| open(&key, ticket, jsonwebtoken::get_current_timestamp()))
}

/// The `Set-Cookie` that removes the key of the request's ticket.
pub(super) fn remove_cookie(request: &HeaderMap) -> String {
    set_cookie(request, text(request, TICKET_HEADER), "", 0)
}

pub(super) async fn sign_out(headers: HeaderMap) -> Response {
    ([(header::SET_COOKIE, remove_cookie(&headers))], Json(json!({}))).into_response()
}

/// Puts the session's token on the request, where [`Identity`] finds it.
pub(super) async fn present_token(mut request: Request, next: Next) -> Result<Response, ApiError> {
    let authorization = contents(request.headers())
        .and_then(|authorization| HeaderValue::from_bytes(&authorization).ok())
        .ok_or_else(|| ApiError::http(StatusCode::UNAUTHORIZED, "the session has ended; sign in again"))?;
    request.headers_mut().insert(header::AUTHORIZATION, authorization);
    Ok(next.run(request).await)
}

/// A second line of defence, for a proxy that adds permissive CORS headers.
pub(super) async fn refuse_other_sites(request: Request, next: Next) -> Result<Response, ApiError> {
    if matches!(text(request.headers(), "sec-fetch-site"), "cross-site" | "same-site") {
        return Err(ApiError::http(StatusCode::FORBIDDEN, "only the dashboard's own page may call this"));
    }
    Ok(next.run(request).await)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Cookies ignore ports, so under one fixed name two gateways on a host would sign each other out.
fn cookie_name(ticket: &str) -> String {
    format!("hopgate-{:.8}", hex::encode(Sha256::digest(ticket)))
}

/// With no `Path`, a browser keeps the cookie for the folder that it called, whatever the proxy's prefix.
fn set_cookie(request: &HeaderMap, ticket: &str, key: &str, seconds: u64) -> String {
    let secure = if text(request, "origin").starts_with("https:") { "; Secure" } else { "" };
    format!("{}={key}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}", cookie_name(ticket))
}

/// Each key seals one ticket, so the nonce can be fixed.
fn cipher(key: &[u8]) -> Option<(LessSafeKey, Nonce)> {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).ok()?);
    Some((key, Nonce::assume_unique_for_key([0; NONCE_LEN])))
}

fn seal(key: &[u8], contents: &[u8], ends: u64) -> Option<String> {
    let ((key, nonce), mut sealed) = (cipher(key)?, [&ends.to_be_bytes(), contents].concat());
    key.seal_in_place_append_tag(nonce, Aad::empty(), &mut sealed).ok()?;
    Some(BASE64.encode(sealed))
}

fn open(key: &[u8], ticket: &str, now: u64) -> Option<Vec<u8>> {
    let ((key, nonce), mut sealed) = (cipher(key)?, BASE64.decode(ticket).ok()?);
    let (ends, contents) = key.open_in_place(nonce, Aad::empty(), &mut sealed).ok()?.split_first_chunk()?;
    (now < u64::from_be_bytes(*ends)).then(|| contents.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_opens_only_whole_with_its_key_and_in_its_time() {
        let ticket = seal(&[1; 32], b"Bearer secret", 100).unwrap();
        assert_eq!(open(&[1; 32], &ticket, 99).unwrap(), b"Bearer secret");
        assert_eq!(open(&[1; 32], &ticket, 100), None);
        assert_eq!(open(&[2; 32], &ticket, 99), None);
        assert_eq!(open(&[1; 5], &ticket, 99), None);
        for length in 0..ticket.len() {
            assert_eq!(open(&[1; 32], ticket.get(..length).unwrap(), 99), None);
        }
    }

    #[test]
    fn a_page_on_https_gets_a_secure_cookie() {
        for (origin, secure) in [("https://gw.example", true), ("http://127.0.0.1:8700", false)] {
            let request = HeaderMap::from_iter([(header::ORIGIN, HeaderValue::from_static(origin))]);
            assert_eq!(set_cookie(&request, "ticket", "key", 1).ends_with("; Secure"), secure);
        }
    }
}
