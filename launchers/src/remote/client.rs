//! Calls one A2A agent. Parameters and answers are 1.0, whatever the agent speaks.

use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures::{StreamExt, stream::BoxStream};
use hopgate_agent_cards::{
    Binding, Endpoint, Method, Version, legacy,
    v1::{SVC_PARAM_VERSION, StreamResponse, Task},
};
use reqwest::{RequestBuilder, StatusCode, header};
use serde_json::{Value, json};
use url::Url;

use super::{
    Connection, RemoteError,
    connection::{ANSWER_SIZE, read},
};

const CARD_PATH: &str = "/.well-known/agent-card.json";
/// For every call that does not wait for the agent's work.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) type Items = BoxStream<'static, Result<StreamResponse, RemoteError>>;

/// A client of one agent.
#[derive(Debug, Clone)]
pub struct Client {
    connection: Connection,
    pub(super) endpoint: Endpoint,
}

impl Client {
    /// A client of an endpoint that is already known.
    pub fn new(connection: Connection, endpoint: Endpoint) -> Self {
        Self { connection, endpoint }
    }

    /// Reads the card of the agent at `url`: under it, else at its host's root. `url` may be the card's own.
    pub async fn discover(connection: Connection, url: &Url) -> Result<Self, RemoteError> {
        let fetch = |path: &str| {
            let mut card_url = url.clone();
            card_url.set_path(path);
            let request = connection.request(reqwest::Method::GET, card_url).timeout(CALL_TIMEOUT);
            connection.json(request.header(SVC_PARAM_VERSION, Version::V1.as_str()))
        };
        let own_path = url.path().trim_end_matches('/');
        let card_path =
            if own_path.ends_with(".json") { own_path.to_owned() } else { [own_path, CARD_PATH].concat() };
        let endpoint = match fetch(&card_path).await {
            Ok(card) => Endpoint::of(&card),
            // The root's card may be some other agent's, so it counts only if it names this URL.
            Err(missing @ RemoteError::Refused { status: 404 | 405, .. }) => {
                let found = fetch(CARD_PATH).await.ok().as_ref().and_then(Endpoint::of);
                let same =
                    |found: &Endpoint| found.url.trim_end_matches('/') == url.as_str().trim_end_matches('/');
                Some(found.filter(same).ok_or(missing)?)
            }
            Err(error) => return Err(error),
        };
        let mut endpoint = endpoint.ok_or_else(|| {
            RemoteError::Invalid("its card offers neither JSON-RPC (1.0 or 0.3) nor HTTP+JSON (1.0)".into())
        })?;
        // A card must not send our credentials to another host, so only its path is taken.
        let mut named = url.clone();
        named.set_path(url.join(&endpoint.url).map_err(invalid_url)?.path());
        endpoint.url = named.into();
        Ok(Self::new(connection, endpoint))
    }

    /// Reads a task.
    pub async fn task(&self, id: &str) -> Result<Task, RemoteError> {
        Ok(serde_json::from_value(self.call(Method::GetTask, json!({ "id": id })).await?)?)
    }

    /// Cancels a task.
    pub async fn cancel(&self, id: &str) -> Result<Task, RemoteError> {
        Ok(serde_json::from_value(self.call(Method::Cancel, json!({ "id": id })).await?)?)
    }

    pub(super) async fn call(&self, method: Method, params: Value) -> Result<Value, RemoteError> {
        let mut request = self.request(method, params)?.header(header::ACCEPT, "application/json");
        if method != Method::Send {
            request = request.timeout(CALL_TIMEOUT);
        }
        unwrap(&self.endpoint, method, self.connection.json(request).await?)
    }

