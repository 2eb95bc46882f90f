//! The routes under `/memory`, which `hopgate memory` calls. Dispatch checks each caller's rights.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::StatusCode,
    response::Response,
    routing::{get, post},
};
use hopgate_dispatch::{Error, Import, Imported, IndexProgress, MemoryAnswer, MemoryScope};
use serde::{Deserialize, de::DeserializeOwned};

use super::export;
use crate::{auth::Identity, body, error::ApiError, state::Gateway};

type Shared = State<Arc<Gateway>>;

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/memory/export", get(export))
        .route("/memory/import", post(import))
        .route("/memory/list", post(list))
        .route("/memory/index", post(index))
        .route("/memory/{tool}", post(call))
}

/// The body is the arguments of the agents' tool `memory_TOOL`.
async fn call(
    State(gateway): Shared,
    who: Identity,
    Path(tool): Path<String>,
    Query(scope): Query<MemoryScope>,
    request: Request,
) -> Result<Json<MemoryAnswer>, ApiError> {
    let arguments = arguments(&gateway, request).await?;
    let answer = gateway.dispatcher.memory(&who.caller, &scope, &format!("memory_{tool}"), &arguments).await;
    answer.map(Json).map_err(|error| refusal(&gateway, error))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListOptions {
    topic: Option<String>,
    limit: Option<u32>,
}

async fn list(
    State(gateway): Shared,
    who: Identity,
    Query(scope): Query<MemoryScope>,
    request: Request,
) -> Result<Json<MemoryAnswer>, ApiError> {
    let ListOptions { topic, limit } = arguments(&gateway, request).await?;
    let answer = gateway.dispatcher.list_memory(&who.caller, &scope, topic.as_deref(), limit).await;
    answer.map(Json).map_err(|error| refusal(&gateway, error))
}

async fn import(
    State(gateway): Shared,
    who: Identity,
    Query(scope): Query<MemoryScope>,
    request: Request,
) -> Result<Json<Imported>, ApiError> {
    let import: Import = arguments(&gateway, request).await?;
    let imported = gateway.dispatcher.import_memory(&who.caller, &scope, &import).await;
    imported.map(Json).map_err(|error| refusal(&gateway, error))
}

async fn arguments<T: DeserializeOwned>(gateway: &Gateway, request: Request) -> Result<T, ApiError> {
    let (head, body) = request.into_parts();
    if !body::is_json(&head.headers) {
        return Err(ApiError::http(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the arguments as application/json",
        ));
    }
    let body = body::read(&head.headers, body, gateway.limits).await?;
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body::json(&body)? }).map_err(|error| {
        ApiError::invalid(format!("the body must be a JSON object: {:.200}", error.to_string()))
    })
}

/// The usual mapping has A2A's errors, which speak of tasks.
fn refusal(gateway: &Gateway, error: Error) -> ApiError {
    if matches!(error, Error::NotFound(_)) {
        ApiError::http(StatusCode::NOT_FOUND, error.to_string())
    } else if let Error::WrongState(why) = error {
        ApiError::http(StatusCode::CONFLICT, why)
    } else {
        gateway.refusal(error)
    }
}

#[derive(Deserialize)]
struct IndexOptions {
    #[serde(default)]
    afresh: bool,
}

async fn index(
    State(gateway): Shared,
    who: Identity,
    Query(options): Query<IndexOptions>,
) -> Result<Json<IndexProgress>, ApiError> {
    let progress = gateway.dispatcher.index_memory(&who.caller, options.afresh).await;
    progress.map(Json).map_err(|error| refusal(&gateway, error))
}

async fn export(
    State(gateway): Shared,
    who: Identity,
    Query(scope): Query<MemoryScope>,
) -> Result<Response, ApiError> {
    let first = gateway.dispatcher.export_memory(&who.caller, &scope, None).await;
    let first = first.map_err(|error| refusal(&gateway, error))?;
    let fetch = move |after: String| {
        let (gateway, caller, scope) = (Arc::clone(&gateway), Arc::clone(&who.caller), scope.clone());
        async move { gateway.dispatcher.export_memory(&caller, &scope, Some(&after)).await }
    };
    Ok(export::respond(first, |entry| entry.id.clone(), fetch))
}
