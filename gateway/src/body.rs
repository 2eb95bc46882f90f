//! Reads request bodies within limits of size, time and shape.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, StatusCode, header},
};
use hopgate_agent_cards::v1::A2AError;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::error::ApiError;

const READ_TIMEOUT: Duration = Duration::from_secs(120);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const JSON_DEPTH: usize = 64;
/// Parsed, each value takes many times the two bytes that it can be written in.
const JSON_VALUES: usize = 200_000;

/// The whole body. One that announces more than `limit` is refused unread.
pub(crate) async fn read(headers: &HeaderMap, mut body: Body, limit: usize) -> Result<Bytes, ApiError> {
    let announced =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if announced.is_none_or(|length| length <= limit as u64) {
        match tokio::time::timeout(READ_TIMEOUT, Limited::new(&mut body, limit).collect()).await {
            Ok(Ok(body)) => return Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {}
            Ok(Err(_)) => {
                return Err(ApiError::http(StatusCode::BAD_REQUEST, "the request's body broke off"));
            }
            Err(_) => {
                return Err(ApiError::http(
                    StatusCode::REQUEST_TIMEOUT,
                    "the request's body took over 2 minutes",
                ));
            }
        }
    }
    // Closing on a client that is still sending would reset the connection before it reads our answer.
    if !headers.contains_key(header::EXPECT) {
        tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
    let message =
        format!("the request is larger than {limit} bytes; send less, or raise `limits.request_size`");
    Err(ApiError::http(StatusCode::PAYLOAD_TOO_LARGE, message))
}

/// Whether the body is declared as JSON. One that is not declared at all passes.
pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_none_or(|value| {
        let media_type = value
            .to_str()
            .unwrap_or_default()
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase();
        media_type == "application/json" || media_type == "application/a2a+json"
    })
}

/// The body without a BOM, if it is shallow and small enough to parse. The parser checks the syntax.
pub(crate) fn json(body: &[u8]) -> Result<&[u8], A2AError> {
    let (mut depth, mut values, mut in_string, mut escaped) = (0_usize, 0_usize, false, false);
    for byte in body {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > JSON_DEPTH || values > JSON_VALUES {
            let limits = format!("{JSON_DEPTH} levels and {JSON_VALUES} values");
            return Err(A2AError::invalid_request(format!(
                "the JSON exceeds {limits}; send large data as a file part"
            )));
        }
    }
    Ok(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_nesting_outside_strings_counts(text in r#"[\[{"\\,a]{0,200}"#, depth in 60..70_usize) {
            let string = serde_json::to_string(&text).unwrap();
            let body = format!("[{string},{}{string}{}]", "[".repeat(depth - 1), "]".repeat(depth - 1));
            prop_assert_eq!(json(body.as_bytes()).is_ok(), depth <= JSON_DEPTH);
        }
    }
}
