//! A task as it stood when it was launched, with all that its turn starts from.

use hopgate_launchers::Session;
use hopgate_ledger::{Asked, Task, Thread, Tx};
use hopgate_tasks::{Result, rows::load_thread};

pub(super) struct Launch {
    pub(super) task: Task,
    pub(super) thread: Thread,
    /// The request, then each answer. The turn is given the last.
    pub(super) requests: Vec<Asked>,
    /// Why the task goes on, such as an answer or an approval.
    pub(super) resume_prompt: Option<String>,
    /// With the last audit entry that it knows of.
    pub(super) session: Option<(Session, u64)>,
    pub(super) chain_hops: u32,
}

impl Launch {
    pub(super) fn load(tx: &Tx, task: Task, resume_prompt: Option<String>) -> Result<Self> {
        let thread = load_thread(tx, &task.thread)?;
        Ok(Self {
            requests: tx.requests(&task.id)?,
            session: tx.session(&task.thread, &task.seat())?.filter(|(_, seen)| *seen >= thread.restarted),
            thread,
            chain_hops: tx.chain_hops(&task.chain)?,
            task,
            resume_prompt,
        })
    }
}
