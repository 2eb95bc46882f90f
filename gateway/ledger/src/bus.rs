//! Carries notices between nodes over `LISTEN` and `NOTIFY`. They name what changed, and the ledger has the rest.

use std::{collections::BTreeSet, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::timeout,
};

use crate::{
    error::Result,
    notice::{NodeEvent, Notice},
    sql::{Server, params},
    tx::Tx,
};

/// Keeps a message under PostgreSQL's 8,000 bytes.
const MOST_PER_MESSAGE: usize = 100;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Sends a commit's notices with it.
pub(crate) fn send(tx: &mut Tx, sender: &str, notices: &[Notice]) -> Result<()> {
    let mut seen = BTreeSet::new();
    let events = notices.iter().filter_map(|notice| match notice {
        Notice::Event(task, _) => seen.insert(task).then(|| NodeEvent::Events(task.clone())),
        Notice::Queued(task) => Some(NodeEvent::Queued(task.id.clone())),
        Notice::Cancel(task) => Some(NodeEvent::Cancel(task.clone())),
        Notice::Paused(paused) => Some(NodeEvent::Paused(*paused)),
        Notice::Approval(_) => Some(NodeEvent::Approval),
        Notice::News(event) => Some(event.clone()),
        Notice::Outbox(_) => None,
    });
    events.collect::<Vec<_>>().chunks(MOST_PER_MESSAGE).try_for_each(|events| {
        let message = serde_json::to_string(&(sender, events))?;
        tx.execute("SELECT pg_notify('hopgate', $1)", params![message])
    })
}

/// Passes on what other nodes send, for as long as anyone takes notices.
pub(crate) async fn listen(
    server: Server,
    own: String,
    time_limit: Duration,
    notices: UnboundedSender<Vec<Notice>>,
) {
    let relay = async || {
        let (listener, mut messages) = unbounded_channel();
        let mut session = timeout(time_limit, server.session(Some(listener))).await.ok()?.ok()?;
        timeout(time_limit, session.script("LISTEN hopgate")).await.ok()?.ok()?;
        notices.send(vec![Notice::News(NodeEvent::Gap)]).ok()?;
        while !notices.is_closed() {
            let Ok(message) = timeout(time_limit, session.drive(messages.recv().map(Ok))).await else {
                // Ping: the connection may be dead.
                timeout(time_limit, session.script("SELECT 1")).await.ok()?.ok()?;
                continue;
            };
            match serde_json::from_str::<(String, Vec<NodeEvent>)>(&message.ok()??) {
                Ok((sender, _)) if sender == own => {}
                Ok((_, events)) => notices.send(events.into_iter().map(Notice::News).collect()).ok()?,
                // A later version may send events that this one does not know.
                Err(_) => notices.send(vec![Notice::News(NodeEvent::Gap)]).ok()?,
            }
        }
        Some(())
    };
    while !notices.is_closed() {
        tokio::select! {
            _ = relay() => {}
            () = server.failover() => {}
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
