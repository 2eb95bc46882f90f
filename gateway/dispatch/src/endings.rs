//! Hands a task's last snapshot to the caller that waits for it, which saves that caller a read.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use hopgate_ledger::{Event, Ledger, State, Status, Task, Tx};
use hopgate_tasks::{Change, Result, TaskObserver, rows::load_task};

use crate::{snapshot::Snapshot, streams::Streams, sync::lock};

type Slot = Arc<Mutex<Option<Snapshot>>>;

/// A slot for each task that a caller waits for. The latest caller has it.
#[derive(Default)]
pub(crate) struct Endings(Mutex<HashMap<String, Slot>>);

impl TaskObserver for Endings {
    /// The transaction may yet fail, so [`Endings::snapshot_at`] takes the snapshot only with the committed event.
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        let wanted = (change == Change::Settled).then(|| lock(&self.0).get(&task.id).cloned());
        if let Some(slot) = wanted.flatten() {
            *lock(&slot) = Some(Snapshot::whole(tx, task.clone())?);
        }
        Ok(())
    }
}

impl Endings {
    pub(crate) fn is_awaited(&self, task: &str) -> bool {
        lock(&self.0).contains_key(task)
    }

    /// The task once its state is one that `wanted` accepts. `None` if the gateway stops first.
    pub(crate) async fn snapshot_at(
        &self,
        ledger: &Ledger,
        streams: &Streams,
        snapshot: Snapshot,
        wanted: fn(State) -> bool,
    ) -> Result<Option<Snapshot>> {
        let mut updates = snapshot.follow(streams);
        let waiting = Waiting { endings: self, task: snapshot.task.id, slot: Slot::default() };
        lock(&self.0).insert(waiting.task.clone(), Arc::clone(&waiting.slot));
        while let Some(update) = updates.next().await {
            if let Event::Status(status) = &update.event
                && wanted(status.state)
            {
                let offered = lock(&waiting.slot).take().filter(|last| {
                    (last.seq, last.task.updated_at) == (update.seq, update.at)
                        && Status::from(&last.task) == *status
                });
                let id = waiting.task.clone();
                return match offered {
                    None => ledger.read(move |tx| Snapshot::whole(tx, load_task(tx, &id)?)).await.map(Some),
                    offered => Ok(offered),
                };
            }
        }
        Ok(None)
    }
}

/// Removes a caller's slot, also when the caller goes away.
struct Waiting<'a> {
    endings: &'a Endings,
    task: String,
    slot: Slot,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut slots = lock(&self.endings.0);
        if slots.get(&self.task).is_some_and(|slot| Arc::ptr_eq(slot, &self.slot)) {
            slots.remove(&self.task);
        }
    }
}