    pub(super) async fn stream(&self, method: Method, params: Value) -> Result<Items, RemoteError> {
        let request = self.request(method, params)?.header(header::ACCEPT, "text/event-stream");
        let response = self.connection.send(request).await?;
        let endpoint = self.endpoint.clone();
        let item = move |json: &[u8]| -> Result<StreamResponse, RemoteError> {
            Ok(serde_json::from_value(unwrap(&endpoint, method, serde_json::from_slice(json)?)?)?)
        };
        let content_type = response.headers().get(header::CONTENT_TYPE);
        if !content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream")) {
            let only = item(&read(response, ANSWER_SIZE).await?)?;
            return Ok(futures::stream::iter([Ok(only)]).boxed());
        }
        let events = whole_lines(response).eventsource().filter_map(move |event| {
            std::future::ready(match event {
                Ok(event) if event.data.is_empty() => None,
                Ok(event) => Some(item(event.data.as_bytes())),
                Err(EventStreamError::Transport(error)) => Some(Err(error)),
                Err(_) => {
                    Some(Err(RemoteError::Invalid("its stream is not made of server-sent events".into())))
                }
            })
        });
        Ok(events.boxed())
    }

    fn request(&self, method: Method, mut params: Value) -> Result<RequestBuilder, RemoteError> {
        let Endpoint { url, binding, version, tenant, .. } = &self.endpoint;
        let mut url = Url::parse(url).map_err(invalid_url)?;
        let request = if *binding == Binding::Rest {
            let id = params.get("id").and_then(Value::as_str).unwrap_or_default();
            let (verb, path) = match method {
                Method::Send => (reqwest::Method::POST, vec!["message:send".to_owned()]),
                Method::Stream => (reqwest::Method::POST, vec!["message:stream".to_owned()]),
                Method::Cancel => (reqwest::Method::POST, vec!["tasks".to_owned(), format!("{id}:cancel")]),
                Method::Subscribe => {
                    (reqwest::Method::POST, vec!["tasks".to_owned(), format!("{id}:subscribe")])
                }
                Method::GetTask
                | Method::ListTasks
                | Method::CreatePush
                | Method::GetPush
                | Method::ListPush
                | Method::DeletePush
                | Method::ExtendedCard => (reqwest::Method::GET, vec!["tasks".to_owned(), id.to_owned()]),
            };
            if let Ok(mut segments) = url.path_segments_mut() {
                segments.pop_if_empty().extend(tenant).extend(path);
            }
            let has_body = verb == reqwest::Method::POST;
            let request = self.connection.request(verb, url);
            if has_body { request.json(&params) } else { request }
        } else {
            if let (Some(tenant), Some(params)) = (tenant, params.as_object_mut()) {
                params.insert("tenant".into(), tenant.as_str().into());
            }
            let params = if *version == Version::V03 { legacy::downgrade_params(params) } else { params };
            let call =
                json!({ "jsonrpc": "2.0", "id": 1, "method": method.name(*version), "params": params });
            self.connection.request(reqwest::Method::POST, url).json(&call)
        };
        Ok(request.header(SVC_PARAM_VERSION, version.as_str()))
    }
}

/// The body in pieces that end with a line. The event parser would read a long line again for each piece of it.
fn whole_lines(response: reqwest::Response) -> impl futures::Stream<Item = Result<Vec<u8>, RemoteError>> {
    futures::stream::try_unfold((response, Vec::new(), 0), |(mut response, mut line, mut total)| async move {
        while let Some(chunk) = response.chunk().await? {
            total += chunk.len();
            if total > ANSWER_SIZE {
                return Err(RemoteError::Invalid(format!(
                    "its stream is longer than {} MiB",
                    ANSWER_SIZE >> 20
                )));
            }
            let end =
                chunk.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')).map(|at| line.len() + at + 1);
            line.extend_from_slice(&chunk);
            if let Some(end) = end {
                let rest = line.split_off(end);
                return Ok(Some((line, (response, rest, total))));
            }
        }
        Ok(None)
    })
}

/// The 1.0 result inside an answer, or its error.
fn unwrap(endpoint: &Endpoint, method: Method, mut answer: Value) -> Result<Value, RemoteError> {
    if let Some(error) = answer.get("error").filter(|error| !error.is_null()) {
        // An error in the middle of an HTTP+JSON stream has its status in the body.
        let status = error
            .get("code")
            .and_then(Value::as_u64)
            .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        return Err(RemoteError::refused(status.unwrap_or(StatusCode::OK), Some(error)));
    }
    if endpoint.binding == Binding::Rest {
        return Ok(answer);
    }
    let result =
        answer.get_mut("result").ok_or_else(|| RemoteError::Invalid("it has no `result`".into()))?.take();
    Ok(if endpoint.version == Version::V03 { legacy::upgrade_result(method, result) } else { result })
}

fn invalid_url(error: url::ParseError) -> RemoteError {
    RemoteError::Invalid(format!("its card names a wrong URL: {error}"))
}
