//! The routes under `/admin`, which the command line calls. Dispatch checks each caller's rights.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::{StreamExt, TryStreamExt};
use hopgate_dispatch::{AuditEntry, Error, Hops};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{auth::Identity, error::ApiError, server::Gateway};

type Shared = State<Arc<Gateway>>;
type Answer = Result<Json<Value>, ApiError>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    cancel_running: bool,
    /// `OWNER/REPO#N`, or a context id.
    thread: String,
}

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/admin/pause", post(pause))
        .route("/admin/resume", post(resume))
        .route("/admin/hops", get(hops))
        .route("/admin/hops/reset", post(reset_hops))
        .route("/admin/approvals", get(approvals))
        .route("/admin/approvals/{id}/{answer}", post(answer_approval))
        .route("/admin/audit/verify", get(verify_audit))
        .route("/admin/audit/export", get(export_audit))
        .route("/admin/outbox", get(outbox))
        .route("/admin/outbox/retry", post(retry_outbox))
}

impl Gateway {
    fn answer(&self, result: Result<impl Serialize, Error>) -> Answer {
        result.map(|value| Json(json!(value))).map_err(|error| self.refusal(error))
    }
}

async fn pause(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer {
    let canceled = gateway.dispatcher.pause(&who.caller, options.cancel_running).await;
    gateway.answer(canceled.map(|canceled| json!({ "paused": true, "canceled": canceled })))
}

async fn resume(State(gateway): Shared, who: Identity) -> Answer {
    gateway.answer(gateway.dispatcher.resume(&who.caller).await.map(|()| json!({ "paused": false })))
}

async fn hops(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer {
    gateway
        .answer(gateway.dispatcher.hops(&who.caller, &options.thread).await.map(|hops| count(&hops, "held")))
}

async fn reset_hops(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer {
    gateway.answer(
        gateway
            .dispatcher
            .reset_hops(&who.caller, &options.thread)
            .await
            .map(|hops| count(&hops, "released")),
    )
}

fn count(Hops { thread, cap, tasks, .. }: &Hops, tasks_are: &str) -> Value {
    let tasks = Value::from_iter(
        tasks.iter().map(|task| json!({ "id": task.id, "agent": task.agent, "hop": task.hop })),
    );
    json!({ "contextId": thread.context, "issueUrl": thread.issue_url, "hops": thread.hops, "cap": cap, tasks_are: tasks })
}

async fn approvals(State(gateway): Shared, who: Identity) -> Answer {
    gateway.answer(gateway.dispatcher.approvals(&who.caller).await.map(|all| json!({ "approvals": all })))
}

async fn answer_approval(
    State(gateway): Shared,
    who: Identity,
    Path((id, answer)): Path<(String, String)>,
) -> Answer {
    if !matches!(answer.as_str(), "approve" | "deny") {
        return Err(ApiError::http(StatusCode::NOT_FOUND, "an approval takes `approve` or `deny`"));
    }
    gateway.answer(gateway.dispatcher.answer_approval(&who.caller, &id, answer == "approve").await)
}

async fn verify_audit(State(gateway): Shared, who: Identity) -> Answer {
    gateway.answer(gateway.dispatcher.verify_audit(&who.caller).await)
}

/// JSON Lines, a page at a time. A failure on the way breaks the response off, so it cannot pass for complete.
async fn export_audit(State(gateway): Shared, who: Identity) -> Result<Response, ApiError> {
    let first =
        gateway.dispatcher.export_audit(&who.caller, "").await.map_err(|error| gateway.refusal(error))?;
    let last_thread = |page: &[AuditEntry]| page.last().map(|entry| entry.thread.clone());
    let later = futures::stream::try_unfold(last_thread(&first), move |after| {
        let (gateway, caller) = (Arc::clone(&gateway), Arc::clone(&who.caller));
        async move {
            let Some(after) = after else { return Ok::<_, Error>(None) };
            let page = gateway.dispatcher.export_audit(&caller, &after).await?;
            let next = last_thread(&page);
            Ok(Some((page, next)))
        }
    });
    let pages = futures::stream::iter([Ok(first)]).chain(later);
    let lines =
        pages.map_ok(|page| page.iter().map(|entry| json!(entry).to_string() + "\n").collect::<String>());
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines)).into_response())
}

async fn outbox(State(gateway): Shared, who: Identity) -> Answer {
    let letter = |letter: hopgate_dispatch::OutboxEntry| {
        let state = if letter.given_up { "stuck" } else { "waiting" };
        json!({ "lane": letter.lane, "state": state, "attempts": letter.attempts, "error": letter.error })
    };
    let letters = gateway.dispatcher.undelivered(&who.caller).await;
    gateway.answer(letters.map(|all| json!({ "undelivered": Value::from_iter(all.into_iter().map(letter)) })))
}

async fn retry_outbox(State(gateway): Shared, who: Identity) -> Answer {
    gateway.answer(gateway.dispatcher.redeliver(&who.caller).await.map(|count| json!({ "retried": count })))
}
