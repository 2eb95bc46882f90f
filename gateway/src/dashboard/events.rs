//! A task's whole log as server-sent events.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Path, Query, State},
    response::{Response, sse},
};
use futures::{StreamExt, stream};
use serde::Deserialize;

use super::log::Log;
use crate::{auth::Identity, error::ApiError, sse::server_sent, state::Gateway};

/// How many events are taken together when they have piled up.
const LARGEST_BATCH: usize = 32;
/// The page then connects again, and so proves that its session still stands.
const LONGEST_STREAM: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
pub(super) struct Position {
    /// The `after` of the last entry that the page has.
    #[serde(default)]
    after: u64,
}

pub(super) async fn stream(
    State(gateway): State<Arc<Gateway>>,
    who: Identity,
    Path(id): Path<String>,
    Query(Position { after }): Query<Position>,
) -> Result<Response, ApiError> {
    let slot = who.open_stream()?;
    let updates =
        gateway.dispatcher.replay(&who.caller, &id, after).await.map_err(|error| gateway.refusal(error))?;
    let ended = who.ended();
    let over = async move {
        let _ = tokio::time::timeout(LONGEST_STREAM, gateway.closing.run_until_cancelled(ended)).await;
        drop(slot);
    };
    let start = (updates.ready_chunks(LARGEST_BATCH), Log::default());
    let entries = stream::unfold(start, async |(mut batches, mut log)| {
        let batch = batches.next().await?;
        // A large patch takes a while to read.
        let (entries, log) = tokio::task::spawn_blocking(move || (log.entries(&batch), log)).await.ok()?;
        Some((stream::iter(entries), (batches, log)))
    });
    let events = entries.flatten().map(|entry| sse::Event::default().data(entry.to_string()));
    Ok(server_sent(events.take_until(over)))
}
