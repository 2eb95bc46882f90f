//! The JSON-RPC binding. A method's name tells its version, and the answer has that version's shape.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, Request, State},
    http::{header, request::Parts},
    response::{IntoResponse, Response, sse::Event},
};
use futures::StreamExt;
use hopgate_agent_cards::{Method, Version, legacy, v1::A2AError};
use jsonrpsee::types::{ErrorObject, TwoPointZero};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{
    call::Call,
    negotiation::{confirm_extension, named_version},
    service::Answer,
    stream::Item,
};
use crate::{body, error::ApiError, sse::server_sent, state::Gateway};

/// Every event of a stream repeats the id.
const ID_LENGTH: usize = 1024;

/// The library's own types take no negative `id`, which JSON-RPC allows.
#[derive(Deserialize)]
struct RpcRequest<'a> {
    #[serde(rename = "jsonrpc")]
    _version: TwoPointZero,
    #[serde(borrow)]
    id: &'a RawValue,
    method: String,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct OnlyId<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

#[derive(Serialize)]
struct RpcResponse<'a, T> {
    jsonrpc: TwoPointZero,
    id: &'a RawValue,
    #[serde(flatten)]
    outcome: Outcome<'a, T>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<'a, T> {
    Result(T),
    Error(ErrorObject<'a>),
}

/// What is known of the request so far, so that a refusal at any step has the right shape.
struct Envelope {
    /// As it was written, so that no digit of a number is lost.
    id: Box<RawValue>,
    version: Version,
    streams: bool,
}

pub(super) async fn handle(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let mut envelope = Envelope { id: RawValue::NULL.to_owned(), version: Version::V1, streams: false };
    let response = match answer(&gateway, &name, &head, body, &mut envelope).await {
        Ok(Answer::One(result)) => as_json(envelope.success(result)),
        Ok(Answer::Sent(result)) => as_json(envelope.success(result)),
        Ok(Answer::Stream(items)) => {
            server_sent(items.map(move |item| Event::default().data(envelope.item(item))))
        }
        Err(error) => envelope.refuse(error),
    };
    confirm_extension(&head.headers, response)
}

async fn answer(
    gateway: &Gateway,
    name: &str,
    head: &Parts,
    body: Body,
    envelope: &mut Envelope,
) -> Result<Answer, ApiError> {
    let identity = gateway.auth.authenticate(&head.headers).await?;
    let agent = gateway.directory.find(name)?;
    let (method, params) =
        envelope.open(&head.headers, &body::read(&head.headers, body, gateway.limits).await?)?;
    named_version(head)?;
    let call = Call {
        gateway,
        identity: &identity,
        agent: Some(agent),
        version: envelope.version,
        headers: &head.headers,
    };
    if envelope.version == Version::V1 {
        return call.perform(method, params).await;
    }
    Ok(match call.perform(method, legacy::upgrade_params(method, params)).await? {
        Answer::One(result) => Answer::One(legacy::downgrade_result(method, result)),
        Answer::Sent(result) => Answer::One(legacy::downgrade_result(method, json!(result))),
        Answer::Stream(items) => Answer::Stream(items),
    })
}

impl Envelope {
    fn open(&mut self, headers: &axum::http::HeaderMap, body: &[u8]) -> Result<(Method, Value), ApiError> {
        if !body::is_json(headers) {
            return Err(ApiError::not_json());
        }
        let body = body::json(body)?;
        let request =
            serde_json::from_slice::<RpcRequest>(body).map_err(|error| self.unreadable(body, &error))?;
        self.take_id(request.id)?;
        let unknown = || A2AError::method_not_found(&format!("{:.100}", request.method));
        let (method, version) = Method::parse(&request.method).ok_or_else(unknown)?;
        (self.version, self.streams) = (version, method.streams());
        let params = request.params.map_or(Ok(json!({})), |params| serde_json::from_str(params.get()));
        Ok((
            method,
            params.map_err(|error| ApiError::invalid(format!("the parameters cannot be read: {error}")))?,
        ))
    }

    fn take_id(&mut self, id: &RawValue) -> Result<(), A2AError> {
        let text = id.get();
        if text.starts_with(['{', '[', 't', 'f']) {
            return Err(A2AError::invalid_request("the request's `id` is neither a string nor a number"));
        }
        if serde_json::from_str::<String>(text).map_or(text.len(), |id| id.len()) > ID_LENGTH {
            return Err(A2AError::invalid_request(format!(
                "the request's `id` is longer than {ID_LENGTH} bytes"
            )));
        }
        self.id = id.to_owned();
        Ok(())
    }

    fn unreadable(&mut self, body: &[u8], error: &serde_json::Error) -> A2AError {
        let json = match serde_json::from_slice::<Value>(body) {
            Ok(json) => json,
            Err(error) => return A2AError::parse_error(format!("the request is not JSON: {error}")),
        };
        if let Ok(request) = serde_json::from_slice::<OnlyId>(body)
            && json.is_object()
        {
            // With an `id` that cannot be used, the answer has none.
            let _ = self.take_id(request.id);
        }
        // A call without an id never runs, but a fault in its method or message is the more useful error.
        if let Some(name) = json
            .get("method")
            .and_then(Value::as_str)
            .filter(|_| json.get("id").is_none() && json.get("jsonrpc") == Some(&json!("2.0")))
        {
            match Method::parse(name) {
                None => return A2AError::method_not_found(&format!("{name:.100}")),
                Some((Method::Send | Method::Stream, _)) if json.pointer("/params/message").is_none() => {
                    return A2AError::invalid_params(
                        "the parameters need a `message`, and the request an `id`",
                    );
                }
                Some(_) => {}
            }
        }
        let cause = if json.is_array() {
            "batches are not supported".to_owned()
        } else {
            format!("{:.200}", error.to_string())
        };
        A2AError::invalid_request(format!(
            "the request is not a JSON-RPC 2.0 call with `jsonrpc`, `method` and an `id` (a string or a number): {cause}"
        ))
    }

    fn text(&self, outcome: Outcome<impl Serialize>) -> String {
        // Only a map with keys that are not strings could fail, and the wire types have none.
        serde_json::to_string(&RpcResponse { jsonrpc: TwoPointZero, id: &self.id, outcome })
            .unwrap_or_default()
    }

    fn success(&self, result: impl Serialize) -> String {
        self.text(Outcome::Result(result))
    }

    fn failure(&self, error: &ApiError) -> String {
        let details = error.details().filter(|_| self.version == Version::V1);
        let error = ErrorObject::owned(error.code, error.message.as_str(), details);
        self.text(Outcome::<()>::Error(error))
    }

    fn item(&self, item: Result<Item, ApiError>) -> String {
        match item {
            Ok(Item { event, .. }) if self.version == Version::V1 => self.success(event),
            Ok(Item { event, last }) => self.success(legacy::downgrade_item(json!(event), last)),
            Err(error) => self.failure(&error),
        }
    }

    fn refuse(&self, error: ApiError) -> Response {
        let text = self.failure(&error);
        match self.version {
            _ if !error.is_protocol() => error.respond_with(as_json(text)),
            // The 0.3 clients read the answer to a streaming call only as events.
            Version::V03 if self.streams => server_sent(futures::stream::iter([Event::default().data(text)])),
            Version::V03 | Version::V1 | _ => as_json(text),
        }
    }
}

fn as_json(text: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}
