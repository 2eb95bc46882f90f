//! Answers what a running turn asks of the gateway.

use std::{collections::HashMap, sync::Mutex};

use async_trait::async_trait;
use hopgate_launchers::{Action, Host, Tool, ToolReply, Verdict};
use hopgate_ledger::{AuditKind, Tx};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Event, Outcome, Task,
    approvals::{self, Gate},
    core::{Core, load_task, lock},
    error::Result,
    lifecycle,
    policy::Proposal,
    scheduler::Run,
    streams, text, tools,
};

pub(crate) struct TurnHost {
    pub(crate) run: Run,
    /// As it stood at the launch.
    pub(crate) task: Task,
    /// Set when the turn is over, after which nothing acts in its name.
    pub(crate) over: CancellationToken,
    pub(crate) servers: tools::Servers,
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
            servers: Default::default(),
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

    /// Puts a question to the task's caller and returns the answer.
    pub(crate) async fn ask_caller(&self, question: String) -> Result<String> {
        let _asking = self.asking.lock().await;
        let asked = self.write(move |core, tx, task| {
            if task.state.is_waiting() {
                return Err(Error::WrongState("the task waits for a person already; end your turn".into()));
            }
            lifecycle::wait(core, tx, task, Outcome::Question, &question)?;
            Ok(tx.last_event(&task.id)?)
        });
        self.await_person(asked.await?).await?;
        let id = self.task.id.clone();
        self.run.core.read_retrying(move |tx| Ok(tx.requests(&id)?.pop().unwrap_or_default().text)).await
    }

    /// Tells the task's readers something. A turn that is over has nobody left to tell.
    pub(crate) async fn note(&self, note: String) {
        let _ = self
            .write(move |core, tx, task| Ok(tx.append(&task.id, Event::Note(core.masker.mask(&note)))?))
            .await;
    }

    /// Like [`TurnHost::note`], for something that the turn was refused.
    pub(crate) async fn refused(&self, what: String) {
        let noted = self.write(move |core, tx, task| {
            let what = core.masker.mask(&what);
            lifecycle::audit(tx, task, AuditKind::Refusal, &task.worker, &json!({ "reason": what }))?;
            Ok(tx.append(&task.id, Event::Refused(what))?)
        });
        let _ = noted.await;
    }

    /// Waits until the task goes on after event `seq`, and marks the news as had.
    async fn await_person(&self, seq: u64) -> Result<()> {
        let resumed = streams::until(&self.run.core, &self.task.id, seq, |status| !status.state.is_waiting());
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
        !self.run.core.policy.is_built_in()
    }

    async fn tools(&self) -> Vec<Tool> {
        tools::list(self).await
    }

    async fn call_tool(&self, name: &str, arguments: Map<String, Value>) -> ToolReply {
        tools::call(self, name, arguments).await
    }
}
