//! Reads request bodies within limits of size, time and shape.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, StatusCode, header},
};
use hopgate_agent_cards::v1::A2AError;
use http_body_util::BodyExt;

use crate::{config::ConnectionLimits, error::ApiError};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// What all unfinished bodies may hold together, not counting the start of each.
const BUFFER_BUDGET: usize = 64 << 20;
const UNCOUNTED_START: usize = 64 << 10;
const JSON_DEPTH: usize = 64;
/// Parsed, each value takes many times the two bytes that it can be written in.
pub(crate) const JSON_VALUES: usize = 200_000;

/// The whole body of a request whose token was accepted.
pub(crate) async fn read(
    headers: &HeaderMap,
    body: Body,
    limits: ConnectionLimits,
) -> Result<Bytes, ApiError> {
    static ARRIVING: AtomicUsize = AtomicUsize::new(0);
    read_within(headers, body, limits, &ARRIVING).await
}

/// The whole body of a request that anyone can make. Such bodies cannot crowd out those of clients.
pub(crate) async fn read_anonymous(
    headers: &HeaderMap,
    body: Body,
    limits: ConnectionLimits,
) -> Result<Bytes, ApiError> {
    static ARRIVING: AtomicUsize = AtomicUsize::new(0);
    read_within(headers, body, limits, &ARRIVING).await
}

/// A body that announces more than `limit` is refused unread.
async fn read_within(
    headers: &HeaderMap,
    mut body: Body,
    ConnectionLimits { request_size: limit, slow_sender, .. }: ConnectionLimits,
    arriving: &AtomicUsize,
) -> Result<Bytes, ApiError> {
    let announced =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    let too_large_unread = announced.is_some_and(|length| length > limit as u64);
    let refusal = match too_large_unread {
        true => too_large(limit),
        false => match tokio::time::timeout(slow_sender, collect(&mut body, limit, arriving)).await {
            Ok(Ok(whole)) => return Ok(whole),
            Ok(Err(refusal)) => refusal,
            Err(_) => {
                return Err(ApiError::http(
                    StatusCode::REQUEST_TIMEOUT,
                    "the request's body came too slowly; send it again, or raise `limits.slow_sender_timeout`",
                ));
            }
        },
    };
    // Closing on a client that is still sending would reset the connection before it reads our answer.
    if !(too_large_unread && headers.contains_key(header::EXPECT)) {
        tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
    Err(refusal)
}

/// The bytes of one body that count in a total of all, until it is dropped.
struct Share<'a>(&'a AtomicUsize, usize);

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

async fn collect(body: &mut Body, limit: usize, arriving: &AtomicUsize) -> Result<Bytes, ApiError> {
    let (mut whole, mut share) = (Vec::new(), Share(arriving, 0));
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| ApiError::http(StatusCode::BAD_REQUEST, "the request's body broke off"))?;
        let Some(data) = frame.data_ref() else { continue };
        let length = whole.len() + data.len();
        if length > limit {
            return Err(too_large(limit));
        }
        if length > UNCOUNTED_START {
            share.1 += data.len();
            if arriving.fetch_add(data.len(), Ordering::Relaxed) + data.len()
                > BUFFER_BUDGET.max(limit.saturating_mul(2))
            {
                let message = "too many large requests are arriving at once; try again";
                return Err(
                    ApiError::http(StatusCode::SERVICE_UNAVAILABLE, message).retry_after(DRAIN_TIMEOUT)
                );
            }
        }
        whole.extend_from_slice(data);
    }
    Ok(whole.into())
}

fn too_large(limit: usize) -> ApiError {
    let message =
        format!("the request is larger than {limit} bytes; send less, or raise `limits.request_size`");
    ApiError::http(StatusCode::PAYLOAD_TOO_LARGE, message)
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
