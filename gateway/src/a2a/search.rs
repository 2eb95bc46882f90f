//! `GET /tasks:search`, our own addition to HTTP+JSON. It answers as `ListTasks` does.

use std::sync::Arc;

use axum::{Json, extract::State, http::Uri};
use serde_json::{Value, json};

use super::wire;
use crate::{auth::Identity, error::ApiError, search_query, state::Gateway};

pub(super) async fn handle(
    State(gateway): State<Arc<Gateway>>,
    who: Identity,
    uri: Uri,
) -> Result<Json<Value>, ApiError> {
    let search = search_query::read(&gateway, &uri)?;
    let page_size = search.filter.limit;
    let found =
        gateway.dispatcher.search(&who.caller, search).await.map_err(|error| gateway.refusal(error))?;
    Ok(Json(json!({
        "tasks": Vec::from_iter(found.tasks.into_iter().map(|snapshot| wire::task(snapshot, None))),
        "nextPageToken": found.next.map(search_query::page_token).unwrap_or_default(),
        "pageSize": page_size,
        "totalSize": found.total,
        "isTotalCapped": found.is_total_capped,
    })))
}
