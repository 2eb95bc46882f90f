//! When a `schedule` trigger is due: a cron pattern in a time zone.

use std::fmt;

use chrono::{DateTime, SecondsFormat};
use chrono_tz::{TZ_VARIANTS, Tz};
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Year},
};

use crate::{
    error::{Error, Result},
    text,
};

const LONGEST_PATTERN: usize = 1000;

/// A cron pattern and its time zone. Times are milliseconds since 1970.
#[derive(Debug, Clone)]
pub struct Schedule {
    pattern: String,
    cron: Cron,
    zone: Tz,
}

impl Schedule {
    /// Reads five fields, six with the seconds first, or a word such as `@daily`. The zone is UTC.
    pub fn new(pattern: &str) -> Result<Self> {
        let wrong = |why: &str| {
            Error::Invalid(format!(
                "`{}` is not a schedule: {why}; write minute, hour, day, month and weekday, such as `0 6 * * 1`",
                text::line(pattern, 80)
            ))
        };
        if !pattern.trim().is_ascii() || pattern.len() > LONGEST_PATTERN {
            return Err(wrong(&format!("it may have up to {LONGEST_PATTERN} characters, all ASCII")));
        }
        let fields = Vec::from_iter(pattern.split_whitespace());
        // What runs in every hour follows real time through a clock change. All else names times of day, and each of
        // those runs once, also where the clock shows it twice or not at all.
        let is_hourly = matches!(fields.as_slice(), [.., "*" | "*/1" | "0-23", _, _, _])
            || pattern.trim().eq_ignore_ascii_case("@hourly");
        let rule = if is_hourly { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).fixed_time_rule(rule);
        let written = fields.join(" ");
        let cron = parser.build().parse(&written);
        let cron = cron.map_err(|error| wrong(text::line(&error.to_string(), 200).trim_end_matches('.')))?;
        let schedule = Self { pattern: written, cron, zone: Tz::UTC };
        schedule.next_after(0).ok_or_else(|| wrong("there is no such day"))?;
        Ok(schedule)
    }

    /// The same pattern in a zone of the IANA database, named in any letter case.
    pub fn in_zone(self, name: &str) -> Result<Self> {
        match TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name.trim())) {
            Some(&zone) => Ok(Self { zone, ..self }),
            None => Err(Error::Invalid(format!(
                "`{}` is not a time zone; write its IANA name, such as `Europe/Oslo` or `UTC`",
                text::line(name, 80)
            ))),
        }
    }

    /// The first time after `time` at which it is due.
    pub fn next_after(&self, time: i64) -> Option<i64> {
        let start = DateTime::from_timestamp(time.div_euclid(1000), 0)?.with_timezone(&self.zone);
        Some(self.cron.find_next_occurrence(&start, false).ok()?.timestamp_millis())
    }

    /// A time as the zone's clocks show it, in RFC 3339.
    pub fn show(&self, time: i64) -> String {
        let time = DateTime::from_timestamp_millis(time).unwrap_or_default();
        time.with_timezone(&self.zone).to_rfc3339_opts(SecondsFormat::Secs, true)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.pattern, self.zone.name())
    }
}
