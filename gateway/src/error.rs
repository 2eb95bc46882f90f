//! Why a request is refused, and how each binding says so.

use std::time::Duration;

use axum::{
    Json,
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use hopgate_agent_cards::v1::{A2AError, ERROR_INFO_TYPE, PROTOCOL_DOMAIN, error_code, error_reason};
use serde_json::{Value, json};

/// JSON-RPC's code for a server's own errors. A2A assigns none to authentication or overload.
const SERVER_ERROR: i32 = -32000;

/// A refusal. As a response of its own it has the shape of HTTP+JSON.
#[derive(Debug)]
pub(crate) struct ApiError {
    pub(crate) code: i32,
    pub(crate) message: String,
    status: StatusCode,
    header: Option<(HeaderName, HeaderValue)>,
}

impl ApiError {
    /// A refusal that every binding gives as this HTTP status.
    pub(crate) fn http(status: StatusCode, message: impl Into<String>) -> Self {
        Self { code: SERVER_ERROR, message: message.into(), status, header: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        A2AError::invalid_params(message).into()
    }

    /// The body is not declared as JSON.
    pub(crate) fn not_json() -> Self {
        let message = "send the request with `Content-Type: application/json`".to_owned();
        let status = StatusCode::UNSUPPORTED_MEDIA_TYPE;
        Self { code: error_code::CONTENT_TYPE_NOT_SUPPORTED, message, status, header: None }
    }

    /// Logs `cause` and keeps it from the caller.
    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("a request failed: {cause:#}");
        A2AError::internal("the gateway failed; its log has the cause").into()
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    /// `Retry-After` or `WWW-Authenticate`.
    pub(crate) fn header(&self) -> Option<&(HeaderName, HeaderValue)> {
        self.header.as_ref()
    }

    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        Self { header: Some((header::RETRY_AFTER, seconds.max(1).into())), ..self }
    }

    pub(crate) fn challenge(self, challenge: &str) -> Self {
        Self { header: challenge.parse().ok().map(|value| (header::WWW_AUTHENTICATE, value)), ..self }
    }

    /// Makes a challenge, which ends with the metadata's URL, lead to that of the resource at `path`.
    pub(crate) fn for_resource(self, path: &str) -> Self {
        let challenge = self.header.as_ref().filter(|(name, _)| name == header::WWW_AUTHENTICATE);
        match challenge
            .and_then(|(_, value)| Some(format!("{}{path}\"", value.to_str().ok()?.strip_suffix('"')?)))
        {
            Some(challenge) => self.challenge(&challenge),
            None => self,
        }
    }

    /// Whether A2A or JSON-RPC defines this error. Over JSON-RPC such an error travels with status 200.
    pub(crate) fn is_protocol(&self) -> bool {
        self.code != SERVER_ERROR
    }

    pub(crate) fn details(&self) -> Option<Value> {
        let reason = error_reason(self.code);
        self.is_protocol()
            .then(|| json!([{ "@type": ERROR_INFO_TYPE, "reason": reason, "domain": PROTOCOL_DOMAIN }]))
    }

    /// The error as HTTP+JSON has it, which is `google.rpc.Status`.
    pub(crate) fn rest_body(&self) -> Value {
        let name = match (self.status.as_u16(), self.code) {
            (
                _,
                error_code::TASK_NOT_CANCELABLE
                | error_code::UNSUPPORTED_OPERATION
                | error_code::VERSION_NOT_SUPPORTED,
            ) => "FAILED_PRECONDITION",
            (401, _) => "UNAUTHENTICATED",
            (403, _) => "PERMISSION_DENIED",
            (404, _) => "NOT_FOUND",
            (405 | 501, _) => "UNIMPLEMENTED",
            (408, _) => "DEADLINE_EXCEEDED",
            (413 | 429, _) => "RESOURCE_EXHAUSTED",
            (503, _) => "UNAVAILABLE",
            (500.., _) => "INTERNAL",
            _ => "INVALID_ARGUMENT",
        };
        let details = self.details().unwrap_or_else(|| json!([]));
        json!({ "error": { "code": self.status.as_u16(), "status": name, "message": self.message, "details": details } })
    }

    /// `body` under this error's status and header.
    pub(crate) fn respond_with(self, body: impl IntoResponse) -> Response {
        let mut response = (self.status, body).into_response();
        response.headers_mut().extend(self.header);
        response
    }
}

impl From<A2AError> for ApiError {
    fn from(error: A2AError) -> Self {
        let status = match error.code {
            // 1.0.0 says 409 and 1.0.1 says 400. Clients read the reason, and the conformance kit wants 409.
            error_code::TASK_NOT_CANCELABLE => StatusCode::CONFLICT,
            _ => StatusCode::from_u16(error.http_status_code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        };
        Self { code: error.code, message: error.message, status, header: None }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = Json(self.rest_body());
        self.respond_with(body)
    }
}
