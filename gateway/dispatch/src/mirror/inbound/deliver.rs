//! Handles one inbound outbox entry, and decides whether a failed one is tried again.

use hopgate_forge_mirror::{ForgeError, model::ForgeEvent};
use hopgate_ledger::OutboxEntry;

use super::{catch_up::catch_up, entry::Incoming, old_entries, pull_status, webhook::handle_webhook};
use crate::{forge::Fault, mirror::service::Mirror, undelivered::Undelivered};

pub(crate) async fn deliver(mirror: &Mirror, entry: &OutboxEntry) -> Result<(), Undelivered> {
    let incoming = old_entries::read(&entry.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let (place, done) = match incoming {
        Incoming::Event(ForgeEvent::Item(event)) => {
            (event.issue.reference(), handle_webhook(mirror, *event, entry.at).await)
        }
        // A push is acted on when it arrives, and never stored.
        Incoming::Event(ForgeEvent::DefaultBranchPushed(_) | _) => return Ok(()),
        Incoming::CatchUp { item, since } => {
            (mirror.forge.reference(&item), catch_up(mirror, &item, since).await)
        }
        Incoming::PullStatus { pull, thread } => {
            (mirror.forge.reference(&pull), pull_status::update(mirror, &thread).await)
        }
    };
    match done {
        Err(Fault::Forge(ForgeError::NotFound)) => {
            tracing::warn!(
                place,
                "an event was skipped, as its issue is deleted or hidden from the system account"
            );
            Ok(())
        }
        done => done.map_err(|fault| fault.undelivered(mirror.forge.settings(), &place, entry)),
    }
}
