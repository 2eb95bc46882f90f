//! The three steps of a shutdown, and the work that ends with it.

use tokio_util::{sync::CancellationToken, task::TaskTracker};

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
}

impl Shutdown {
    /// Runs background work until the last step.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }
}
