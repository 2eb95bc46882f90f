//! Stores the receivers of a task's push notifications. An observer sends them.

use hopgate_ledger::{PushConfig, Task, Tx};

use crate::error::{Error, Result};

const MOST_RECEIVERS: usize = 10;

/// Adds a receiver of what happens to a task from now on, or replaces the one with its id.
pub fn subscribe(tx: &mut Tx, task: &Task, config: Option<PushConfig>) -> Result<()> {
    let Some(mut config) = config else { return Ok(()) };
    if tx.push_configs(&task.id)?.iter().filter(|other| other.id != config.id).count() >= MOST_RECEIVERS {
        return Err(Error::Invalid(format!(
            "a task has at most {MOST_RECEIVERS} push configs; delete one first"
        )));
    }
    config.sent = tx.last_event(&task.id)?;
    Ok(tx.save_push_config(&task.id, &config)?)
}
