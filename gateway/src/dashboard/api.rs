//! What the page reads and does, besides the routes under `/admin`. Dispatch checks each caller's rights.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{self, Path, Query, State},
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use hopgate_dispatch::{Caller, Error, Request, Snapshot, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::events;
use crate::{auth::Identity, body, error::ApiError, state::Gateway};

type Shared = State<Arc<Gateway>>;
type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    recent: u32,
    /// How many tasks of these two lists come before the page.
    waiting: usize,
    queue: usize,
    /// The ended task that comes before the page.
    before_at: Option<i64>,
    before_id: String,
    days: u32,
    name: String,
}

/// A view, and who sees it. Sending both each time lets the page follow a reloaded config.
#[derive(Serialize)]
struct Seen {
    me: Value,
    #[serde(flatten)]
    view: View,
}

/// What the send box holds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Draft {
    agent: String,
    text: String,
    message_id: Option<String>,
    context: Option<String>,
    task: Option<String>,
    #[serde(default)]
    steers: bool,
    repo: Option<String>,
    skill: Option<String>,
}

pub(super) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/overview", get(overview))
        .route("/spend", get(spend))
        .route("/environments", get(environments))
        .route("/thread", get(thread))
        .route("/search", get(search))
        .route("/tasks", post(send))
        .route("/tasks/{id}/cancel", post(cancel))
        .route("/tasks/{id}/retry", post(retry))
        .route("/tasks/{id}/events", get(events::stream))
        .route("/tasks/{id}/file", get(file))
}

fn seen(gateway: &Gateway, caller: &Caller, view: Result<View, Error>) -> Answer<Seen> {
    let agents = Value::from_iter(gateway.directory.usable_by(caller).map(|card| {
        let is_general =
            |skill: &str| gateway.directory.find(&card.name).is_ok_and(|it| it.is_general(skill));
        let skills = card.skills.iter().map(|skill| skill.id.as_str()).filter(|skill| !is_general(skill));
        json!({ "name": card.name, "description": card.description, "skills": Value::from_iter(skills) })
    }));
    let me = json!({
        "id": caller.id, "name": caller.name, "client": caller.client, "agents": agents,
        "hasRepos": !caller.repos.is_empty(), "limitedToSkills": caller.skills.is_some(),
    });
    shown(gateway, view.map(|view| Seen { me, view }))
}

async fn overview(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer<Seen> {
    let Options { recent, waiting, queue, before_at, before_id, .. } = options;
    let before = before_at.map(|at| (at, before_id));
    let view = gateway.dispatcher.overview_from(&who.caller, recent, waiting, queue, before).await;
    seen(&gateway, &who.caller, view)
}

async fn spend(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer<View> {
    shown(&gateway, gateway.dispatcher.spend_view(&who.caller, options.days).await)
}

async fn environments(State(gateway): Shared, who: Identity) -> Answer<View> {
    shown(&gateway, gateway.dispatcher.environments_view(&who.caller).await)
}

async fn thread(State(gateway): Shared, who: Identity, Query(options): Query<Options>) -> Answer<Seen> {
    seen(&gateway, &who.caller, gateway.dispatcher.thread_view(&who.caller, &options.name).await)
}

async fn search(State(gateway): Shared, who: Identity, uri: Uri) -> Answer<Seen> {
    let search = crate::search_query::read(&gateway, &uri)?;
    seen(&gateway, &who.caller, gateway.dispatcher.search_view(&who.caller, search).await)
}

async fn send(State(gateway): Shared, who: Identity, posted: extract::Request) -> Answer<Value> {
    let (head, posted) = posted.into_parts();
    let posted = body::read(&head.headers, posted, gateway.limits).await?;
    let draft: Draft = serde_json::from_slice(body::json(&posted)?)
        .map_err(|error| ApiError::invalid(format!("the task is malformed: {:.300}", error.to_string())))?;
    let mut request = Request::new(draft.agent, draft.text);
    (request.message_id, request.context, request.task) = (draft.message_id, draft.context, draft.task);
    (request.repo, request.skill, request.steers) = (draft.repo, draft.skill, draft.steers);
    shown(&gateway, gateway.dispatcher.submit(&who.caller, request).await.map(id_of))
}

async fn cancel(State(gateway): Shared, who: Identity, Path(id): Path<String>) -> Answer<Value> {
    shown(&gateway, gateway.dispatcher.cancel(&who.caller, &id).await.map(id_of))
}

async fn retry(State(gateway): Shared, who: Identity, Path(id): Path<String>) -> Answer<Value> {
    shown(&gateway, gateway.dispatcher.retry(&who.caller, &id).await.map(id_of))
}

/// An artifact, as bytes that no browser displays, whatever its agent called it.
async fn file(
    State(gateway): Shared,
    who: Identity,
    Path(id): Path<String>,
    Query(Options { name, .. }): Query<Options>,
) -> Result<Response, ApiError> {
    let task = gateway.dispatcher.task(&who.caller, &id).await.map_err(|error| gateway.refusal(error))?;
    let content = match task.artifacts.into_iter().find(|file| file.name == name) {
        Some(file) => file.content,
        None if name == "reply" => task.reply.into_bytes(),
        None => return Err(ApiError::http(StatusCode::NOT_FOUND, "the task has no file of that name")),
    };
    Ok(([(header::CONTENT_DISPOSITION, "attachment")], content).into_response())
}

fn id_of(snapshot: Snapshot) -> Value {
    json!({ "id": snapshot.task.id })
}

fn shown<T>(gateway: &Gateway, result: Result<T, Error>) -> Answer<T> {
    result.map(Json).map_err(|error| gateway.refusal(error))
}
