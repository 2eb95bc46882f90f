//! Answers what a running turn asks of the gateway.

use std::{collections::HashMap, sync::Mutex};

use async_trait::async_trait;
use futures::StreamExt;
use hopgate_launchers::{Action, Host, Verdict};
use hopgate_ledger::Tx;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Event, Task,
    approvals::{self, Gate},
    core::{Core, load_task, lock},
    error::Result,
    policy::Proposal,
    scheduler::Run,
    streams, text,
};

pub(crate) struct TurnHost {
    pub(crate) run: Run,
    /// As it stood at the launch.
    pub(crate) task: Task,
    /// Set when the turn is over, after which nothing acts in its name.
    over: CancellationToken,
    /// A task waits for one answer at a time.
    asking: tokio::sync::Mutex<()>,
    /// A turn connects to the same few hosts again and again.
    hosts: Mutex<HashMap<String, Verdict>>,
}

impl TurnHost {
    pub(crate) fn new(run: &Run, task: &Task, over: CancellationToken) -> Self {
        Self {
            run: run.clone(),
            task: task.clone(),
            over,
            asking: Default::default(),
            hosts: Mutex::default(),
        }
    }

    /// One transaction in the turn's name, on its task as it stands.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Core, &mut Tx, &mut Task) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (id, over) = (self.task.id.clone(), self.over.clone());
        let written = self.run.core.write(move |core, tx| match load_task(tx, &id)? {
            mut task if task.live && !task.canceling && !over.is_cancelled() => work(core, tx, &mut task),
            _ => Err(turn_is_over()),
        });
        written.await
    }

    /// Asks the policy, and waits for a person where it says so.
    pub(crate) async fn permit(&self, proposal: Proposal) -> Verdict {
        let _asking = self.asking.lock().await;
        let decided = async {
            loop {
                let proposal = proposal.clone();
                let gate = self.write(move |core, tx, task| {
                    Ok((approvals::gate(core, tx, task, &proposal)?, tx.last_event(&task.id)?))
                });
                match gate.await? {
                    (Gate::Open, _) => return Ok(Verdict::Allow),
                    (Gate::Closed(reason), _) => return Ok(Verdict::Deny(reason)),
                    (Gate::Waiting, seq) => self.await_person(seq).await?,
                }
            }
        };
        decided.await.unwrap_or_else(|error: Error| Verdict::Deny(error.to_string()))
    }

    /// Waits until the task goes on after event `seq`, and marks the news as had.
    async fn await_person(&self, seq: u64) -> Result<()> {
        let updates = streams::follow(&self.run.core, &self.task.id, seq);
        let resumed = updates
            .any(async |update| matches!(&update.event, Event::Status(status) if !status.state.is_waiting()));
        self.run.aside(None, self.over.run_until_cancelled(resumed)).await;
        let taken = self.write(|_, tx, task| {
            task.next.news.take().ok_or_else(turn_is_over)?;
            Ok(tx.update_task(task)?)
        });
        taken.await
    }
}

fn turn_is_over() -> Error {
    Error::WrongState("the turn is over".into())
}

#[async_trait]
impl Host for TurnHost {
    async fn decide(&self, action: Action) -> Verdict {
        match action {
            Action::Egress { host, port } => {
                let target = format!("{host}:{port}");
                if let Some(known) = lock(&self.hosts).get(&target) {
                    return known.clone();
                }
                let summary = format!("Connect to {}", text::line(&target, 300));
                let verdict = self
                    .permit(Proposal::new("egress", json!({ "host": host, "port": port }), summary))
                    .await;
                lock(&self.hosts).insert(target, verdict.clone());
                verdict
            }
            Action::Command { command } => {
                let summary = format!("Run this command:\n{command}");
                self.permit(Proposal::new("command", json!({ "command": command }), summary)).await
            }
            _ => Verdict::Deny("The gateway does not know this kind of action.".into()),
        }
    }

    fn decides_commands(&self) -> bool {
        !self.run.core.policy.is_built_in
    }
}
