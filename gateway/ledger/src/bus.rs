//! Carries notices between nodes over `LISTEN` and `NOTIFY`. They name what changed, and the ledger has the rest.

use std::{collections::BTreeSet, time::Duration};

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::timeout,
};

use crate::{
    Notice, Tx,
    error::Result,
    sql::{Server, params},
};

/// Keeps a message under PostgreSQL's 8,000 bytes.
const MOST_PER_MESSAGE: usize = 100;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// What another node's commit changed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum News {
    /// This task has new events.
    Events(String),
    /// This task waits to be launched.
    Queued(String),
    /// This task's turn is to be ended.
    Cancel(String),
    /// The kill switch was set.
    Paused(bool),
    /// An approval waits.
    Approval,
    /// A client with a limit of its own has a task fewer running.
    Freed,
    /// News may have been missed, so anything may have changed.
    Gap,
}

/// Sends a commit's notices with it.
pub(crate) fn send(tx: &mut Tx, sender: &str, notices: &[Notice]) -> Result<()> {
    let mut seen = BTreeSet::new();
    let news = notices.iter().filter_map(|notice| match notice {
        Notice::Event(task, _) => seen.insert(task).then(|| News::Events(task.clone())),
        Notice::Queued(task) => Some(News::Queued(task.id.clone())),
        Notice::Cancel(task) => Some(News::Cancel(task.clone())),
        Notice::Paused(paused) => Some(News::Paused(*paused)),
        Notice::Approval(_) => Some(News::Approval),
        Notice::News(news) => Some(news.clone()),
        Notice::Outbox(_) => None,
    });
    news.collect::<Vec<_>>().chunks(MOST_PER_MESSAGE).try_for_each(|news| {
        let message = serde_json::to_string(&(sender, news))?;
        tx.execute("SELECT pg_notify('hopgate', $1)", params![message])
    })
}

/// Passes on what other nodes send, for as long as anyone takes notices.
pub(crate) async fn listen(
    server: Server,
    own: String,
    patience: Duration,
    notices: UnboundedSender<Vec<Notice>>,
) {
    let relay = async || {
        let (heard, mut messages) = unbounded_channel();
        let mut session = timeout(patience, server.session(Some(heard))).await.ok()?.ok()?;
        timeout(patience, session.script("LISTEN hopgate")).await.ok()?.ok()?;
        notices.send(vec![Notice::News(News::Gap)]).ok()?;
        while !notices.is_closed() {
            let Ok(message) = timeout(patience, session.attend(messages.recv().map(Ok))).await else {
                // Silence may be a cut line.
                timeout(patience, session.script("SELECT 1")).await.ok()?.ok()?;
                continue;
            };
            match serde_json::from_str::<(String, Vec<News>)>(&message.ok()??) {
                Ok((sender, _)) if sender == own => {}
                Ok((_, news)) => notices.send(news.into_iter().map(Notice::News).collect()).ok()?,
                // A later version may send news that this one does not know.
                Err(_) => notices.send(vec![Notice::News(News::Gap)]).ok()?,
            }
        }
        Some(())
    };
    while !notices.is_closed() {
        relay().await;
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
