//! Reads a time of day that a CLI gives in its own time zone, such as "try again at 8:19 PM".

use std::{fs::File, io::Read, path::Path, time::Duration};

use jiff::{
    Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};

use crate::{
    text::{Pattern, pattern},
    trouble::LONGEST_RESET,
};

const ZONES: &str = "/usr/share/zoneinfo";
const MAX_ZONE_FILE: u64 = 1 << 20;
/// The time is given without its seconds.
const MINUTE: Duration = Duration::from_secs(60);

static AGAIN_AT: Pattern = pattern!(
    r"(?i-u)try again at (?:([a-z]{3} [0-9]{1,2})[a-z]{2}, ([0-9]{4}) )?([0-9]{1,2}:[0-9]{2} [ap]m)"
);

/// What a CLI's clock goes by. The default is UTC, as in a sandbox.
#[derive(Debug, Clone, Default)]
pub(crate) struct Clock(Option<String>);

impl Clock {
    /// `tz` is the CLI's `TZ`. Only one with no sandbox sees the host's zone.
    pub(crate) fn new(tz: Option<&str>, is_sandboxed: bool) -> Self {
        let of_host = (!is_sandboxed).then_some("/etc/localtime");
        Self(tz.map(|tz| tz.trim_start_matches(':')).or(of_host).map(str::to_owned))
    }

    /// The wait until the time that the message names is surely past.
    pub(crate) fn wait_named_in(&self, message: &str) -> Option<Duration> {
        self.wait_from(Timestamp::now(), message)
    }

    fn wait_from(&self, now: Timestamp, message: &str) -> Option<Duration> {
        let found = AGAIN_AT.as_ref()?.captures(message.as_bytes())?;
        let part = |index| message.get(found.get(index)?.range());
        let zone = self.zone().unwrap_or(TimeZone::UTC);
        let date = match part(1).zip(part(2)) {
            Some((day, year)) => Date::strptime("%b %d %Y", format!("{day} {year}")).ok()?,
            None => zone.to_datetime(now).date(),
        };
        let moment = zone.to_timestamp(date.to_datetime(Time::strptime("%I:%M %p", part(3)?).ok()?)).ok()?;
        let wait = Duration::try_from(moment.duration_since(now)).unwrap_or_default();
        Some((wait + MINUTE).min(LONGEST_RESET))
    }

    fn zone(&self) -> Option<TimeZone> {
        let name = self.0.as_deref()?;
        let from_file = || {
            let (path, mut rules) = (Path::new(ZONES).join(name), Vec::new());
            let file = path.is_file().then(|| File::open(&path).ok())??;
            file.take(MAX_ZONE_FILE).read_to_end(&mut rules).ok()?;
            TimeZone::tzif(name, &rules).ok()
        };
        from_file().or_else(|| TimeZone::posix(name).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_the_clis_zone() {
        let now = "2026-07-04T10:00:00Z".parse().unwrap();
        for (tz, at, minutes) in [
            (None, "8:19 PM", Some(10 * 60 + 20)),
            (Some("JST-9"), "8:19 PM", Some(60 + 20)),
            (Some("no zone"), "12:00 PM", Some(2 * 60 + 1)),
            (None, "Jul 5th, 2026 12:19 AM", Some(14 * 60 + 20)),
            (None, "9:59 AM", Some(1)),
            (None, "Dec 31st, 2999 1:00 AM", Some(31 * 24 * 60)),
            (None, "Feb 31st, 2026 1:00 AM", None),
            (None, "25:61 PM", None),
        ] {
            let wait = Clock::new(tz, true).wait_from(now, &format!("Upgrade or try again at {at}."));
            assert_eq!(wait, minutes.map(|minutes| MINUTE * minutes), "{at}");
        }
    }
}
