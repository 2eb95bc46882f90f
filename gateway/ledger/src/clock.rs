//! The ledger's time. Nodes' own clocks may differ, so whatever they share is timed by the database's.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

/// This machine's clock, in the ledger's unit: milliseconds since 1970.
pub fn now() -> i64 {
    let since = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since.as_millis()).unwrap_or(i64::MAX)
}

/// The database's clock, kept as its distance from this machine's. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Clock(Arc<AtomicI64>);

impl Clock {
    pub(crate) fn now(&self) -> i64 {
        now() + self.0.load(Ordering::Relaxed)
    }

    /// The writer measures the distance at the start of each commit.
    pub(crate) fn set_ahead(&self, millis: i64) {
        self.0.store(millis, Ordering::Relaxed);
    }
}
