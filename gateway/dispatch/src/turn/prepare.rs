//! Puts a turn together from what its runner needs.

use hopgate_launchers::{Failure, FailureKind, Turn};
use hopgate_ledger::{CommitId, Topic};
use hopgate_tasks::{
    notes,
    rows::load_task,
    traces::{self, Attribute, Span},
};

use super::{
    briefing,
    folders::{self, Scratch},
    inputs,
    launch::Launch,
    service::Turns,
};
use crate::{
    changes,
    environment::{self, Entered, Source},
    runtime::Run,
    settings::Agent,
};

pub(super) struct Prepared {
    pub(super) turn: Turn,
    /// The last audit entry that the turn's session will know of.
    pub(super) seen: u64,
    pub(super) scratch: Option<Scratch>,
    /// The commit that is checked out, if that is the thread's branch as it was pushed.
    pub(super) pushed: Option<CommitId>,
}

impl Prepared {
    pub(super) async fn new(
        turns: &Turns,
        run: &Run,
        agent: &Agent,
        launch: &Launch,
        span: &Span,
    ) -> Result<Self, Failure> {
        let (task, needs) = (&launch.task, agent.runner.needs());
        let asked = launch.due().last();
        let mut turn = Turn::new(&task.id, launch.request(needs.briefing), run.cancel.child_token());
        turn.message_id = asked.and_then(|asked| asked.message_id.clone());
        (turn.traceparent, turn.tracestate) =
            (traces::traceparent(task).cloned(), task.terms.tracestate.clone());
        tracing::Span::current().record("traceparent", turn.traceparent.as_deref());
        turn.session = launch.session.as_ref().map(|(session, _)| session.clone());
        // An agent that has taken over has other models.
        if task.worker == task.agent {
            (turn.model, turn.effort) = (task.terms.model.clone(), task.terms.effort.clone());
        }
        turn.read_only = agent.read_only || task.terms.read_only;
        turn.hop = task.hop.max(launch.chain_hops);
        turn.registries = turns.store.config().registries(launch.thread.repository().as_ref());

        let (mut scratch, mut files) = (None, String::new());
        if needs.folders {
            let inputs = Box::pin(inputs::gather(&turns.store, run, agent, launch)).await;
            let inputs = inputs.map_err(|error| broken("The turn's files could not be gathered", &error))?;
            if agent.pictures {
                turn.pictures = inputs.unseen;
            }
            files = inputs.description;
            let made = folders::make(&turns.changes, launch, inputs.files, &mut turn).await;
            scratch = Some(made.map_err(|error| broken("The turn's folders could not be made", &error))?);
        }

        if let Some(predecessor) = &launch.predecessor
            && let Some(note) =
                Box::pin(predecessor.bring_files(&turns.changes, agent, task, &launch.thread)).await?
        {
            files = format!("{note}\n{files}");
        }
        let (mut entered, mut pushed) = (Entered::default(), None);
        if agent.has_checkout(&launch.thread) {
            let mut checkout = span.child("checkout");
            let repository = checkout.context().and_then(|_| launch.thread.repository());
            checkout.set_known(Attribute::Repository, repository.map(|it| it.to_string()).as_deref());
            let hidden = agent.runner.hidden();
            let ready = changes::prepare(&turns.changes, task, &launch.thread, &turn.workspace, hidden);
            let ready = changes::on_remote(run, &launch.thread, ready).await?;
            let published = Box::pin(changes::branch(&turns.changes, &task.thread).published()).await?;
            let is_pushed = changes::checkout(&turns.changes, &turn.workspace).commit()? == published;
            pushed = is_pushed.then(|| CommitId::stored(&published));
            drop(checkout);
            for note in ready.notes.clone() {
                let id = task.id.clone();
                let noted = turns.store.write_retrying(move |rules, tx| {
                    let mut task = load_task(tx, &id)?;
                    notes::keep(rules, tx, &mut task, Topic::Turn, &note)
                });
                noted.await.map_err(|error| broken("A note could not be stored", &error))?;
            }
            (turn.writable_git, turn.read_paths) = (!turn.read_only, ready.read_paths.clone());
            if let Some(sources) = Source::of(&ready, task) {
                let _span = span.child("environment");
                entered = Box::pin(environment::enter(
                    &turns.environments,
                    run,
                    sources,
                    needs.environment,
                    &mut turn,
                ))
                .await?;
            }
            entered.briefing = format!("{} {} {}", ready.standing, entered.briefing, ready.notes.join(" "));
            if entered.snapshot.is_some() {
                Box::pin(changes::checkout(&turns.changes, &turn.workspace).exclude()).await?;
            }
        }
        if let Some(scratch) = &mut scratch {
            scratch.snapshot = entered.snapshot;
        }
        let folders = format!("{}\n\n{files}", turns.store.mask(entered.briefing.trim()));
        let briefed = briefing::brief(turns, run, agent, launch, folders.trim(), &mut turn).await;
        briefed.map_err(|error| broken("The thread could not be read", &error))?;
        let seen = launch.session.as_ref().map_or(0, |(_, seen)| *seen).max(task.audit_seq);
        Ok(Self { turn, seen, scratch, pushed })
    }
}

fn broken(what: &str, error: &dyn std::error::Error) -> Failure {
    Failure::new(
        FailureKind::Error,
        format!("{what}: {error}."),
        "Check the disk and the permissions of the gateway's data folder.",
    )
}
