//! Push notifications: who is told what, and in which order. The wire format and the address rules are the door's.

use std::sync::Arc;

use hopgate_ledger::{Event, OutboxEntry, PushConfig, Task, Tx, Update};
use hopgate_tasks::{Change, Result, TaskObserver, rows::load_task};
use serde::{Deserialize, Serialize};

use crate::{settings::Pusher, snapshot::Snapshot, store::Store, undelivered::Undelivered};

pub(crate) const LANE: &str = "push:";
const MOST_ATTEMPTS: u32 = 8;
const LONGEST_CHUNK: usize = 256 << 10;
const EVENTS_PER_READ: u32 = 64;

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
    let (due, mut has_replied) = (Arc::new(due), None);
    loop {
        let (wanted, reader) = (Arc::clone(&due), Arc::clone(&pusher));
        let read = store.read(move |tx| next(tx, &wanted, &*reader, has_replied));
        let Some(Piece { config, snapshot, update, first_text }) = read.await? else { return Ok(()) };
        match pusher.push(&config, &snapshot, &update, first_text).await {
            Err(failure) if entry.attempts + 1 >= MOST_ATTEMPTS => {
                return Err(Undelivered::Never(failure.to_string()));
            }
            pushed => pushed?,
        }
        has_replied = Some(!first_text || matches!(&update.event, Event::Text(text) if !text.is_empty()));
        store.write(move |_, tx| Ok(tx.pushed(&snapshot.task.id, &config.id, update.seq)?)).await?;
    }
}

/// The arguments of one [`Pusher::push`].
struct Piece {
    config: PushConfig,
    snapshot: Snapshot,
    update: Update,
    first_text: bool,
}

/// The next thing that a receiver has not been sent, with neighbouring text joined. It reads little besides that.
fn next(tx: &Tx, due: &Due, pusher: &dyn Pusher, has_replied: Option<bool>) -> Result<Option<Piece>> {
    let Some(config) = tx.push_configs(&due.task)?.into_iter().find(|config| config.id == due.config) else {
        return Ok(None);
    };
    let (mut found, mut seen): (Option<Update>, _) = (None, config.sent);
    let may_grow = |update: &Update| matches!(&update.event, Event::Text(text) if text.len() < LONGEST_CHUNK);
    'events: while seen < due.through && found.as_ref().is_none_or(may_grow) {
        let (events, _) = tx.events_within(&due.task, seen, EVENTS_PER_READ, LONGEST_CHUNK as u64)?;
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
    let first_text = !has_replied.map_or_else(|| tx.has_replied(&due.task, config.sent), Ok)?;
    let load = if pusher.needs_whole_task(&config, &update) { Snapshot::whole } else { Snapshot::bare };
    Ok(Some(Piece { snapshot: load(tx, load_task(tx, &due.task)?)?, config, update, first_text }))
}

#[cfg(test)]
mod tests {
    use hopgate_ledger::{InMemory, Place, Thread};

    use super::*;

    struct NeedsNothing;

    #[async_trait::async_trait]
    impl Pusher for NeedsNothing {
        async fn push(&self, _: &PushConfig, _: &Snapshot, _: &Update, _: bool) -> Result<(), Undelivered> {
            Ok(())
        }

        fn needs_whole_task(&self, _: &PushConfig, _: &Update) -> bool {
            false
        }
    }

    #[test]
    fn a_long_reply_goes_out_whole_and_no_piece_loads_the_others() -> Result<()> {
        InMemory::new()?.write(|tx| {
            let mut task = Task::default();
            task.id = "t".into();
            tx.save_thread(&Thread::new(task.thread.clone(), "context".into(), Place::default()))?;
            tx.insert_task(&task)?;
            tx.save_push_config("t", &PushConfig::new("hook".into(), ().into()))?;
            for number in 0..100 {
                tx.append("t", Event::Note("between".into()))?;
                tx.append("t", Event::Text(format!("{number:8000}")))?;
            }
            let (due, mut sent) = (Due { task: "t".into(), config: "hook".into(), through: 200 }, Vec::new());
            while let Some(Piece { snapshot, update, first_text, .. }) = next(tx, &due, &NeedsNothing, None)?
            {
                assert_eq!((snapshot.reply.len(), first_text), (0, sent.is_empty()));
                let Event::Text(text) = update.event else { panic!("{update:?}") };
                sent.push(text);
                tx.pushed("t", "hook", update.seq)?;
            }
            assert!(sent.len() == 4 && sent.concat() == tx.reply("t", 0, 200)?);
            Ok(())
        })
    }
}
