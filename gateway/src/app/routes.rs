//! Joins the routes of all doors into one router.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, Uri},
};

use crate::{a2a, api, dashboard, error::ApiError, mcp, state::Gateway};

pub(super) fn router(gateway: &Arc<Gateway>, prefix: &str) -> Router {
    let routes = Router::new()
        .merge(a2a::routes())
        .merge(api::routes())
        .merge(mcp::routes(gateway))
        .merge(dashboard::routes())
        .method_not_allowed_fallback(async || {
            ApiError::http(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that HTTP method")
        })
        .with_state(Arc::clone(gateway));
    // A reverse proxy may pass its path prefix on or strip it, so both are served.
    let routes = routes.fallback(not_found);
    if prefix.is_empty() {
        return routes;
    }
    routes
        .clone()
        .fallback_service(Router::new().without_v07_checks().nest_service(prefix, routes).fallback(not_found))
}

async fn not_found(uri: Uri) -> ApiError {
    ApiError::http(
        StatusCode::NOT_FOUND,
        format!(
            "there is nothing at `{:.200}`; `/agents` lists the agents, and `/ui` is the dashboard",
            uri.path()
        ),
    )
}
