//! The HTTP+JSON binding. It is served under each agent, and for the tasks of all agents under `/tasks`.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Request, State},
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response, sse::Event},
};
use futures::StreamExt;
use hopgate_agent_cards::{Method, Version, v1::A2AError};
use serde_json::{Map, Value, json};

use super::{
    call::Call,
    negotiation::{A2A_JSON, confirm_extension, named_version, query},
    params::camel_case,
    service::Answer,
};
use crate::{body, error::ApiError, sse::server_sent, state::Gateway};

/// What a path asks for. All but `Perform` are our own additions to the protocol.
enum Action<'a> {
    Perform(Method, Vec<(&'static str, &'a str)>),
    Retry(&'a str),
    Steer(&'a str),
    Handoff(&'a str),
}

pub(super) async fn for_agent(
    State(gateway): State<Arc<Gateway>>,
    Path((name, path)): Path<(String, String)>,
    request: Request,
) -> Result<Response, ApiError> {
    handle(&gateway, Some(&name), &path, request).await
}

pub(super) async fn for_any_agent(
    State(gateway): State<Arc<Gateway>>,
    path: Option<Path<String>>,
    request: Request,
) -> Result<Response, ApiError> {
    handle(&gateway, None, &format!("tasks/{}", path.map(|Path(path)| path).unwrap_or_default()), request)
        .await
}

async fn handle(
    gateway: &Gateway,
    name: Option<&str>,
    path: &str,
    request: Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let action = route(head.method.as_str(), path)?;
    let identity = gateway.auth.authenticate(&head.headers).await?;
    let agent = name.map(|name| gateway.directory.find(name)).transpose()?;
    named_version(&head)?;
    let mut params = parameters(&head, &body::read(&head.headers, body, gateway.limits).await?)?;
    let call = Call { gateway, identity: &identity, agent, version: Version::V1, headers: &head.headers };
    let answer = match action {
        Action::Perform(method, in_path) => {
            params.extend(in_path.into_iter().map(|(key, value)| (key.to_owned(), value.into())));
            call.perform(method, params.into()).await?
        }
        Action::Retry(id) => Answer::One(json!(call.retry(id).await?)),
        Action::Steer(id) => {
            let message_id = params.get("messageId").and_then(Value::as_str);
            Answer::One(json!(call.steer(id, required(&params, "text")?, message_id).await?))
        }
        Action::Handoff(id) => Answer::One(json!(call.hand_over(id, required(&params, "agent")?).await?)),
    };
    let labeled = |mut response: Response| {
        let accepted = head.headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
        if accepted.is_some_and(|accept| accept.contains(A2A_JSON)) {
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(A2A_JSON));
        }
        response
    };
    let response = match answer {
        Answer::One(result) => labeled(Json(result).into_response()),
        Answer::Sent(result) => labeled(Json(result).into_response()),
        Answer::Stream(items) => server_sent(items.map(|item| match item {
            Ok(item) => Event::default().json_data(item.event).unwrap_or_default(),
            Err(error) => Event::default().event("error").data(error.rest_body().to_string()),
        })),
    };
    Ok(confirm_extension(&head.headers, response))
}

fn route<'a>(verb: &str, path: &'a str) -> Result<Action<'a>, ApiError> {
    let segments: Vec<&str> = match path.trim_matches('/').split_once('/') {
        // An issue's name or address stands for a task, and has slashes of its own.
        Some(("tasks", issue))
            if (issue.contains(['#', '!']) || issue.contains("://"))
                && !issue.contains("/pushNotificationConfigs") =>
        {
            vec!["tasks", issue]
        }
        _ => path.trim_matches('/').split('/').collect(),
    };
    let (method, in_path) = match (verb, segments.as_slice()) {
        ("POST", ["message:send"]) => (Method::Send, vec![]),
        ("POST", ["message:stream"]) => (Method::Stream, vec![]),
        ("GET", ["extendedAgentCard"]) => (Method::ExtendedCard, vec![]),
        ("GET", ["tasks"]) => (Method::ListTasks, vec![]),
        (_, &["tasks", task]) => match (verb, task.rsplit_once(':')) {
            ("POST", Some((id, "cancel"))) => (Method::Cancel, vec![("id", id)]),
            ("GET" | "POST", Some((id, "subscribe"))) => (Method::Subscribe, vec![("id", id)]),
            ("POST", Some((id, "retry"))) => return Ok(Action::Retry(id)),
            ("POST", Some((id, "steer"))) => return Ok(Action::Steer(id)),
            ("POST", Some((id, "handoff"))) => return Ok(Action::Handoff(id)),
            ("GET", _) => (Method::GetTask, vec![("id", task)]),
            _ => return Err(no_route(verb, path)),
        },
        ("POST", &["tasks", task, "pushNotificationConfigs"]) => (Method::CreatePush, vec![("taskId", task)]),
        ("GET", &["tasks", task, "pushNotificationConfigs"]) => (Method::ListPush, vec![("taskId", task)]),
        ("GET", &["tasks", task, "pushNotificationConfigs", id]) => {
            (Method::GetPush, vec![("taskId", task), ("id", id)])
        }
        ("DELETE", &["tasks", task, "pushNotificationConfigs", id]) => {
            (Method::DeletePush, vec![("taskId", task), ("id", id)])
        }
        _ => return Err(no_route(verb, path)),
    };
    Ok(Action::Perform(method, in_path))
}

fn required<'a>(params: &'a Map<String, Value>, key: &str) -> Result<&'a str, ApiError> {
    params
        .get(key)
        .and_then(Value::as_str)
        .ok_or_else(|| ApiError::invalid(format!("the body needs `{key}`, a string")))
}

fn no_route(verb: &str, path: &str) -> ApiError {
    let message = format!(
        "HTTP+JSON has no `{verb} {path:.100}`; to send a message, use `POST /agents/NAME/message:send`"
    );
    ApiError::http(StatusCode::NOT_FOUND, message)
}

/// The body's fields, or without a body those of the query. A value of the wrong type is left for the service to name.
fn parameters(head: &Parts, body: &[u8]) -> Result<Map<String, Value>, ApiError> {
    if body.is_empty() {
        let typed = |(key, text): (String, String)| {
            let key = camel_case(&key);
            let value = match key.as_str() {
                "historyLength" | "pageSize" | "includeArtifacts" => {
                    text.to_lowercase().parse().unwrap_or(Value::String(text))
                }
                // An unescaped `+` of a time zone arrives as a space.
                "statusTimestampAfter" => text.replace(' ', "+").into(),
                _ => text.into(),
            };
            (key, value)
        };
        return Ok(query(head).into_iter().filter(|(_, text)| !text.is_empty()).map(typed).collect());
    }
    if !body::is_json(&head.headers) {
        return Err(ApiError::not_json());
    }
    serde_json::from_slice(body::json(body)?).map_err(|error| {
        A2AError::parse_error(format!("the request is not a JSON object: {:.200}", error.to_string())).into()
    })
}
