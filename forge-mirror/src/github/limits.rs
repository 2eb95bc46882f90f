//! One account's rate limits: the pause that GitHub has asked for, and the pace of writes.
//!
//! Invariant: while a pause lasts, nothing is sent. A call fails at once as if GitHub had answered 429.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;

use crate::{
    error::ForgeError,
    http::{self, header_text},
};

/// GitHub asks for a second between writes when there are many. With the burst, a minute has under 80.
const WRITE_SPACING: Duration = Duration::from_secs(1);
const WRITE_BURST: u32 = 15;
const WRITES_PER_HOUR: usize = 500;
const HOUR: Duration = Duration::from_hours(1);
/// For a limit that names no time. It doubles with each one in a row.
const FIRST_PAUSE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Limits {
    pause: Mutex<Pause>,
    writes: tokio::sync::Mutex<Writes>,
}

#[derive(Default)]
struct Pause {
    until: Option<Instant>,
    in_a_row: u32,
}

#[derive(Default)]
pub(super) struct Writes {
    /// When all so far would have been sent without the burst.
    caught_up: Option<Instant>,
    last_hour: VecDeque<Instant>,
}

impl Limits {
    pub(super) fn check(&self) -> Result<(), ForgeError> {
        let left = self.pause().until.and_then(|until| until.checked_duration_since(Instant::now()));
        left.map_or(Ok(()), |left| Err(limited(left)))
    }

    /// Waits for a write's turn. The next write waits until the guard is dropped.
    pub(super) async fn turn_to_write(
        &self,
        has_hourly_limit: bool,
    ) -> Result<tokio::sync::MutexGuard<'_, Writes>, ForgeError> {
        let mut writes = self.writes.lock().await;
        self.check()?;
        let wait = writes.book(Instant::now(), has_hourly_limit).map_err(limited)?;
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        Ok(writes)
    }

    /// Takes note of a success, which may have used up the quota.
    pub(super) fn passed(&self, headers: &HeaderMap) {
        let (mut pause, now) = (self.pause(), Instant::now());
        if pause.until.is_none_or(|until| until < now) {
            pause.in_a_row = 0;
        }
        pause.until = pause.until.max(until_reset(headers).map(|left| now + left));
    }

    /// Begins the pause that a refusal asks for.
    pub(super) fn hit(&self, headers: &HeaderMap) -> ForgeError {
        let (mut pause, now) = (self.pause(), Instant::now());
        let asked = http::retry_after(headers).or_else(|| until_reset(headers));
        // Calls that were on their way together count as one.
        let running = pause.until.and_then(|until| until.checked_duration_since(now));
        let wait = asked.or(running).unwrap_or(FIRST_PAUSE * 2_u32.pow(pause.in_a_row.min(6)));
        let wait = wait.clamp(Duration::from_secs(1), HOUR);
        pause.in_a_row = pause.in_a_row.saturating_add(running.is_none().into());
        pause.until = pause.until.max(Some(now + wait));
        limited(wait)
    }

    fn pause(&self) -> MutexGuard<'_, Pause> {
        self.pause.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Writes {
    /// Takes a write that failed off the hour's count, or the retries in an outage or on a locked issue would use it up.
    pub(super) fn refund(&mut self) {
        self.last_hour.pop_back();
    }

    /// Counts a write and says how long it must wait, or else how long the hour's writes are used up.
    fn book(&mut self, now: Instant, has_hourly_limit: bool) -> Result<Duration, Duration> {
        self.last_hour.retain(|sent| *sent + HOUR > now);
        if let Some(oldest) = self.last_hour.front().filter(|_| self.last_hour.len() >= WRITES_PER_HOUR) {
            return Err((*oldest + HOUR).duration_since(now));
        }
        let caught_up = self.caught_up.map_or(now, |at| at.max(now)) + WRITE_SPACING;
        let wait = caught_up.duration_since(now).saturating_sub(WRITE_SPACING * WRITE_BURST);
        self.caught_up = Some(caught_up);
        self.last_hour.extend(has_hourly_limit.then_some(now + wait));
        Ok(wait)
    }
}

/// Whether a refusal is a rate limit. GitHub gives one the status of a missing right, or of a bad text.
pub(super) fn is_limit(status: u16, headers: &HeaderMap, message: &str) -> bool {
    let says = |words: &str| message.to_lowercase().contains(words);
    match status {
        403 => {
            http::retry_after(headers).is_some()
                || until_reset(headers).is_some()
                || says("rate limit")
                || says("abuse detection")
        }
        422 => says("submitted too quickly"),
        _ => status == 429,
    }
}

/// The time on GitHub's clock at which it answered.
pub(super) fn date(headers: &HeaderMap) -> Option<DateTime<Utc>> {
    DateTime::parse_from_rfc2822(header_text(headers, "date")).ok().map(|date| date.to_utc())
}

/// How long the hourly quota stays empty, if it is.
fn until_reset(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header_text(headers, name).trim().parse::<i64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
    let left = reset.saturating_sub(date(headers).unwrap_or_else(Utc::now).timestamp());
    Some(Duration::from_secs(left.max(1).unsigned_abs()).min(HOUR))
}

/// Always 429, by which a caller knows that a write has not landed.
fn limited(wait: Duration) -> ForgeError {
    ForgeError::Busy { status: 429, retry_after: Some(wait) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_writes_stay_inside_the_minute_and_the_hour() {
        let (mut writes, mut now, mut sent) = (Writes::default(), Instant::now(), Vec::new());
        while sent.len() < 1200 {
            let booked = writes.book(now, true);
            now += booked.unwrap_or_else(|pause| pause);
            sent.extend(booked.map(|_| now));
        }
        assert_eq!(sent[0], sent[14]);
        assert!(sent.windows(81).all(|run| run[80] - run[0] > Duration::from_mins(1)));
        assert!(sent.windows(501).all(|run| run[500] - run[0] >= HOUR));
    }

    #[test]
    fn failed_writes_leave_the_hour_to_the_others() {
        let (mut writes, mut now) = (Writes::default(), Instant::now());
        for _ in 0..2 * WRITES_PER_HOUR {
            now += writes.book(now, true).unwrap();
            writes.refund();
        }
    }

    #[test]
    fn a_limit_without_a_time_pauses_longer_each_time() {
        let (limits, none) = (Limits::default(), HeaderMap::new());
        for minutes in [1, 2, 4] {
            assert_eq!(limits.hit(&none).retry_after(), Some(Duration::from_mins(minutes)));
            assert!(limits.check().is_err());
            limits.pause().until = None;
        }
        limits.passed(&none);
        assert_eq!(limits.hit(&none).retry_after(), Some(FIRST_PAUSE));
    }
}
