//! Push notifications: who is told what, and in which order. The wire format and the address rules are the door's.

use std::sync::Arc;

use hopgate_ledger::{Event, OutboxEntry, PushConfig, Task, Tx, Update};
use hopgate_tasks::{Change, Result, TaskObserver, rows::load_task};
use serde::{Deserialize, Serialize};

use crate::{snapshot::Snapshot, store::Store, undelivered::Undelivered};

pub(crate) const LANE: &str = "push:";
const MOST_ATTEMPTS: u32 = 8;
const LONGEST_CHUNK: usize = 256 << 10;

/// "Bring this receiver up to that event."
#[derive(Serialize, Deserialize)]
struct Due {
    task: String,
    config: String,
    through: u64,
}

/// Enqueues a notification for each change of state. The text and artifacts before it go out with it.
pub(crate) struct Observer;

impl TaskObserver for Observer {
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        let Change::State { seq: through } = change else { return Ok(()) };
        for config in tx.push_configs(&task.id)? {
            let lane = format!("{LANE}{}:{}", task.id, config.id);
            tx.enqueue(&lane, &Due { task: task.id.clone(), config: config.id, through })?;
        }
        Ok(())
    }
}

pub(crate) async fn deliver(store: &Store, entry: &OutboxEntry) -> Result<(), Undelivered> {
    let due: Due =
        serde_json::from_str(&entry.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let pusher = store
        .config()
        .pusher
        .clone()
        .ok_or_else(|| Undelivered::Never("push notifications are off".into()))?;
    let due = Arc::new(due);
    loop {
        let wanted = Arc::clone(&due);
        let Some((config, snapshot, update, first_text)) = store.read(move |tx| next(tx, &wanted)).await?
        else {
            return Ok(());
        };
        match pusher.push(&config, &snapshot, &update, first_text).await {
            Err(failure) if entry.attempts + 1 >= MOST_ATTEMPTS => {
                return Err(Undelivered::Never(failure.to_string()));
            }
            pushed => pushed?,
        }
        store.write(move |_, tx| Ok(tx.pushed(&snapshot.task.id, &config.id, update.seq)?)).await?;
    }
}

/// The next thing that a receiver has not been sent, with neighbouring text joined.
fn next(tx: &Tx, due: &Due) -> Result<Option<(PushConfig, Snapshot, Update, bool)>> {
    let Some(config) = tx.push_configs(&due.task)?.into_iter().find(|config| config.id == due.config) else {
        return Ok(None);
    };
    let (mut found, mut seen): (Option<Update>, _) = (None, config.sent);
    'events: while seen < due.through {
        let events = tx.events(&due.task, seen, 256)?;
        seen = events.last().map_or(due.through, |last| last.seq);
        for update in events.into_iter().take_while(|update| update.seq <= due.through) {
            match (&mut found, &update.event) {
                (_, Event::Asked(_) | Event::Tool(_) | Event::Note(_) | Event::Refused(_)) => {}
                (None, _) => found = Some(update),
                (Some(Update { seq, event: Event::Text(text), .. }), Event::Text(more))
                    if text.len() < LONGEST_CHUNK =>
                {
                    text.push_str(more);
                    *seq = update.seq;
                }
                _ => break 'events,
            }
        }
    }
    let Some(update) = found else { return Ok(None) };
    let first_text = tx.reply(&due.task, 0, config.sent)?.is_empty();
    Ok(Some((config, Snapshot::whole(tx, load_task(tx, &due.task)?)?, update, first_text)))
}
