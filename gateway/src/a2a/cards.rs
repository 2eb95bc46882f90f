//! The routes of the agents' cards. Cards are public: no official client sends a token for them.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    http::{StatusCode, request::Parts},
    response::Response,
};

use super::negotiation::named_version;
use crate::{directory::Document, error::ApiError, state::Gateway};

pub(super) async fn directory(State(gateway): State<Arc<Gateway>>, head: Parts) -> Response {
    respond(&gateway.directory.listing, &head)
}

pub(super) async fn card(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    head: Parts,
) -> Result<Response, ApiError> {
    Ok(respond(&gateway.directory.find(&name)?.document, &head))
}

pub(super) async fn default_card(
    State(gateway): State<Arc<Gateway>>,
    head: Parts,
) -> Result<Response, ApiError> {
    Ok(respond(&gateway.directory.find(&gateway.directory.default_agent)?.document, &head))
}

/// Where the JavaScript clients look when an agent's URL has no final slash.
pub(super) async fn nameless() -> ApiError {
    let message = "the agent's name was lost on the way; give the client the URL with a trailing slash, as in /agents/NAME/";
    ApiError::http(StatusCode::NOT_FOUND, message)
}

fn respond(document: &Document, head: &Parts) -> Response {
    document.respond(named_version(head).ok().flatten(), &head.headers)
}
