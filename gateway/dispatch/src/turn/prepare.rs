//! Puts a turn together from what its runner needs.

use hopgate_launchers::{Failure, FailureKind, Session, Turn};
use hopgate_ledger::Tx;

use super::{
    briefing,
    folders::{self, Scratch},
    inputs,
};
use crate::{
    Agent, Asked, Event, Task, Thread, changes,
    core::load_thread,
    environment::{self, Entered, Source},
    error::Result,
    scheduler::Run,
};

/// A task as it stood when it was launched.
pub(crate) struct Launch {
    pub(super) task: Task,
    pub(super) thread: Thread,
    /// The request, then each answer. The turn is given the last.
    pub(super) requests: Vec<Asked>,
    pub(super) news: Option<String>,
    /// With the last audit entry that it knows of.
    pub(super) session: Option<(Session, u64)>,
    pub(super) chain_hops: u32,
}

impl Launch {
    pub(super) fn load(tx: &Tx, task: Task, news: Option<String>) -> Result<Self> {
        Ok(Self {
            thread: load_thread(tx, &task.thread)?,
            requests: tx.requests(&task.id)?,
            session: tx.session(&task.thread, &task.seat())?,
            chain_hops: tx.chain_hops(&task.chain)?,
            task,
            news,
        })
    }
}

pub(super) struct Prepared {
    pub(super) turn: Turn,
    /// The last audit entry that the turn's session will know of.
    pub(super) seen: u64,
    pub(super) scratch: Option<Scratch>,
}

impl Prepared {
    pub(super) async fn new(run: &Run, agent: &Agent, launch: &Launch) -> Result<Self, Failure> {
        let (task, needs) = (&launch.task, agent.runner.needs());
        let mut turn = Turn::default();
        turn.task.clone_from(&task.id);
        turn.traceparent.clone_from(&task.terms.traceparent);
        tracing::Span::current().record("traceparent", turn.traceparent.as_deref());
        if let Some(asked) = launch.requests.last() {
            (turn.request, turn.message_id) = (asked.text.clone(), asked.message_id.clone());
        }
        turn.session = launch.session.as_ref().map(|(session, _)| session.clone());
        // A fallback agent has other models.
        if task.worker == task.agent {
            (turn.model, turn.effort) = (task.terms.model.clone(), task.terms.effort.clone());
        }
        turn.read_only = agent.read_only || task.terms.read_only;
        turn.hop = task.hop.max(launch.chain_hops);
        turn.registries = run.core.registries(launch.thread.repo.as_deref());
        turn.cancel = run.cancel.child_token();

        let (mut scratch, mut files) = (None, String::new());
        if needs.folders {
            let inputs = inputs::gather(&run.core, agent, launch).await;
            let inputs = inputs.map_err(|error| broken("The turn's files could not be gathered", &error))?;
            if agent.pictures {
                turn.pictures = inputs.unseen;
            }
            files = inputs.description;
            let made = folders::make(&run.core, launch, inputs.files, &mut turn).await;
            scratch = Some(made.map_err(|error| broken("The turn's folders could not be made", &error))?);
        }
        let mut entered = Entered::default();
        if changes::has_checkout(agent, &launch.thread) {
            let (core, hidden) = (&run.core, agent.runner.hidden());
            let ready = changes::prepare(core, task, &launch.thread, &turn.workspace, hidden).await?;
            for note in ready.notes.clone() {
                let id = task.id.clone();
                let noted =
                    core.write_retrying(move |core, tx| Ok(tx.append(&id, Event::Note(core.masker.mask(&note)))?));
                noted.await.map_err(|error| broken("A note could not be stored", &error))?;
            }
            (turn.writable_git, turn.read_paths) = (!turn.read_only, ready.read_paths.clone());
            if let Some(sources) = Source::of(&ready, task) {
                entered = environment::enter(run, sources, needs.environment, &mut turn).await?;
            }
            entered.briefing += &format!(" {}", ready.notes.join(" "));
            if entered.snapshot.is_some() {
                changes::checkout(core, &turn.workspace).exclude().await?;
            }
        }
        if let Some(scratch) = &mut scratch {
            scratch.snapshot = entered.snapshot;
        }
        let folders = format!("{}\n\n{files}", run.core.masker.mask(entered.briefing.trim()));
        let briefed = briefing::brief(&run.core, agent, launch, folders.trim(), &mut turn).await;
        briefed.map_err(|error| broken("The thread could not be read", &error))?;
        let seen = launch.session.as_ref().map_or(0, |(_, seen)| *seen).max(task.audit_seq);
        Ok(Self { turn, seen, scratch })
    }
}

fn broken(what: &str, error: &dyn std::error::Error) -> Failure {
    Failure::new(
        FailureKind::Error,
        format!("{what}: {error}."),
        "Check the disk and the permissions of the gateway's data folder.",
    )
}
