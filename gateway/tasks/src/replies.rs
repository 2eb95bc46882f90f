//! What ending a task needs to know of its reply.
//!
//! Reading a long reply in a write would hold up others, and on SQLite every other. So a turn that
//! has said much reads it ahead, and leaves a [`Summary`] on its task.

use hopgate_ledger::{Task, Tx};
use serde::{Deserialize, Serialize};

use crate::{audit::LONGEST_SAID, error::Result, rules::Rules, text};

/// A task's reply in the events after `after`, up to and with `through`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    after: u64,
    through: u64,
    pub(crate) start: String,
    pub(crate) digest: String,
    /// Whether the task's whole reply is known to hold no summons.
    summons_nobody: bool,
}

impl Summary {
    /// Of all that the thread has not been told yet. Call it in a read.
    pub fn read_ahead(rules: &Rules, tx: &Tx, task: &Task) -> Result<Self> {
        let (after, through) = (task.next.replied, tx.last_event(&task.id)?);
        let reply = tx.reply(&task.id, after, through)?;
        let summons_nobody = after == 0 && rules.summons.summonses(&reply, &task.worker).is_empty();
        Ok(Self { summons_nobody, ..Self::of(&reply, after, through) })
    }

    /// Leaves it on the task.
    pub fn store(&self, tx: &mut Tx, task: &mut Task) -> Result<()> {
        task.next.reply_summary = serde_json::to_value(self).ok();
        Ok(tx.update_task(task)?)
    }

    /// Of all that the thread has not been told yet. One that was read ahead is used up.
    pub(crate) fn take(tx: &mut Tx, task: &mut Task, through: u64) -> Result<Self> {
        let (stored, after) = (Self::stored(tx, task)?, task.next.replied);
        if task.next.reply_summary.take().is_some() {
            tx.update_task(task)?;
        }
        stored.map_or_else(|| Ok(Self::of(&tx.reply(&task.id, after, through)?, after, through)), Ok)
    }

    /// `false` also where that is not known without reading the reply.
    pub(crate) fn summons_nobody(tx: &Tx, task: &Task) -> Result<bool> {
        Ok(Self::stored(tx, task)?.is_some_and(|stored| stored.summons_nobody))
    }

    /// The one on the task, unless a later turn has said more.
    fn stored(tx: &Tx, task: &Task) -> Result<Option<Self>> {
        let stored = task.next.reply_summary.as_ref().and_then(|stored| Self::deserialize(stored).ok());
        let Some(stored) = stored.filter(|stored| stored.after == task.next.replied) else { return Ok(None) };
        Ok(tx.reply(&task.id, stored.through, u64::MAX)?.is_empty().then_some(stored))
    }

    fn of(reply: &str, after: u64, through: u64) -> Self {
        let (start, digest) = (text::cut(reply, LONGEST_SAID), text::digest([reply]));
        Self { after, through, start, digest, summons_nobody: false }
    }
}
