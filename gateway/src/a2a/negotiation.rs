//! What a request asks for beside its parameters: a version of the protocol, and our extension.

use axum::{
    extract::Query,
    http::{HeaderMap, request::Parts},
    response::Response,
};

use hopgate_agent_cards::{
    EXTENSION_URI, Version,
    v1::{A2AError, error_code},
};

const VERSION_HEADER: &str = "a2a-version";

pub(super) const A2A_JSON: &str = "application/a2a+json";

pub(super) fn query(head: &Parts) -> Vec<(String, String)> {
    Query::try_from_uri(&head.uri).map(|Query(pairs)| pairs).unwrap_or_default()
}

/// The version that the request names, by header or query.
pub(super) fn named_version(head: &Parts) -> Result<Option<Version>, A2AError> {
    let named = match head.headers.get(VERSION_HEADER) {
        Some(value) => Some(String::from_utf8_lossy(value.as_bytes()).into_owned()),
        None => query(head)
            .into_iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(VERSION_HEADER))
            .map(|pair| pair.1),
    };
    let parse = |named: String| {
        let message = || format!("A2A version {named:.20} is not supported; this server speaks 1.0 and 0.3");
        Version::parse(&named).ok_or_else(|| A2AError::new(error_code::VERSION_NOT_SUPPORTED, message()))
    };
    named.filter(|named| !named.trim().is_empty()).map(parse).transpose()
}

/// Tells a caller that asked for our extension that it is active. 0.3 spells the header with `X-`.
pub(super) fn confirm_extension(request: &HeaderMap, mut response: Response) -> Response {
    for name in ["a2a-extensions", "x-a2a-extensions"] {
        let mut asked = request
            .get_all(name)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|all| all.split(','));
        if asked.any(|uri| uri.trim() == EXTENSION_URI) {
            response.headers_mut().insert(name, axum::http::HeaderValue::from_static(EXTENSION_URI));
        }
    }
    response
}
