//! Converts between the forge's clock and the ledger's.

use chrono::{DateTime, TimeDelta, Utc};
use hopgate_ledger::now;

use crate::{
    forge::{Connection, Fallible, promptly},
    mirror::service::Mirror,
};

/// When a text was written.
#[derive(Debug, Clone, Copy)]
pub(super) enum Written {
    /// With the issue, and so before every hop in its thread.
    AtOpening,
    /// At this time on the forge's clock.
    At(DateTime<Utc>),
}

/// What is known of the time at which some texts were written.
#[derive(Debug, Clone, Copy)]
pub(super) struct Timing {
    /// When their webhook was stored, on the ledger's clock.
    pub(super) received_at: Option<i64>,
    /// From [`lateness`].
    pub(super) lateness: Option<TimeDelta>,
}

impl Timing {
    /// The latest time on the ledger's clock at which it can have been written. `None` is now.
    ///
    /// `ledger_ahead` is how many milliseconds the ledger's clock is ahead of this machine's.
    pub(super) fn said_at(self, written: Written, ledger_ahead: i64) -> Option<i64> {
        let Written::At(time) = written else { return Some(0) };
        let by_forge = self.lateness.map(|lateness| (time + lateness).timestamp_millis() + ledger_ahead);
        by_forge.into_iter().chain(self.received_at).min()
    }
}

/// What to add to a time of the forge to get the end of its step on this machine's clock. `None` if the forge does not say.
pub(super) async fn lateness(forge: &Connection) -> Option<TimeDelta> {
    let skew = promptly(async { Ok(forge.client().clock_skew().await?) }).await.ok()?;
    Some(forge.client().capabilities().time_step - skew)
}

/// A time of the ledger on the forge's clock.
pub(super) fn on_forge_clock(millis: i64, skew: TimeDelta) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap_or_default() + skew
}

/// When an entry of the config was first seen, on the forge's clock.
pub(super) async fn watched_since(mirror: &Mirror, name: &str) -> Fallible<DateTime<Utc>> {
    let watches = mirror.store.read(|tx| Ok(tx.watches()?)).await?;
    let name = mirror.forge.name().qualify(name);
    let since = watches.iter().find(|watch| watch.name == name).map_or_else(now, |watch| watch.since);
    Ok(on_forge_clock(since, mirror.forge.client().clock_skew().await?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a comment that the forge dates to its second 100.
    fn said_at(received_at: Option<i64>, lateness_seconds: Option<i64>) -> Option<i64> {
        let timing = Timing { received_at, lateness: lateness_seconds.map(TimeDelta::seconds) };
        timing.said_at(Written::At(DateTime::from_timestamp(100, 0).unwrap()), 0)
    }

    #[test]
    fn a_comment_is_as_old_as_its_webhook_or_the_end_of_its_second() {
        assert_eq!(said_at(Some(100_300), Some(1)), Some(100_300));
        assert_eq!(said_at(Some(160_000), Some(1)), Some(101_000));
        assert_eq!(said_at(None, Some(61)), Some(161_000));
    }

    #[test]
    fn the_forges_time_is_not_used_while_its_skew_is_unknown() {
        assert_eq!(said_at(Some(160_000), None), Some(160_000));
        assert_eq!(said_at(None, None), None);
    }

    #[test]
    fn an_opening_is_older_than_every_hop() {
        assert_eq!(
            Timing { received_at: Some(160_000), lateness: None }.said_at(Written::AtOpening, 5),
            Some(0)
        );
    }
}
