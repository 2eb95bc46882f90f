//! Repeats a merge whose answer was lost, until the forge says how it came out.
//!
//! Invariant: only the forge's own answer makes a merge refused. A timeout or a cancel leaves it unknown.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::mirror::MergeReport;

/// No try begins later than this after the first.
const RETRY_WINDOW: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How long a cancel waits for the answer to a try that has begun.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// Runs `merge`, which must be safe to repeat, until its result is known, the time is up or `cancel` fires.
pub(crate) async fn until_known<F>(cancel: &CancellationToken, merge: impl Fn() -> F) -> MergeReport
where
    F: Future<Output = MergeReport>,
{
    let deadline = Instant::now() + RETRY_WINDOW;
    let backoff = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
    let mut pauses = backoff.with_jitter().without_max_times().build();
    loop {
        let grace = async {
            cancel.cancelled().await;
            sleep(CANCEL_GRACE).await;
        };
        let report = tokio::select! {
            report = merge() => report,
            () = grace => MergeReport::Unknown("The forge had not answered when the task was stopped.".into()),
        };
        let pause = pauses.next().filter(|pause| Instant::now() + *pause < deadline);
        let (MergeReport::Unknown(_), Some(pause)) = (&report, pause) else { return report };
        if cancel.run_until_cancelled(sleep(pause)).await.is_none() {
            return report;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn unknown() -> MergeReport {
        MergeReport::Unknown("lost".into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_lost_answer_is_asked_for_again() {
        let tries = Cell::new(0);
        let merge = || async {
            if tries.replace(tries.get() + 1) < 2 { unknown() } else { MergeReport::Merged(String::new()) }
        };
        assert!(matches!(until_known(&CancellationToken::new(), merge).await, MergeReport::Merged(_)));
        assert_eq!(tries.get(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn it_stays_unknown_when_the_time_is_up() {
        let began = Instant::now();
        let report = until_known(&CancellationToken::new(), || async { unknown() }).await;
        assert!(matches!(report, MergeReport::Unknown(_)));
        assert!(began.elapsed() <= RETRY_WINDOW + FIRST_PAUSE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cancel_starts_no_new_try_and_does_not_wait_for_ever() {
        let (cancel, tries) = (CancellationToken::new(), Cell::new(0));
        let merge = || async {
            tries.set(tries.get() + 1);
            cancel.cancel();
            unknown()
        };
        assert!(matches!(until_known(&cancel, merge).await, MergeReport::Unknown(_)));
        assert_eq!(tries.get(), 1);
        assert!(matches!(until_known(&cancel, std::future::pending).await, MergeReport::Unknown(_)));
    }
}
