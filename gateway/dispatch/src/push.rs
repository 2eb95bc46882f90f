//! Push notifications: who is told what, and in which order. The wire format and the address rules are the door's.

use std::sync::Arc;

use async_trait::async_trait;
use hopgate_ledger::Tx;
use serde::{Deserialize, Serialize};

use crate::{
    Caller, Dispatcher, Error, Event, OutboxEntry, PushConfig, Scope, Snapshot, Task, Undelivered, Update,
    core::{Core, load_task},
    error::Result,
    rights::{require, visible_task},
};

pub(crate) const LANE: &str = "push:";
const MOST_RECEIVERS: usize = 10;
const MOST_ATTEMPTS: u32 = 8;
const LONGEST_CHUNK: usize = 256 << 10;

/// Sends one notification.
#[async_trait]
pub trait Pusher: Send + Sync {
    /// `update` is a status, an artifact or a run of text; `first_text` says that no text came before it.
    /// `snapshot` is the task as it stands now, which may be later.
    async fn push(
        &self,
        config: &PushConfig,
        snapshot: &Snapshot,
        update: &Update,
        first_text: bool,
    ) -> Result<(), Undelivered>;
}

/// "Bring this receiver up to that event."
#[derive(Serialize, Deserialize)]
struct Due {
    task: String,
    config: String,
    through: u64,
}

impl Dispatcher {
    /// Adds a receiver of what happens to a task from now on, or replaces the one with its id.
    pub async fn set_push_config(&self, caller: &Caller, task: &str, config: PushConfig) -> Result<()> {
        self.change_push(caller, task, |tx, task| subscribe(tx, task, Some(config))).await
    }

    /// Removes a receiver, if it is there.
    pub async fn delete_push_config(&self, caller: &Caller, task: &str, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.change_push(caller, task, move |tx, task| Ok(tx.delete_push_config(&task.id, &id)?)).await
    }

    /// A task's receivers, with their credentials. Another member of the thread can read these too.
    pub async fn push_configs(&self, caller: &Caller, task: &str) -> Result<Vec<PushConfig>> {
        require(caller, Scope::Write)?;
        let (caller, task) = (caller.clone(), task.to_owned());
        self.core.read(move |tx| Ok(tx.push_configs(&visible_task(tx, &caller, &task)?.id)?)).await
    }

    async fn change_push(
        &self,
        caller: &Caller,
        task: &str,
        change: impl FnOnce(&mut Tx, &Task) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        require(caller, Scope::Write)?;
        let (caller, task) = (caller.clone(), task.to_owned());
        self.core.write(move |_, tx| change(tx, &visible_task(tx, &caller, &task)?)).await
    }
}

pub(crate) fn subscribe(tx: &mut Tx, task: &Task, config: Option<PushConfig>) -> Result<()> {
    let Some(mut config) = config else { return Ok(()) };
    if tx.push_configs(&task.id)?.iter().filter(|other| other.id != config.id).count() >= MOST_RECEIVERS {
        return Err(Error::Invalid(format!(
            "a task has at most {MOST_RECEIVERS} push configs; delete one first"
        )));
    }
    config.sent = tx.last_event(&task.id)?;
    Ok(tx.save_push_config(&task.id, &config)?)
}

/// Called with each change of state. The text and artifacts before it go out with it.
pub(crate) fn changed(tx: &mut Tx, task: &Task, through: u64) -> Result<()> {
    for config in tx.push_configs(&task.id)? {
        let lane = format!("{LANE}{}:{}", task.id, config.id);
        tx.enqueue(&lane, &Due { task: task.id.clone(), config: config.id, through })?;
    }
    Ok(())
}

pub(crate) async fn deliver(core: &Arc<Core>, letter: &OutboxEntry) -> Result<(), Undelivered> {
    let due: Due =
        serde_json::from_str(&letter.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let pusher =
        core.pusher.as_ref().ok_or_else(|| Undelivered::Never("push notifications are off".into()))?;
    let due = Arc::new(due);
    loop {
        let wanted = Arc::clone(&due);
        let Some((config, snapshot, update, first_text)) = core.read(move |tx| next(tx, &wanted)).await?
        else {
            return Ok(());
        };
        match pusher.push(&config, &snapshot, &update, first_text).await {
            Err(failure) if letter.attempts + 1 >= MOST_ATTEMPTS => {
                return Err(Undelivered::Never(failure.to_string()));
            }
            pushed => pushed?,
        }
        core.write(move |_, tx| Ok(tx.pushed(&snapshot.task.id, &config.id, update.seq)?)).await?;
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
