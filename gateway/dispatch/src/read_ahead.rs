//! Names the reads that every task is about to make, so that PostgreSQL answers them in one round trip.
//!
//! These are only hints. One that is missing costs a round trip, and one too many a query.

use std::sync::Arc;

use hopgate_ledger::{Task, Tx};
use hopgate_tasks::{Change, Result, TaskObserver};

use crate::{endings::Endings, snapshot::Snapshot};

/// A longer log is not read ahead, as all that is stays in memory until the commit.
const MOST_EVENTS: u64 = 8;

/// For a task that has just been admitted, and may be launched in the same write.
pub(crate) fn for_launch(tx: &Tx, task: &Task) {
    tx.read_ahead(|tx| -> Result<_> {
        if tx.last_event(&task.id)? > MOST_EVENTS {
            return Ok(());
        }
        Snapshot::whole(tx, task.clone())?;
        tx.is_seat_taken(task)?;
        tx.next_in_seat(task)?;
        tx.seat_node(&task.thread, &task.seat())?;
        tx.session::<()>(&task.thread, &task.seat())?;
        tx.push_configs(&task.id)?;
        Ok(())
    });
}

/// For the write that follows a turn.
pub(crate) fn for_conclusion(tx: &Tx, task: &str, thread: &str) {
    tx.read_ahead(|tx| {
        tx.thread(thread)?;
        tx.task(task)?;
        tx.members(thread)?;
        tx.prepare_to_append(task);
        tx.push_configs(task)
    });
}

/// Reads ahead what follows a task's last status.
pub(crate) struct Observer(pub(crate) Arc<Endings>);

impl TaskObserver for Observer {
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        if let Change::State { seq } = change
            && task.state.is_settled()
            && seq <= MOST_EVENTS
        {
            // A snapshot needs the row itself.
            tx.thread(&task.thread)?;
            tx.read_ahead(|tx| -> Result<_> {
                tx.reply(&task.id, task.next.replied, seq)?;
                tx.next_in_seat(task)?;
                self.0.is_awaited(&task.id).then(|| Snapshot::whole(tx, task.clone())).transpose()
            });
        }
        Ok(())
    }
}
