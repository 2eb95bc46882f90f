//! A thread's branch: checked out before a turn, then committed, pushed and perhaps merged after it.

mod commit;
pub(crate) mod merge;
pub(crate) mod origin;
pub(crate) mod publish;
pub(crate) mod remote;
mod share;

use std::{path::Path, sync::Arc};

use hopgate_launchers::{
    Failure, Sandbox,
    workspace::{Branch, Checkout, Followed, GitError},
};
use hopgate_ledger::{Stage, Tx};

pub(crate) use share::{Taken, with_branch};

use self::remote::Source;
use crate::{
    Agent, Event, Outcome, Task, Thread,
    approvals::{self, Gate},
    core::{Core, load_task, load_thread},
    error::Result,
    lifecycle,
    policy::Proposal,
    scheduler::Run,
};

/// Whether an agent's turns in a thread work on a checkout.
pub(crate) fn has_checkout(agent: &Agent, thread: &Thread) -> bool {
    let needs = agent.runner.needs();
    thread.repo.is_some() && needs.folders && !needs.remote
}

pub(crate) fn branch(core: &Core, thread: &str) -> Branch {
    // No seat has this name, as an agent's starts with a letter or digit.
    Branch::at(core.data_dir.join("threads").join(thread).join("_branch.git"))
}

pub(crate) fn checkout(core: &Core, path: &Path) -> Checkout {
    Checkout::at(path, if core.sandbox_off { Sandbox::Off } else { Sandbox::On })
}

/// Starts the thread's branch if it is new, and takes up what others have pushed to it.
/// Also returns what the thread should be told. An unreachable remote stops only a new branch.
pub(crate) async fn refresh(core: &Arc<Core>, thread: &Thread) -> Result<(Branch, Option<String>), Failure> {
    let branch = branch(core, &thread.id);
    let refreshed = async {
        let source = Source::of(core, thread).await?;
        source.fetch().await?;
        if !branch.exists().await? {
            let (commit, base) = source.start(thread).await?;
            branch.start(&source.mirror, &commit, &base).await?;
        }
        branch
            .follow(
                &source.mirror,
                source.tracked().as_deref(),
                &remote::author(core, thread, lifecycle::GATEWAY),
            )
            .await
    };
    let note = match with_branch(core, thread, refreshed).await {
        Ok(Followed::Yes) => None,
        Ok(_) => Some(
            "What was pushed to the branch meanwhile conflicts with this thread's unpushed commits.".into(),
        ),
        Err(error @ GitError::Unreachable(_)) if branch.exists().await? => {
            Some(format!("The branch may be out of date, as {error}"))
        }
        Err(error) => return Err(error.into()),
    };
    Ok((branch, note))
}

/// Brings a seat's checkout to the branch's tip, and returns notes for the task.
pub(crate) async fn prepare(
    core: &Arc<Core>,
    thread: &Thread,
    workspace: &Path,
) -> Result<Vec<String>, Failure> {
    let (branch, note) = refresh(core, thread).await?;
    let behind = (!checkout(core, workspace).update(&branch).await?).then(|| {
        "The checkout keeps an unfinished turn's changes, and so is behind the thread's branch.".to_owned()
    });
    Ok(note.into_iter().chain(behind).collect())
}

/// Takes a task whose turn is done through its remaining stages. Each is safe to repeat after a crash.
pub(crate) async fn finish(run: &Run) -> Result<()> {
    let core = &run.core;
    loop {
        let id = run.task.clone();
        let loaded = core.consult(move |tx| {
            load_task(tx, &id).and_then(|task| Ok((load_thread(tx, &task.thread)?, task)))
        });
        let (thread, task) = loaded.await?;
        match task.next.stage {
            _ if !task.live => return Ok(()),
            _ if task.canceling || core.stopping.is_cancelled() => {
                return advance(run, lifecycle::abandon).await;
            }
            Stage::Commit => commit::commit(run, &task, &thread).await?,
            Stage::Push => publish::push(run, &task).await?,
            Stage::Merge | Stage::Merging => merge::merge(run, &task, &thread).await?,
            _ => return complete(run).await,
        }
    }
}

/// One step's transaction. A cancel that came meanwhile wins over it.
async fn advance(
    run: &Run,
    step: impl Fn(&Core, &mut Tx, &mut Task) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let id = run.task.clone();
    let stepped = run.core.persist(move |core, tx| {
        let mut task = load_task(tx, &id)?;
        if task.canceling {
            return lifecycle::abandon(core, tx, &mut task);
        }
        step(core, tx, &mut task)?;
        Ok(tx.update_task(&task)?)
    });
    stepped.await
}

/// Whether the task may act now. If not, it has been rejected, or left to wait for a person.
fn permitted(core: &Core, tx: &mut Tx, task: &mut Task, proposal: &Proposal) -> Result<bool> {
    match approvals::gate(core, tx, task, proposal)? {
        Gate::Open => return Ok(true),
        Gate::Waiting => task.live = false,
        Gate::Closed(reason) => lifecycle::settle(core, tx, task, Outcome::Denied, reason)?,
    }
    Ok(false)
}

/// Tells the task's readers something now, and again in its last status.
fn report(core: &Core, tx: &mut Tx, task: &mut Task, news: &str) -> Result<()> {
    let news = core.masker.mask(news);
    task.next.report = format!("{} {news}", task.next.report).trim().to_owned();
    Ok(tx.append(&task.id, Event::Note(news)).map(drop)?)
}

async fn complete(run: &Run) -> Result<()> {
    advance(run, |core, tx, task| lifecycle::settle(core, tx, task, Outcome::Ok, task.next.report.clone()))
        .await
}
