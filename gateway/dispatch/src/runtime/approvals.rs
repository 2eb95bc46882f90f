//! The parts of approvals that need a clock or a process: expiry, and the operator's notifier.

use std::{process::Stdio, sync::Arc, time::Duration};

use hopgate_ledger::Approval;
use hopgate_tasks::{approvals, text};
use serde_json::json;
use tokio::{io::AsyncWriteExt, sync::Notify, time::timeout};

use crate::store::Store;

const NOTIFIER_TIMEOUT: Duration = Duration::from_secs(30);

/// Expires each approval when its time comes. `added` fires for each new one.
pub(crate) async fn keep_expiring(store: Store, added: Arc<Notify>) {
    loop {
        let added = added.notified();
        match store.write_retrying(approvals::expire_due).await {
            Ok(Some(left)) => drop(timeout(Duration::from_millis(left.unsigned_abs()), added).await),
            Ok(None) | Err(_) => added.await,
        }
    }
}

/// Tells the operator's notifier of a new approval.
pub(super) async fn announce(store: Store, id: String) {
    let Ok(Some(approval)) = store.read(move |tx| Ok(tx.approval(&id)?)).await else { return };
    match timeout(NOTIFIER_TIMEOUT, notify(&store.config().approval_notifier, &approval)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(%error, "the approval notifier failed"),
        Err(_) => tracing::warn!("the approval notifier took too long and was ended"),
    }
}

async fn notify(command: &[String], approval: &Approval) -> std::io::Result<()> {
    let Some((program, arguments)) = command.split_first() else { return Ok(()) };
    let mut child = tokio::process::Command::new(program)
        .args(arguments)
        .env("HOPGATE_APPROVAL", &approval.id)
        .env("HOPGATE_SUMMARY", text::line(&approval.summary, 1000))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A notifier that needs only the variables never reads this.
        let _ = input.write_all(format!("{}\n", json!(approval)).as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
}
