//! The routes for health checks and metrics.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::get,
};

use crate::{error::ApiError, state::Gateway};

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}

async fn ready(State(gateway): State<Arc<Gateway>>) -> Result<&'static str, ApiError> {
    let not_ready = || {
        ApiError::http(
            StatusCode::SERVICE_UNAVAILABLE,
            "the gateway is stopping, or its ledger takes no writes",
        )
    };
    gateway.dispatcher.is_ready().await.then_some("ready\n").ok_or_else(not_ready)
}

/// The figures tell what a team runs and spends, so a gateway that others can reach asks for a token.
async fn metrics(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    if !gateway.is_local {
        gateway.auth.authenticate(&headers).await?;
    }
    let text = gateway.dispatcher.metrics().await.map_err(|error| gateway.refusal(error))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
