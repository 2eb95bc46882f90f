//! A task's whole log as server-sent events, cut down to what a page can show.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Path, Query, State},
    response::{Response, sse},
};
use futures::StreamExt;
use hopgate_dispatch::{Event, Update};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{auth::Identity, error::ApiError, sse::server_sent, state::Gateway};

/// How many bytes of a request or a patch are sent along. The whole patch is a download.
const LONGEST_SHOWN: usize = 256 << 10;
/// The page then connects again, and so proves that its session still stands.
const LONGEST_STREAM: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
pub(super) struct Position {
    /// The last event that the page has.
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
    let lifetime = who.time_left().map_or(LONGEST_STREAM, |left| left.min(LONGEST_STREAM));
    let over = async move {
        let _ = tokio::time::timeout(lifetime, gateway.closing.cancelled()).await;
        drop(slot);
    };
    let events = updates.map(|update| sse::Event::default().data(shown(&update).to_string()));
    Ok(server_sent(events.take_until(over)))
}

fn shown(Update { seq, at, event, .. }: &Update) -> Value {
    let start =
        |bytes: &[u8]| String::from_utf8_lossy(bytes.get(..LONGEST_SHOWN).unwrap_or(bytes)).into_owned();
    let body = match event {
        Event::Asked(asked) => json!({ "asked": {
            "author": asked.author, "text": start(asked.text.as_bytes()), "cut": asked.text.len() > LONGEST_SHOWN,
            "files": Value::from_iter(asked.files.iter().map(|file| file.name.as_str())),
        } }),
        Event::Artifact(file) => json!({ "artifact": {
            "name": file.name, "size": file.content.len(), "cut": file.content.len() > LONGEST_SHOWN,
            "diff": (file.name == "patch").then(|| start(&file.content)),
        } }),
        Event::Status(_) | Event::Text(_) | Event::Tool(_) | Event::Note(_) | Event::Refused(_) | _ => {
            json!(event)
        }
    };
    json!({ "seq": seq, "at": at, "event": body })
}
