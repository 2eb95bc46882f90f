//! The routes under `/admin/environments`, which `hopgate env` calls. Dispatch checks each caller's rights.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{Query, State},
    http::header,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::StreamExt;
use hopgate_dispatch::{EnvironmentRecord, Error};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{auth::Identity, error::ApiError, state::Gateway};

/// Set-up may be silent for longer than a proxy waits.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

type Shared = State<Arc<Gateway>>;

/// One line of a build's answer. The last is `ready` or `failed`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BuildEvent {
    Output(String),
    Ready(EnvironmentRecord),
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) environments: Vec<EnvironmentRecord>,
}

#[derive(Deserialize)]
struct Options {
    repo: Option<String>,
}

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/admin/environments", get(list))
        .route("/admin/environments/build", post(build))
        .route("/admin/environments/clear", post(clear))
}

fn listing(
    gateway: &Gateway,
    records: Result<Vec<EnvironmentRecord>, Error>,
) -> Result<Json<Listing>, ApiError> {
    records.map(|environments| Json(Listing { environments })).map_err(|error| gateway.refusal(error))
}

async fn list(State(gateway): Shared, who: Identity) -> Result<Json<Listing>, ApiError> {
    listing(&gateway, gateway.dispatcher.environments(&who.caller).await)
}

async fn clear(
    State(gateway): Shared,
    who: Identity,
    Query(options): Query<Options>,
) -> Result<Json<Listing>, ApiError> {
    listing(&gateway, gateway.dispatcher.clear_environments(&who.caller, options.repo.as_deref()).await)
}

/// JSON Lines. A client that hangs up ends the set-up, unless a task waits for it too.
async fn build(
    State(gateway): Shared,
    who: Identity,
    Query(options): Query<Options>,
) -> Result<Response, ApiError> {
    // A missing right gets its status, which is too late once the answer has begun.
    gateway.dispatcher.environments(&who.caller).await.map_err(|error| gateway.refusal(error))?;
    let (progress, output) = mpsc::channel(16);
    let built = AbortOnDropHandle::new(tokio::spawn(async move {
        gateway.dispatcher.build_environment(&who.caller, &options.repo.unwrap_or_default(), progress).await
    }));
    let output = futures::stream::unfold(output, |mut output| async move {
        let text = tokio::time::timeout(KEEP_ALIVE, output.recv()).await.unwrap_or(Some(String::new()))?;
        Some((BuildEvent::Output(text), output))
    });
    let last = futures::stream::once(async move {
        match built.await {
            Ok(Ok(record)) => BuildEvent::Ready(record),
            Ok(Err(error)) => BuildEvent::Failed(error.to_string()),
            Err(error) => BuildEvent::Failed(error.to_string()),
        }
    });
    let lines = output.chain(last).map(|event| Ok::<_, Infallible>(json!(event).to_string() + "\n"));
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines)).into_response())
}
