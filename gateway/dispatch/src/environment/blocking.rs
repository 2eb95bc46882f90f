//! Runs work on an environment's files off the async threads, and turns its errors into a task's failure.

use std::io;

use hopgate_launchers::{Failure, FailureKind};

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| {
        tracing::warn!(%error, "an environment's files could not be written");
        // The error itself may name a path of this machine.
        let reason = format!("The environment's files could not be written: {}", error.kind());
        Failure::new(
            FailureKind::Environment,
            reason,
            "Check the disk and the permissions of the gateway's data folder.",
        )
    })
}
