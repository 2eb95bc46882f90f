//! Carries notices between nodes over `LISTEN` and `NOTIFY`. They name what changed, and the ledger has the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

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

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Audience<'a> {
    Channel(&'a str),
    /// The nodes that launch this agent.
    Agent(&'a str),
}

/// Any node may have a task in its queue or an approval to expire, so these few go to all.
const EVERYONE: Audience = Audience::Channel("hopgate");

/// Events are not among these: they go only to the nodes that follow their task.
fn address(notice: &Notice) -> Option<(Audience<'_>, NodeEvent)> {
    match notice {
        Notice::Queued(task) => Some((Audience::Agent(&task.worker), NodeEvent::Queued(task.id.clone()))),
        Notice::Cancel(task) => Some((EVERYONE, NodeEvent::Cancel(task.clone()))),
        Notice::Paused(paused) => Some((EVERYONE, NodeEvent::Paused(*paused))),
        Notice::Approval(_) => Some((EVERYONE, NodeEvent::Approval)),
        Notice::News(event) => Some((EVERYONE, event.clone())),
        Notice::Event(..) | Notice::Outbox(_) => None,
    }
}

pub(crate) fn concerns_others(notice: &Notice) -> bool {
    address(notice).is_some()
}

/// Tells each other node what it has a use for. `followed` has the channels that follow a task with new events.
pub(crate) fn send(
    tx: &mut Tx,
    sender: &str,
    notices: &[Notice],
    followed: &BTreeSet<(String, String)>,
    has_gap: bool,
) -> Result<()> {
    let events =
        followed.iter().map(|(channel, task)| (Audience::Channel(channel), NodeEvent::Events(task.clone())));
    let mut messages = BTreeMap::<_, Vec<_>>::new();
    for (audience, event) in
        events.chain(notices.iter().filter_map(address)).chain(has_gap.then_some((EVERYONE, NodeEvent::Gap)))
    {
        messages.entry(audience).or_default().push(event);
    }
    for (audience, events) in &messages {
        for events in events.chunks(MOST_PER_MESSAGE) {
            let message = serde_json::to_string(&(sender, events))?;
            match audience {
                Audience::Channel(channel) => {
                    tx.execute("SELECT pg_notify($1, $2)", params![channel, message])?
                }
                Audience::Agent(agent) => {
                    let sql = "SELECT pg_notify(channel, $1) FROM nodes WHERE channel <> $2 AND strpos(agents, $3) > 0";
                    tx.execute(sql, params![message, sender, serde_json::to_string(agent)?])?;
                }
            }
        }
    }
    Ok(())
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
        for channel in [&*own, "hopgate"] {
            timeout(time_limit, session.script(&format!("LISTEN {channel}"))).await.ok()?.ok()?;
        }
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
