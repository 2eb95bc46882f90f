//! The routes for the forges' webhooks.

use axum::extract::Path;
use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    routing::post,
};
use hopgate_forge_mirror::ForgeName;

use crate::{body, error::ApiError, state::Gateway};

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/forge/webhook", post(webhook))
        .route("/forge/webhook/", post(webhook))
        .route("/forge/{name}/webhook", post(webhook))
        .route("/forge/{name}/webhook/", post(webhook))
}

/// A forge's deliveries carry a signature in place of a token. Dispatch checks it against the raw body.
async fn webhook(
    State(gateway): State<Arc<Gateway>>,
    name: Option<Path<String>>,
    request: Request,
) -> Result<StatusCode, ApiError> {
    let unknown = |_| ApiError::http(StatusCode::NOT_FOUND, "no forge has that name");
    let forge: ForgeName = name.map(|name| name.parse()).transpose().map_err(unknown)?.unwrap_or_default();
    let (head, body) = request.into_parts();
    let body = body::read_anonymous(&head.headers, body, gateway.limits).await?;
    let delivered = gateway.dispatcher.forge_webhook(&forge, &head.headers, &body).await;
    delivered.map(|()| StatusCode::ACCEPTED).map_err(|error| {
        if let hopgate_dispatch::Error::Forbidden(why) = error {
            ApiError::http(StatusCode::UNAUTHORIZED, why)
        } else {
            gateway.refusal(error)
        }
    })
}
