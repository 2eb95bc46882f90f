//! The three steps of a shutdown, and the work that ends with it.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// What a forge that is well needs for the last comments, even when the drain has used up its time.
const LAST_MOMENT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Shutdown {
    /// Set first: nothing more is admitted or launched.
    pub(crate) draining: CancellationToken,
    /// Set when the drain is over: turns end.
    pub(crate) stopping: CancellationToken,
    /// Set last: streams and background work end.
    pub(crate) stopped: CancellationToken,
    /// The turns that shutdown waits for.
    pub(crate) turns: TaskTracker,
    /// When the drain began, and how long it may take.
    drain: OnceLock<(Instant, Duration)>,
}

impl Shutdown {
    /// Takes the first step, with a time limit for the shutdown.
    pub(crate) fn drain_for(&self, limit: Duration) {
        self.drain.get_or_init(|| (Instant::now(), limit));
        self.draining.cancel();
    }

    /// How long to wait for work that the next start can finish: `most`, unless the drain's limit comes first.
    pub(crate) fn time_left(&self, most: Duration) -> Duration {
        let left = self.drain.get().map_or(most, |(began, limit)| limit.saturating_sub(began.elapsed()));
        left.max(LAST_MOMENT).min(most)
    }

    /// Runs background work until the last step.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_waits_keep_to_the_drains_limit() {
        let most = Duration::from_secs(10);
        for (limit, left) in [(None, most), (Some(Duration::MAX), most), (Some(Duration::ZERO), LAST_MOMENT)]
        {
            let shutdown = Shutdown::default();
            limit.into_iter().for_each(|limit| shutdown.drain_for(limit));
            assert_eq!(shutdown.time_left(most), left);
        }
    }
}
