//! Keeps an account quiet for as long as GitLab has asked.
//!
//! Invariant: the wait is the whole process's, so it holds for every client with that token, also after a reload.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use url::Url;

use crate::http::{self, header_text};

/// GitLab counts by the minute, and some of its limits send no header.
const DEFAULT_WAIT: Duration = Duration::from_mins(1);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_hours(1);

static QUIET_UNTIL: Mutex<BTreeMap<Limit, Instant>> = Mutex::new(BTreeMap::new());

/// The rate limit of one token on one server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Limit(String);

impl Limit {
    pub(super) fn of(api: &Url, token: &SecretString) -> Self {
        Self(hex::encode(Sha256::digest(format!("{api} {}", token.expose_secret()))))
    }

    /// How long no call may be made.
    pub(super) fn left(&self) -> Option<Duration> {
        let until = *QUIET_UNTIL.lock().unwrap_or_else(PoisonError::into_inner).get(self)?;
        until.checked_duration_since(Instant::now())
    }

    /// Records a refusal with the status 429, and returns how long it asks for.
    pub(super) fn hit(&self, headers: &HeaderMap) -> Duration {
        let (wait, now) = (asked_wait(headers), Instant::now());
        let mut quiet = QUIET_UNTIL.lock().unwrap_or_else(PoisonError::into_inner);
        quiet.retain(|_, until| *until > now);
        let until = quiet.entry(self.clone()).or_insert(now);
        *until = (*until).max(now + wait);
        wait
    }
}

/// The time at which GitLab sent an answer.
pub(super) fn date(headers: &HeaderMap) -> DateTime<Utc> {
    DateTime::parse_from_rfc2822(header_text(headers, "date"))
        .map_or_else(|_| Utc::now(), |date| date.to_utc())
}

fn asked_wait(headers: &HeaderMap) -> Duration {
    let reset = || {
        let reset: i64 = header_text(headers, "ratelimit-reset").parse().ok()?;
        Some(Duration::from_secs(u64::try_from(reset.saturating_sub(date(headers).timestamp())).unwrap_or(0)))
    };
    http::retry_after(headers).or_else(reset).unwrap_or(DEFAULT_WAIT).clamp(SHORTEST_WAIT, LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_read_from_either_header_on_the_servers_clock() {
        let wait = |headers: &[(&str, &str)]| {
            let parsed = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            asked_wait(&parsed.collect()).as_secs()
        };
        assert_eq!(wait(&[("retry-after", "7"), ("ratelimit-reset", "1")]), 7);
        assert_eq!(wait(&[("date", "Thu, 01 Jan 1970 00:01:40 GMT"), ("ratelimit-reset", "130")]), 30);
        assert_eq!(
            [wait(&[]), wait(&[("ratelimit-reset", "5")]), wait(&[("retry-after", "99999")])],
            [60, 1, 3600]
        );
    }
}
