//! Tests that a repository's webhook really arrives.
//!
//! A forge's own test delivery may send nothing to a hook like ours. So each repository gets one closed issue,
//! and the check edits it, which notifies nobody. Whoever receives that webhook edits it back: the running
//! gateway, or else a listener that the check starts in its place.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use hopgate_forge_mirror::{
    Forge, ForgeError, Marker, WebhookError,
    model::{ForgeEvent, Issue},
};
use hopgate_ledger::RepoRef;
use hopgate_tasks::rows::new_id;
use secrecy::ExposeSecret;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;

const PROBE: &str = "probe";
const ANSWERED: &str = "probed";
const TITLE: &str = "hopgate doctor: webhook check";
const TEXT: &str =
    "`hopgate doctor` edits this issue to see that a webhook arrives. It needs nothing from you.";
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

/// Edits the repository's probe issue, and says whether that was answered in time.
pub(super) async fn probe(
    client: &dyn Forge,
    system: &str,
    repo: &RepoRef,
    badly_signed: &AtomicBool,
) -> Result<bool, ForgeError> {
    let closed = client.admin().closed_issues_by(repo, system).await?;
    let issue = match closed.into_iter().find(|issue| issue.title == TITLE) {
        Some(issue) => issue,
        None => client.open_issue(repo, TITLE, &Marker::new(ANSWERED, "").stamp(TEXT)).await?,
    };
    let nonce = new_id();
    client.close_issue(&issue.item, &Marker::new(PROBE, &nonce).stamp(TEXT)).await?;
    let deadline = Instant::now() + DELIVERY_TIMEOUT;
    while Instant::now() < deadline && !badly_signed.load(Ordering::Relaxed) {
        tokio::time::sleep(Duration::from_millis(250)).await;
        if Marker::of(&client.issue(&issue.item).await?.body) == Some(Marker::new(ANSWERED, &nonce)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether an issue is a probe that waits for its answer.
pub(crate) fn is_probe(issue: &Issue) -> bool {
    nonce_of(issue).is_some()
}

/// Shows the check that its webhook has arrived. Does nothing for any other issue.
pub(crate) async fn answer_probe(client: &dyn Forge, issue: &Issue) -> Result<(), ForgeError> {
    let Some(nonce) = nonce_of(issue) else { return Ok(()) };
    client.close_issue(&issue.item, &Marker::new(ANSWERED, &nonce).stamp(TEXT)).await
}

fn nonce_of(issue: &Issue) -> Option<String> {
    Marker::of(&issue.body)?.id_of(PROBE).map(str::to_owned)
}

/// Answers probes where the gateway would listen. `None` if the address is taken, as by the gateway itself.
///
/// Other deliveries are dropped, as they would be with nobody listening. The poller finds them.
pub(super) async fn listen_for_probes(
    forge: &Connection,
    listen: SocketAddr,
    badly_signed: &Arc<AtomicBool>,
) -> Option<AbortOnDropHandle<()>> {
    let listener = tokio::net::TcpListener::bind(listen).await.ok()?;
    let (client, secret, badly_signed) =
        (forge.system_account(), forge.settings().webhook_secret.clone()?, Arc::clone(badly_signed));
    let receive = move |headers: HeaderMap, body: Bytes| async move {
        let secret = secret.expose_secret().as_bytes();
        let events = client.read_webhook(secret, &headers, &body);
        if matches!(events, Err(WebhookError::Signature)) {
            badly_signed.store(true, Ordering::Relaxed);
        }
        for event in events.unwrap_or_default() {
            if let ForgeEvent::Item(event) = event
                && event.sender == event.issue.user
                && client.whoami().await.is_ok_and(|system| system == event.issue.user)
            {
                // The probe that waits for this reports it if it fails.
                let _ = answer_probe(&*client, &event.issue).await;
            }
        }
    };
    let serving = axum::serve(listener, Router::new().route(&forge.settings().webhook_path(), post(receive)));
    Some(AbortOnDropHandle::new(tokio::spawn(async { drop(serving.await) })))
}
