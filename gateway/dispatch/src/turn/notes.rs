//! Notes about a turn that the whole thread should see.

use hopgate_ledger::{Task, Topic, Tx};
use hopgate_tasks::{Result, Rules, notes};

/// Keeps a note on the task, and gives it a comment of its own in the thread.
pub(super) fn announce(rules: &Rules, tx: &mut Tx, task: &mut Task, note: &str) -> Result<()> {
    rules.notice(tx, task.shown_in(), &rules.masker.mask(note))?;
    notes::keep(rules, tx, task, Topic::Thread, note)
}
