//! `POST /triggers/NAME`, and the routes under `/admin/triggers`. Dispatch checks each caller's rights.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::StatusCode,
    routing::{get, post},
};
use hopgate_dispatch::{Error, TriggerEventReport, TriggerReport, WebhookEvent, WebhookReceipt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    auth::{Identity, credential},
    body,
    config::ConnectionLimits,
    error::ApiError,
    state::Gateway,
};

const LARGEST_BODY: usize = 1 << 20;

type Shared = State<Arc<Gateway>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) triggers: Vec<TriggerReport>,
    pub(crate) now: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ran {
    pub(crate) events: Vec<TriggerEventReport>,
}

#[derive(Deserialize)]
struct Run {
    data: Option<String>,
}

#[derive(Deserialize)]
struct Options {
    repo: Option<String>,
    events: Option<usize>,
}

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/triggers/{name}", post(webhook)).route("/triggers/{name}/", post(webhook))
}

pub(crate) fn admin_routes() -> Router<Arc<Gateway>> {
    Router::new().route("/admin/triggers", get(list)).route("/admin/triggers/{name}/run", post(run))
}

async fn list(
    State(gateway): Shared,
    who: Identity,
    Query(options): Query<Options>,
) -> Result<Json<Listing>, ApiError> {
    let triggers = gateway.dispatcher.triggers(&who.caller, options.events.unwrap_or(usize::MAX)).await;
    let triggers = triggers.map_err(|error| gateway.refusal(error))?;
    Ok(Json(Listing { triggers, now: hopgate_ledger::now() }))
}

async fn run(
    State(gateway): Shared,
    who: Identity,
    Path(name): Path<String>,
    Query(options): Query<Options>,
    request: Request,
) -> Result<Json<Ran>, ApiError> {
    let mut event = read(&gateway, options, request).await?;
    if !event.body.is_empty() {
        let malformed =
            |error| ApiError::invalid(format!("the body must be JSON, with text as `data`: {error:.200}"));
        let run = serde_json::from_slice::<Run>(body::json(&event.body)?)
            .map_err(|error| malformed(error.to_string()))?;
        event.body = run.data.unwrap_or_default().into_bytes();
    }
    let ran = gateway.dispatcher.run_trigger(&who.caller, &name, event).await;
    ran.map(|events| Json(Ran { events })).map_err(|error| refusal(&gateway, error))
}

async fn webhook(
    State(gateway): Shared,
    Path(name): Path<String>,
    Query(options): Query<Options>,
    request: Request,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let dispatcher = &gateway.dispatcher;
    let secret = credential(request.headers(), "Bearer").unwrap_or_default().to_owned();
    match dispatcher.check_trigger_secret(&name, &secret) {
        Err(Error::Forbidden(why)) => {
            return Err(ApiError::http(StatusCode::UNAUTHORIZED, why).challenge("Bearer"));
        }
        checked => checked.map_err(|error| refusal(&gateway, error))?,
    }
    let event = match read(&gateway, options, request).await {
        Ok(event) => event,
        Err(error) => {
            drop(dispatcher.refuse_trigger_event(&name, &secret, error.message.clone()).await);
            return Err(error);
        }
    };
    match dispatcher.fire_webhook(&name, &secret, event).await.map_err(|error| refusal(&gateway, error))? {
        WebhookReceipt::Task(task) => Ok((StatusCode::ACCEPTED, Json(json!({ "task": task })))),
        WebhookReceipt::TooMany(wait) => {
            let message = "this trigger is over its `requests_per_minute`; wait and try again";
            Err(ApiError::http(StatusCode::TOO_MANY_REQUESTS, message).retry_after(wait))
        }
        other => Err(ApiError::internal(format!("{other:?} has no answer"))),
    }
}

async fn read(gateway: &Gateway, options: Options, request: Request) -> Result<WebhookEvent, ApiError> {
    let (head, posted) = request.into_parts();
    let limits =
        ConnectionLimits { request_size: gateway.limits.request_size.min(LARGEST_BODY), ..gateway.limits };
    let mut event = WebhookEvent::default();
    event.body = match body::read(&head.headers, posted, limits).await {
        // Raising `limits.request_size` would not help.
        Err(error)
            if error.status() == StatusCode::PAYLOAD_TOO_LARGE && limits.request_size == LARGEST_BODY =>
        {
            return Err(ApiError::http(error.status(), "a trigger takes a body of at most 1 MiB; send less"));
        }
        read => read?.into(),
    };
    event.key = head.headers.get("idempotency-key").map(|key| match str::from_utf8(key.as_bytes()) {
        Ok(text) => text.to_owned(),
        Err(_) => key.as_bytes().escape_ascii().to_string(),
    });
    event.repo = options.repo;
    Ok(event)
}

/// A2A's "task not found" would mislead here.
fn refusal(gateway: &Gateway, error: Error) -> ApiError {
    if let Error::NotFound(_) = error {
        return ApiError::http(
            StatusCode::NOT_FOUND,
            format!("{error}; `hopgate triggers list` has the triggers"),
        );
    }
    gateway.refusal(error)
}
