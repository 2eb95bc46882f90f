//! Changes a task's course: a message for its agent, or another agent.

use hopgate_ledger::{Caller, Door, Scope};
use hopgate_tasks::{
    Request, Result,
    admission::Origin,
    handover, names,
    rights::require,
    rows::{load_task, load_thread},
};

use crate::{dispatcher::Dispatcher, snapshot::Snapshot};

impl Dispatcher {
    /// Stores a message for an open task's agent. If the task is past its turn, the message is a new task, which is
    /// returned in its place. With a `message_id`, a repeat does nothing.
    pub async fn steer(
        &self,
        caller: &Caller,
        id: &str,
        text: &str,
        message_id: Option<String>,
    ) -> Result<Snapshot> {
        require(caller, Scope::Execute)?;
        let (asker, id) = (caller.clone(), self.spell(id));
        let task = self.store.read(move |tx| names::task(tx, &asker, &id)).await?;
        let mut request = Request::new(task.agent, text);
        (request.task, request.steers, request.message_id) = (Some(task.id), true, message_id);
        // A client that is limited to skills has to name one.
        request.skill = task.terms.skill.filter(|_| caller.skills.is_some());
        self.submit(caller, request).await
    }

    /// Has `agent` go on with a task from its files, and returns when the agent before has stopped. A task that has
    /// failed or was canceled stays so, and the new task that resumes it is returned.
    pub async fn hand_over(&self, caller: &Caller, id: &str, agent: &str) -> Result<Snapshot> {
        require(caller, Scope::Execute)?;
        require(caller, Scope::Write)?;
        let (caller, id, agent) = (caller.clone(), self.spell(id), agent.to_owned());
        let asked = self.store.write(move |rules, tx| {
            let task = names::task(tx, &caller, &id)?;
            let origin = Origin::client(caller, load_thread(tx, &task.thread)?);
            let task = handover::request(rules, tx, &task.id, &agent, Door::A2a, origin)?;
            Ok((tx.last_event(&task.id)?, task))
        });
        let (mut seq, mut task) = asked.await?;
        while task.next.handoff.is_some()
            && !task.state.is_settled()
            && self.streams.until(&task.id, seq, |_| true).await
        {
            (seq, task) =
                self.store.read(move |tx| Ok((tx.last_event(&task.id)?, load_task(tx, &task.id)?))).await?;
        }
        let config = self.store.config();
        self.store
            .read(move |tx| Snapshot::whole(tx, load_task(tx, &task.id)?)?.with_wait(&config.rules, tx))
            .await
    }
}
