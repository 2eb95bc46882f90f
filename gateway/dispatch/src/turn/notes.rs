//! Notes about a turn that outlast its status.

use hopgate_ledger::{Event, Task, Tx};
use hopgate_tasks::{Result, Rules};

/// A note that the thread keeps. A status comment shows only the latest note, and only until the task ends.
pub(super) fn announce(rules: &Rules, tx: &mut Tx, task: &Task, note: &str) -> Result<()> {
    let note = rules.masker.mask(note);
    rules.notice(tx, &task.thread, &note)?;
    tx.append(&task.id, Event::Note(note))?;
    Ok(())
}
