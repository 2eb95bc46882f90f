//! The dashboard at `/ui`: its files, and the private API that they call.
//!
//! Every address that the page uses is relative, so it works under any path prefix.

mod api;
mod diff;
mod events;
mod log;
mod markdown;
mod session;
mod sign_on;

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use sha2::{Digest, Sha256};

use crate::{api::admin, auth::CALLBACK_PATH, error::ApiError, state::Gateway};

/// Only our own files run, and the browser refuses to turn any string into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets!(
    "sign-on.js"
    "index.html" "icon.svg" "base.css" "views.css" "api.js" "app.js" "compose.js" "diff.js" "dom.js"
    "environments.js" "format.js" "graph.js" "kill-switch.js" "log.js" "markdown.js" "overview.js"
    "parts.js" "search.js" "spend.js" "task.js" "triggers.js" "usage.js"
);

/// One tag for all files, which change only with the binary.
static TAG: LazyLock<String> = LazyLock::new(|| {
    let digest = ASSETS.iter().fold(Sha256::new(), |digest, (_, text)| digest.chain_update(text));
    format!("\"{:.32}\"", hex::encode(digest.finalize()))
});

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    let api = api::routes()
        .merge(admin::routes())
        .merge(crate::api::usage::routes())
        .merge(crate::api::triggers::admin_routes())
        .route_layer(middleware::from_fn(session::present_token))
        .route("/sign-in", post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .merge(sign_on::routes())
        .route_layer(middleware::from_fn(session::refuse_other_sites));
    Router::new()
        .route("/ui", get(Redirect::temporary("ui/")))
        .route("/ui/", get(async |headers: HeaderMap| asset("index.html", &headers)))
        .route("/ui/{name}", get(async |Path(name): Path<String>, headers: HeaderMap| asset(&name, &headers)))
        .route(CALLBACK_PATH, get(sign_on::callback))
        .nest("/ui/api", api)
        .route_layer(middleware::map_response(harden))
}

fn asset(name: &str, request: &HeaderMap) -> Result<Response, ApiError> {
    let missing =
        || ApiError::http(StatusCode::NOT_FOUND, "the dashboard has no such file; it starts at `/ui/`");
    let (_, text) = ASSETS.iter().find(|(known, _)| *known == name).ok_or_else(missing)?;
    let caching = [(header::CACHE_CONTROL, "no-cache"), (header::ETAG, TAG.as_str())];
    let held = request.get(header::IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    if held.is_some_and(|tags| tags.contains(TAG.as_str())) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    let media_type = format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
    Ok((caching, [(header::CONTENT_TYPE, media_type)], *text).into_response())
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
