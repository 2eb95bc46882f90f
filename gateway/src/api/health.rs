//! The routes for health checks and metrics.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use hopgate_dispatch::Error;

use crate::{error::ApiError, state::Gateway};

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}

/// It needs no token, so only a gateway that others cannot reach quotes its database.
async fn ready(State(gateway): State<Arc<Gateway>>) -> Result<&'static str, ApiError> {
    let cause = match gateway.dispatcher.check_ready().await {
        Ok(()) => return Ok("ready\n"),
        Err(Error::Ledger(error)) if !gateway.is_local && error != hopgate_ledger::Error::NoLease => {
            tracing::warn!(%error, "the gateway is not ready");
            "the ledger takes no writes; the gateway's log has the cause".to_owned()
        }
        Err(error) => error.to_string(),
    };
    Err(ApiError::http(StatusCode::SERVICE_UNAVAILABLE, cause))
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
