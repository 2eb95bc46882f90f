//! What the clients of all forges share: the connection, reading an answer, and the meaning of a status.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use reqwest::{
    Client, Response, StatusCode,
    header::{self, HeaderMap},
};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::error::ForgeError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const LARGEST_ANSWER: usize = 64 << 20;
/// A forge tells its time in whole seconds, and the answer takes a while.
const SKEW_TOLERANCE: TimeDelta = TimeDelta::seconds(2);

type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// A client for the server at `url`. It follows no redirect, so a token goes only where it is sent.
pub(crate) fn client(url: &Url) -> Result<Client> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(ForgeError::Invalid("the forge's address must start with http:// or https://".into()));
    }
    let builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(CALL_TIMEOUT)
        .user_agent(concat!("hopgate/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) { builder.no_proxy() } else { builder }.build().map_err(unreachable)
}

/// The address of `segments` under `root`. Each is escaped, so a name stays one name.
pub(crate) fn below<'a>(root: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = root.clone();
    url.set_query(None);
    url.set_fragment(None);
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// A header's value, or nothing.
pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(crate) fn unreachable(error: reqwest::Error) -> ForgeError {
    if error.is_builder() {
        return ForgeError::Invalid("the token has characters that a header cannot carry".into());
    }
    ForgeError::Unreachable(error.without_url())
}

/// The start of the body, and whether that is all of it.
pub(crate) async fn read_up_to(mut response: Response, limit: usize) -> Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body, false));
        }
    }
    Ok((body, true))
}

pub(crate) async fn json<T: DeserializeOwned>(response: Response) -> Result<T> {
    match read_up_to(response, LARGEST_ANSWER).await? {
        (body, true) => {
            serde_json::from_slice(&body).map_err(|error| ForgeError::Malformed(error.to_string()))
        }
        (_, false) => Err(ForgeError::TooLarge(LARGEST_ANSWER)),
    }
}

/// What an answer that is no success means on any forge. `message` is the forge's own.
pub(crate) fn refusal(
    status: StatusCode,
    retry_after: Option<Duration>,
    message: Option<String>,
) -> ForgeError {
    let busy = ForgeError::Busy { status: status.as_u16(), retry_after };
    match status {
        StatusCode::UNAUTHORIZED => ForgeError::Unauthorized,
        StatusCode::FORBIDDEN => ForgeError::Forbidden(message.unwrap_or_else(|| "no reason given".into())),
        StatusCode::NOT_FOUND => ForgeError::NotFound,
        StatusCode::LOCKED => ForgeError::Archived,
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => busy,
        _ if status.is_server_error() => busy,
        _ => ForgeError::Refused {
            status: status.as_u16(),
            message: message.unwrap_or_else(|| status.to_string()),
        },
    }
}

/// How long an answer asks us to wait.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    wait(header_text(headers, header::RETRY_AFTER.as_str()))
}

/// `Retry-After` is seconds or a date.
fn wait(value: &str) -> Option<Duration> {
    let until = || (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok();
    value.trim().parse().ok().map(Duration::from_secs).or_else(until)
}

/// How far the clock that `now` reads is ahead of this machine's. Zero if it is too little to measure.
pub(crate) async fn clock_skew(now: impl Future<Output = Result<DateTime<Utc>>>) -> Result<TimeDelta> {
    let asked = Utc::now();
    let theirs = now.await?;
    let answered = Utc::now();
    Ok(if theirs < asked - SKEW_TOLERANCE {
        theirs - asked
    } else if theirs > answered + SKEW_TOLERANCE {
        theirs - answered
    } else {
        TimeDelta::zero()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(wait(" 7"), Some(Duration::from_secs(7)));
        assert!(wait("Tue, 31 Dec 2999 23:59:59 GMT") > Some(Duration::from_hours(1)));
        assert_eq!((wait("Thu, 01 Jan 1970 00:00:00 GMT"), wait("soon")), (None, None));
    }
}
