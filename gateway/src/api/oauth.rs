//! OAuth's routes: the built-in issuer's client credentials grant, its keys, and the metadata that leads to it.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use hopgate_dispatch::Scope;
use serde_json::{Value, json};

use crate::{
    auth::{JWKS_PATH, RESOURCE_PATH, TOKEN_PATH, credential},
    body,
    config::{ConnectionLimits, SCOPES},
    error::ApiError,
    state::Gateway,
};

const FORM_SIZE: usize = 16 << 10;
const AUTHORIZE_PATH: &str = "/oauth/authorize";

/// Under a path prefix, the standards put the prefix after the well-known name, so any tail is served.
pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route(TOKEN_PATH, post(token))
        .route(AUTHORIZE_PATH, get(authorize))
        .route(JWKS_PATH, get(jwks))
        .route("/.well-known/openid-configuration", get(metadata))
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/.well-known/oauth-authorization-server/{*prefix}", get(metadata))
        .route(RESOURCE_PATH, get(resource))
        .route("/.well-known/oauth-protected-resource/{*path}", get(resource))
}

/// The protected resource's metadata (RFC 9728).
async fn resource(State(gateway): State<Arc<Gateway>>, path: Option<Path<String>>) -> Json<Value> {
    let auth = &gateway.auth;
    let url = auth.built_in.url.as_str();
    let path = path.map(|Path(path)| format!("/{path}")).unwrap_or_default();
    let door = ["/mcp", "/mcp/"].into_iter().find(|door| path.ends_with(door)).unwrap_or_default();
    let mut scopes = gateway.advertised_scopes.clone();
    if scopes.is_empty() {
        // MCP clients ask for all that is listed, and no tool needs an admin.
        let listed = SCOPES.iter().filter(|(scope, _)| door.is_empty() || *scope != Scope::Admin);
        scopes.extend(listed.map(|(scope, _)| scope.to_string()));
    }
    Json(json!({
        "resource": format!("{url}{door}"),
        "resource_name": "hopgate",
        "authorization_servers": auth.authorization_servers(),
        "scopes_supported": scopes,
        "bearer_methods_supported": ["header"],
    }))
}

async fn jwks(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    Json(json!({ "keys": [gateway.auth.built_in.jwk] }))
}

/// The issuer's metadata (RFC 8414).
async fn metadata(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let url = &gateway.auth.built_in.url;
    Json(json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}{AUTHORIZE_PATH}"),
        "token_endpoint": format!("{url}{TOKEN_PATH}"),
        "jwks_uri": format!("{url}{JWKS_PATH}"),
        "grant_types_supported": ["client_credentials"],
        "response_types_supported": [],
        "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
        "scopes_supported": SCOPES.map(|(scope, _)| scope.to_string()),
    }))
}

/// The official MCP clients refuse an issuer that names no such endpoint, whichever grant they use.
async fn authorize() -> Response {
    let advice = "nobody signs in here with a browser; give the client a token, or its id and secret";
    refuse("unsupported_response_type", advice)
}

async fn token(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let limits = ConnectionLimits { request_size: FORM_SIZE, ..gateway.limits };
    let form = body::read_anonymous(&head.headers, body, limits).await?;
    let field = |name: &str| {
        url::form_urlencoded::parse(&form).find(|(key, _)| key == name).map(|pair| pair.1.into_owned())
    };
    let auth = &gateway.auth;
    match field("grant_type").as_deref() {
        Some("client_credentials") => {}
        Some(_) => return Ok(refuse("unsupported_grant_type", "the only grant is client_credentials")),
        None => return Ok(refuse("invalid_request", "send a form with grant_type=client_credentials")),
    }
    let mut offered =
        basic(&head.headers).into_iter().flatten().chain(field("client_id").zip(field("client_secret")));
    let Some(client) = offered.find_map(|(id, secret)| auth.client_with(&id, &secret)) else {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="hopgate""#)];
        return Ok((
            StatusCode::UNAUTHORIZED,
            challenge,
            refuse("invalid_client", "the client's id or secret is wrong"),
        )
            .into_response());
    };
    let held = Vec::from_iter(client.scopes.iter().map(ToString::to_string));
    let asked = field("scope").unwrap_or_default();
    // Clients ask every issuer for the advertised scopes, also for those that only an outside one knows.
    let is_foreign = |asked: &str| {
        gateway.advertised_scopes.iter().any(|scope| scope == asked)
            && SCOPES.iter().all(|(scope, _)| scope.to_string() != asked)
    };
    let asked = Vec::from_iter(asked.split_whitespace().filter(|asked| !is_foreign(asked)));
    // A client that asks for all that a card names gets the part that it holds (RFC 6749, 3.3).
    let granted = held.iter().filter(|scope| asked.is_empty() || asked.contains(&scope.as_str()));
    let granted = Vec::from_iter(granted.map(String::as_str)).join(" ");
    if granted.is_empty() {
        return Ok(refuse("invalid_scope", &format!("this client may ask for: {}", held.join(" "))));
    }
    let answer = auth.built_in.issue(&client.client, &granted).map_err(ApiError::internal)?;
    Ok(([(header::CACHE_CONTROL, "no-store"), (header::PRAGMA, "no-cache")], Json(answer)).into_response())
}

/// The id and secret of HTTP Basic: form-decoded as OAuth asks, and as they are, which is how curl sends them.
fn basic(headers: &HeaderMap) -> Option<[(String, String); 2]> {
    let pair = String::from_utf8(BASE64.decode(credential(headers, "Basic")?).ok()?).ok()?;
    let (id, secret) = pair.split_once(':')?;
    let decoded = |text: &str| {
        percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
    };
    Some([(decoded(id), decoded(secret)), (id.to_owned(), secret.to_owned())])
}

fn refuse(error: &str, description: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(json!({ "error": error, "error_description": description })))
        .into_response()
}
