//! A client's receivers of push notifications.

use hopgate_ledger::{Caller, PushConfig, Scope, Task, Tx};
use hopgate_tasks::{
    Result,
    push::subscribe,
    rights::{require, visible_task},
};

use crate::dispatcher::Dispatcher;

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
        self.store.read(move |tx| Ok(tx.push_configs(&visible_task(tx, &caller, &task)?.id)?)).await
    }

    async fn change_push(
        &self,
        caller: &Caller,
        task: &str,
        change: impl FnOnce(&mut Tx, &Task) -> Result<()> + Clone + Send + 'static,
    ) -> Result<()> {
        require(caller, Scope::Write)?;
        let (caller, task) = (caller.clone(), task.to_owned());
        self.store.write(move |_, tx| change(tx, &visible_task(tx, &caller, &task)?)).await
    }
}
