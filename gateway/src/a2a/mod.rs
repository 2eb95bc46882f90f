//! The A2A door: JSON-RPC in 1.0 and 0.3, and HTTP+JSON. All three call the one [`service`].

mod cards;
mod jsonrpc;
mod params;
mod parts;
mod push;
mod rest;
mod service;
mod stream;
mod wire;

use std::sync::Arc;

use axum::{
    Router,
    extract::Query,
    http::{HeaderMap, request::Parts},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
    routing::{any, get},
};
pub(crate) use cards::Directory;
use futures::{Stream, StreamExt};
use hopgate_agent_cards::{
    EXTENSION_URI, Version,
    v1::{A2AError, error_code},
};
pub(crate) use push::Pusher;
use service::Call;
pub(crate) use stream::KEEP_ALIVE;
pub(crate) use wire::describe;

use crate::server::Gateway;

const VERSION_HEADER: &str = "a2a-version";

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/.well-known/agent-card.json", get(cards::default_card))
        .route("/agents", get(cards::directory))
        .route("/agents/", get(cards::directory))
        .route("/agents/.well-known/agent-card.json", get(cards::nameless))
        .route("/agents/{name}", get(cards::card).post(jsonrpc::handle))
        .route("/agents/{name}/", get(cards::card).post(jsonrpc::handle))
        .route("/agents/{name}/.well-known/agent-card.json", get(cards::card))
        .route("/agents/{name}/{*path}", any(rest::for_agent))
        .route("/tasks", any(rest::for_any_agent))
        .route("/tasks/{*path}", any(rest::for_any_agent))
}

fn query(head: &Parts) -> Vec<(String, String)> {
    Query::try_from_uri(&head.uri).map(|Query(pairs)| pairs).unwrap_or_default()
}

/// The version that the request names, by header or query.
fn named_version(head: &Parts) -> Result<Option<Version>, A2AError> {
    let named = match head.headers.get(VERSION_HEADER) {
        Some(value) => Some(String::from_utf8_lossy(value.as_bytes()).into_owned()),
        None => query(head)
            .into_iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(VERSION_HEADER))
            .map(|pair| pair.1),
    };
    let parse = |named: String| {
        let message = || format!("A2A version {named:.20} is not supported; this server speaks 1.0 and 0.3");
        Version::parse(&named).ok_or_else(|| A2AError::new(error_code::VERSION_NOT_SUPPORTED, message()))
    };
    named.filter(|named| !named.trim().is_empty()).map(parse).transpose()
}

/// Tells a caller that asked for our extension that it is active. 0.3 spells the header with `X-`.
fn confirm_extension(request: &HeaderMap, mut response: Response) -> Response {
    for name in ["a2a-extensions", "x-a2a-extensions"] {
        let mut asked = request
            .get_all(name)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|all| all.split(','));
        if asked.any(|uri| uri.trim() == EXTENSION_URI) {
            response.headers_mut().insert(name, axum::http::HeaderValue::from_static(EXTENSION_URI));
        }
    }
    response
}

pub(crate) fn server_sent(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, std::convert::Infallible>))
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // Without this, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], events).into_response()
}
