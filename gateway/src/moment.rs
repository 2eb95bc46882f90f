//! Reads the values of `--since` and `--until`: an age such as `7d`, a date, or an RFC 3339 time.
//!
//! A date is a day in UTC, as the budgets count days. Results are milliseconds since 1970, as in the ledger.

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

const MAX_BYTES: usize = 64;
const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// A value that names no time.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a time: give an age such as 7d or 12h, a date such as 2026-03-01, or a time such as \
     2026-03-01T09:00:00+01:00"
)]
pub(crate) struct BadMoment(String);

/// The first millisecond of a period. A date means the start of that day.
pub(crate) fn since(text: &str, now: DateTime<Utc>) -> Result<i64, BadMoment> {
    parse(text, now, 0)
}

/// The first millisecond after a period. A date means the end of that day, so the day is included.
pub(crate) fn until(text: &str, now: DateTime<Utc>) -> Result<i64, BadMoment> {
    parse(text, now, DAY_MS)
}

fn parse(text: &str, now: DateTime<Utc>, into_day: i64) -> Result<i64, BadMoment> {
    let text = text.trim();
    let bad = || BadMoment(text.chars().take(MAX_BYTES).collect());
    if text.len() > MAX_BYTES {
        return Err(bad());
    }
    let at = if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        time.timestamp_millis()
    } else if let Ok(day) = NaiveDate::parse_from_str(text, "%Y-%m-%d") {
        // Chrono would take 26-03-01 for the year 26.
        if text.find('-') != Some(4) {
            return Err(bad());
        }
        day.and_time(NaiveTime::MIN).and_utc().timestamp_millis() + into_day
    } else {
        // Case matters only where `M`, months, would become `m`, minutes.
        let age =
            humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&text.to_lowercase()));
        let age = i64::try_from(age.map_err(|_| bad())?.as_millis()).unwrap_or(i64::MAX);
        now.timestamp_millis().saturating_sub(age)
    };
    Ok(at.max(0))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn time(text: &str) -> DateTime<Utc> {
        text.parse().unwrap()
    }

    #[test]
    fn ages_dates_and_times_are_read() {
        let now = time("2026-03-10T12:00:00Z");
        for (text, first, after) in [
            ("7d", "2026-03-03T12:00:00Z", "2026-03-03T12:00:00Z"),
            (" 12H\r\n", "2026-03-10T00:00:00Z", "2026-03-10T00:00:00Z"),
            ("2026-02-28", "2026-02-28T00:00:00Z", "2026-03-01T00:00:00Z"),
            ("2026-03-01T09:00:00+01:00", "2026-03-01T08:00:00Z", "2026-03-01T08:00:00Z"),
            ("9000years", "1970-01-01T00:00:00Z", "1970-01-01T00:00:00Z"),
        ] {
            assert_eq!(since(text, now).unwrap(), time(first).timestamp_millis(), "{text}");
            assert_eq!(until(text, now).unwrap(), time(after).timestamp_millis(), "{text}");
        }
        for text in ["", "7", "-7d", "yesterday", "2026-02-30", "26-03-01", "2026-03-01T09:00:00"] {
            assert!(since(text, now).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_period_never_ends_before_it_starts(
            text in r"\PC{0,70}|[0-9]{1,21}(ns|s|h|d|M|y)|[-+]?[0-9]{1,7}-[01][0-9]-[0-3][0-9]",
        ) {
            let now = time("2026-03-10T12:00:00Z");
            match (since(&text, now), until(&text, now)) {
                (Ok(first), Ok(after)) => prop_assert!(0 <= first && first <= after),
                (first, after) => prop_assert!(first.is_err() && after.is_err()),
            }
        }
    }
}
