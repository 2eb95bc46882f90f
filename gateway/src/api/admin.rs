//! The routes under `/admin`, which the command line calls. Dispatch checks each caller's rights.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, State, rejection::JsonRejection},
    http::StatusCode,
    response::Response,
    routing::{get, post},
};
use hopgate_dispatch::{Approval, AuditReport, Error, Hops, OutboxEntry, Scope, StatusReport};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::export;
use crate::{auth::Identity, config::Reloaded, error::ApiError, state::Gateway};

type Shared = State<Arc<Gateway>>;
type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    cancel_running: bool,
    /// `OWNER/REPO#N`, or a context id.
    thread: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PauseState {
    paused: bool,
    /// How many running tasks a pause has canceled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) canceled: Option<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HopCount {
    pub(crate) context_id: String,
    issue_url: Option<String>,
    pub(crate) hops: u32,
    pub(crate) cap: u32,
    #[serde(flatten)]
    pub(crate) tasks: HopTasks,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HopTasks {
    Held(Vec<HopTask>),
    Released(Vec<HopTask>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct HopTask {
    pub(crate) id: String,
    pub(crate) agent: String,
    hop: u32,
}

/// The command line reads fewer fields of an approval than are sent.
#[derive(Serialize, Deserialize)]
pub(crate) struct ApprovalList<T> {
    pub(crate) approvals: Vec<T>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OutboxList {
    pub(crate) undelivered: Vec<FailedDelivery>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FailedDelivery {
    pub(crate) lane: String,
    /// `stuck` if it was given up, else `waiting`.
    pub(crate) state: String,
    attempts: u32,
    pub(crate) error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Retried {
    pub(crate) retried: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Acknowledge {
    /// Their ids.
    pub(crate) findings: Vec<String>,
    pub(crate) name: String,
    pub(crate) reason: String,
}

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/admin/status", get(status))
        .route("/admin/reload", post(reload))
        .route("/admin/pause", post(pause))
        .route("/admin/resume", post(resume))
        .route("/admin/hops", get(hops))
        .route("/admin/hops/reset", post(reset_hops))
        .route("/admin/approvals", get(approvals))
        .route("/admin/approvals/{id}/{answer}", post(answer_approval))
        .route("/admin/audit/verify", get(verify_audit))
        .route("/admin/audit/acknowledge", post(acknowledge))
        .route("/admin/audit/export", get(export_audit))
        .route("/admin/outbox", get(outbox))
        .route("/admin/outbox/retry", post(retry_outbox))
}

fn respond<T>(gateway: &Gateway, result: Result<T, Error>) -> Answer<T> {
    result.map(Json).map_err(|error| gateway.refusal(error))
}

async fn status(State(gateway): Shared, who: Identity) -> Answer<StatusReport> {
    respond(&gateway, gateway.dispatcher.status(&who.caller).await)
}

async fn reload(State(gateway): Shared, who: Identity) -> Answer<Reloaded> {
    if !who.caller.scopes.contains(&Scope::Admin) {
        return Err(gateway.auth.missing_scope(Scope::Admin));
    }
    let (reply, answer) = oneshot::channel();
    // If nobody takes the request, `reply` is dropped, which the answer shows.
    let _ = gateway.reloads.send(reply).await;
    match answer.await {
        Ok(Ok(reloaded)) => Ok(Json(reloaded)),
        Ok(Err(why)) => Err(ApiError::invalid(format!("the old config stays, because of this: {why}"))),
        Err(_) => Err(ApiError::http(
            StatusCode::CONFLICT,
            "this gateway is stopping, or lives for one command; the next start reads the config",
        )),
    }
}

async fn pause(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer<PauseState> {
    let canceled = gateway.dispatcher.pause(&who.caller, options.cancel_running).await;
    respond(&gateway, canceled.map(|count| PauseState { paused: true, canceled: Some(count) }))
}

async fn resume(State(gateway): Shared, who: Identity) -> Answer<PauseState> {
    let resumed = gateway.dispatcher.resume(&who.caller).await;
    respond(&gateway, resumed.map(|()| PauseState { paused: false, canceled: None }))
}

async fn hops(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer<HopCount> {
    let hops = gateway.dispatcher.hops(&who.caller, &options.thread).await;
    respond(&gateway, hops.map(|hops| count(hops, HopTasks::Held)))
}

async fn reset_hops(
    State(gateway): Shared,
    who: Identity,
    Query(options): Query<Options>,
) -> Answer<HopCount> {
    let hops = gateway.dispatcher.reset_hops(&who.caller, &options.thread).await;
    respond(&gateway, hops.map(|hops| count(hops, HopTasks::Released)))
}

fn count(Hops { thread, cap, tasks, .. }: Hops, tasks_are: fn(Vec<HopTask>) -> HopTasks) -> HopCount {
    let tasks = tasks.into_iter().map(|task| HopTask { id: task.id, agent: task.agent, hop: task.hop });
    HopCount {
        context_id: thread.context,
        issue_url: thread.issue_url,
        hops: thread.hops,
        cap,
        tasks: tasks_are(tasks.collect()),
    }
}

async fn approvals(State(gateway): Shared, who: Identity) -> Answer<ApprovalList<Approval>> {
    let all = gateway.dispatcher.approvals(&who.caller).await;
    respond(&gateway, all.map(|approvals| ApprovalList { approvals }))
}

async fn answer_approval(
    State(gateway): Shared,
    who: Identity,
    Path((id, answer)): Path<(String, String)>,
) -> Answer<Approval> {
    if !matches!(answer.as_str(), "approve" | "deny") {
        return Err(ApiError::http(StatusCode::NOT_FOUND, "an approval takes `approve` or `deny`"));
    }
    respond(&gateway, gateway.dispatcher.answer_approval(&who.caller, &id, answer == "approve").await)
}

async fn verify_audit(State(gateway): Shared, who: Identity) -> Answer<AuditReport> {
    respond(&gateway, gateway.dispatcher.verify_audit(&who.caller).await)
}

async fn acknowledge(
    State(gateway): Shared,
    who: Identity,
    body: Result<Json<Acknowledge>, JsonRejection>,
) -> Answer<AuditReport> {
    let Json(Acknowledge { findings, name, reason }) =
        body.map_err(|wrong| ApiError::http(wrong.status(), wrong.body_text()))?;
    respond(&gateway, gateway.dispatcher.acknowledge_findings(&who.caller, &findings, &name, &reason).await)
}

async fn export_audit(State(gateway): Shared, who: Identity) -> Result<Response, ApiError> {
    let first =
        gateway.dispatcher.export_audit(&who.caller, "").await.map_err(|error| gateway.refusal(error))?;
    let fetch = move |after: String| {
        let (gateway, caller) = (Arc::clone(&gateway), Arc::clone(&who.caller));
        async move { gateway.dispatcher.export_audit(&caller, &after).await }
    };
    Ok(export::respond(first, |entry| entry.thread.clone(), fetch))
}

async fn outbox(State(gateway): Shared, who: Identity) -> Answer<OutboxList> {
    let describe = |entry: OutboxEntry| FailedDelivery {
        lane: entry.lane,
        state: if entry.given_up { "stuck" } else { "waiting" }.into(),
        attempts: entry.attempts,
        error: entry.error,
    };
    let entries = gateway.dispatcher.undelivered(&who.caller).await;
    respond(&gateway, entries.map(|all| OutboxList { undelivered: all.into_iter().map(describe).collect() }))
}

async fn retry_outbox(State(gateway): Shared, who: Identity) -> Answer<Retried> {
    respond(&gateway, gateway.dispatcher.redeliver(&who.caller).await.map(|retried| Retried { retried }))
}
