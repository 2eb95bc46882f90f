//! The routes of single sign-on. `auth/sign_on.rs` has the protocol.
//!
//! A sign-in that has begun is sealed as a session is (see `session.rs`), and its tab keeps the ticket. The provider
//! sends the browser to the callback, which only passes the query on to the page. The page then finishes with a call
//! of its own, so the cookie can be `SameSite=Strict`, and no link from elsewhere can sign anybody in.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{RawQuery, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::session;
use crate::{
    auth::{Attempt, Callback},
    body,
    config::ConnectionLimits,
    error::ApiError,
    state::Gateway,
};

/// How long a person may take at the provider.
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(15);
const BODY_SIZE: usize = 16 << 10;
const LONGEST_RETURN: usize = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Start {
    issuer: String,
    #[serde(default)]
    return_to: String,
}

/// What the ticket of an unfinished sign-in holds.
#[derive(Serialize, Deserialize)]
struct Pending {
    attempt: Attempt,
    return_to: String,
}

/// None needs a session. They lie directly in `/ui/api`, since a browser keeps a cookie for the folder that set it.
pub(super) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/providers", get(providers))
        .route("/start-sign-on", post(start))
        .route("/finish-sign-on", post(finish))
}

/// In a fragment, the code reaches the page without being sent anywhere again.
pub(super) async fn callback(RawQuery(query): RawQuery) -> Redirect {
    let query = query.unwrap_or_default();
    let pairs = url::form_urlencoded::parse(query.as_bytes());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    Redirect::to(&format!("./#callback&{query}"))
}

async fn providers(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let providers = gateway.auth.providers();
    let page = (!providers.is_empty()).then(|| format!("{}/ui/", gateway.auth.built_in.url));
    Json(json!({ "providers": providers, "page": page }))
}

async fn start(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<Response, ApiError> {
    let (headers, Start { issuer, return_to }) = read(&gateway, request).await?;
    check_return(&return_to)?;
    let (attempt, url) = gateway.auth.begin_sign_on(issuer).await?;
    let pending = serde_json::to_vec(&Pending { attempt, return_to }).map_err(ApiError::internal)?;
    let (ticket, cookie) = session::issue(&headers, &pending, ATTEMPT_LIFETIME)?;
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({ "ticket": ticket, "url": url.as_str() })))
        .into_response())
}

/// However it ends, the attempt's cookie is removed.
async fn finish(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<Response, ApiError> {
    let (headers, callback) = read(&gateway, request).await?;
    let mut response = open_session(&gateway, &headers, callback).await.into_response();
    let removal = HeaderValue::try_from(session::remove_cookie(&headers)).map_err(ApiError::internal)?;
    response.headers_mut().append(header::SET_COOKIE, removal);
    Ok(response)
}

async fn open_session(
    gateway: &Gateway,
    headers: &HeaderMap,
    callback: Callback,
) -> Result<Response, ApiError> {
    let pending =
        session::contents(headers).and_then(|sealed| serde_json::from_slice::<Pending>(&sealed).ok());
    let Pending { attempt, return_to } = pending.ok_or_else(|| {
        let message =
            "this sign-in was not begun in this tab, is over, or took more than 15 minutes; sign in again";
        ApiError::http(StatusCode::FORBIDDEN, message)
    })?;
    check_return(&return_to)?;
    let (token, who) = gateway.auth.finish_sign_on(&attempt, callback).await?;
    let (ticket, cookie) = session::begin(gateway, &who, headers, format!("Bearer {token}").as_bytes())?;
    tracing::info!(person = who.caller.actor(), client = who.caller.client, "signed in to the dashboard");
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({ "ticket": ticket, "returnTo": return_to })))
        .into_response())
}

/// Every view of the dashboard is a fragment of one page, so nothing else is a place to return to.
fn check_return(address: &str) -> Result<(), ApiError> {
    let is_view =
        address.starts_with('#') && address.len() <= LONGEST_RETURN && !address.contains(char::is_control);
    if address.is_empty() || is_view {
        return Ok(());
    }
    Err(ApiError::invalid(format!(
        "a sign-in returns only to a view of the dashboard: `#` and up to {LONGEST_RETURN} bytes"
    )))
}

async fn read<T: DeserializeOwned>(gateway: &Gateway, request: Request) -> Result<(HeaderMap, T), ApiError> {
    let (head, posted) = request.into_parts();
    let limits = ConnectionLimits { request_size: BODY_SIZE, ..gateway.limits };
    let posted = body::read_anonymous(&head.headers, posted, limits).await?;
    let parsed = serde_json::from_slice(body::json(&posted)?).map_err(|error| {
        ApiError::invalid(format!("the sign-in is malformed: {:.300}", error.to_string()))
    })?;
    Ok((head.headers, parsed))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_accepted_return_address_leaves_the_page(address in r"[#/\\:@.?%a \t\n]{0,8}") {
            let page = url::Url::parse("https://gw.example/ai/ui/").unwrap();
            if check_return(&address).is_ok() {
                let mut reached = page.join(&address).unwrap();
                reached.set_fragment(None);
                prop_assert_eq!(reached, page);
            }
        }
    }
}
