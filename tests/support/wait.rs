//! Waiting for conditions. The deadline only ends a test that would hang, so it is generous.

use std::time::Duration;

/// Three minutes, or `HOPGATE_TEST_PATIENCE` seconds to see a failure sooner.
fn patience() -> Duration {
    let seconds = std::env::var("HOPGATE_TEST_PATIENCE").map_or(180, |seconds| seconds.parse().unwrap());
    Duration::from_secs(seconds)
}

/// The future's output, or a failure that names `what` it was.
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(patience(), future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until `probe` has an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    in_time(what, async {
        let mut pause = Duration::from_millis(20);
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(400));
        }
    })
    .await
}

/// Asks until `holds` is true.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
