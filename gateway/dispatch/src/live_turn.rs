//! A turn while it runs: what its tools and its sandbox may do in its name.

use std::{collections::HashMap, sync::Mutex};

use async_trait::async_trait;
use hopgate_launchers::{Action, Host, Tool, ToolReply, Verdict};
use hopgate_ledger::{AuditKind, CommitId, Event, Outcome, Task, Topic, Tx};
use hopgate_tasks::{
    Error, Result, Rules,
    approvals::{self, Gate},
    lifecycle, notes,
    policy::Proposal,
    rows::load_task,
    text,
};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::{runtime::Run, store::Store, streams::Streams, sync::lock};

/// Starts the words in which a connection is proposed and audited. `HOST:PORT` follows.
pub(crate) const CONNECT_TO: &str = "Connect to ";

pub(crate) struct LiveTurn {
    pub(crate) store: Store,
    pub(crate) streams: Streams,
    pub(crate) run: Run,
    /// As it stood at the launch.
    pub(crate) task: Task,
    /// Set when the turn is over, after which nothing acts in its name.
    pub(crate) over: CancellationToken,
    /// The pushed commit that its agent was last shown, whose lines a review means.
    pub(crate) shown_commit: Mutex<Option<CommitId>>,
    /// A task waits for one answer at a time.
    asking: tokio::sync::Mutex<()>,
    /// A turn connects to the same few hosts again and again.
    hosts: Mutex<HashMap<String, Verdict>>,
}

impl LiveTurn {
    pub(crate) fn new(
        store: Store,
        streams: Streams,
        run: &Run,
        task: &Task,
        over: CancellationToken,
    ) -> Self {
        Self {
            store,
            streams,
            run: run.clone(),
            task: task.clone(),
            over,
            shown_commit: Mutex::default(),
            asking: Default::default(),
            hosts: Mutex::default(),
        }
    }

    /// One transaction in the turn's name, on its task as it stands.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Rules, &mut Tx, &mut Task) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let (id, over) = (self.task.id.clone(), self.over.clone());
        let written = self.store.write(move |rules, tx| match load_task(tx, &id)? {
            mut task if task.live && !task.canceling && !over.is_cancelled() => work(rules, tx, &mut task),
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
                let gate = self.write(move |rules, tx, task| {
                    Ok((approvals::gate(rules, tx, task, &proposal)?, tx.last_event(&task.id)?))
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
        let asked = self.write(move |rules, tx, task| {
            if task.state.is_waiting() {
                return Err(Error::WrongState("the task waits for a person already; end your turn".into()));
            }
            lifecycle::wait(rules, tx, task, Outcome::Question, &question)?;
            Ok(tx.last_event(&task.id)?)
        });
        self.await_person(asked.await?).await?;
        let id = self.task.id.clone();
        self.store
            .read_retrying(move |tx| {
                Ok(tx.requests(&id)?.into_iter().rfind(|it| !it.steers).unwrap_or_default().text)
            })
            .await
    }

    /// Tells the task's readers something. A turn that is over has nobody left to tell.
    pub(crate) async fn note(&self, note: String) {
        let _ = self.write(move |rules, tx, task| notes::keep(rules, tx, task, Topic::Turn, &note)).await;
    }

    /// Like [`LiveTurn::note`], for something that the turn was refused.
    pub(crate) async fn refused(&self, what: String) {
        let noted = self.write(move |rules, tx, task| {
            let what = rules.masker.mask(&what);
            lifecycle::audit(tx, task, AuditKind::Refusal, &task.worker, &json!({ "reason": what }))?;
            Ok(tx.append(&task.id, Event::Refused(what))?)
        });
        let _ = noted.await;
    }

    /// Waits until the task goes on after event `seq`, and takes the resume prompt, which this turn does not need.
    async fn await_person(&self, seq: u64) -> Result<()> {
        let resumed = self.streams.until(&self.task.id, seq, |status| !status.state.is_waiting());
        self.run.without_slot(None, self.over.run_until_cancelled(resumed)).await;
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

/// A host with no tools, as a check has.
#[async_trait]
impl Host for LiveTurn {
    async fn decide(&self, action: Action) -> Verdict {
        match action {
            Action::Egress { host, port } => {
                let target = format!("{host}:{port}");
                if let Some(known) = lock(&self.hosts).get(&target) {
                    return known.clone();
                }
                let summary = format!("{CONNECT_TO}{}", text::line(&target, 300));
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
        !self.store.config().rules.policy.is_built_in()
    }

    async fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    async fn call_tool(&self, _: &str, _: Map<String, Value>) -> ToolReply {
        Err("This turn has no tools.".into())
    }
}
