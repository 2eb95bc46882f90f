//! A thread's branch: checked out before a turn, then committed, pushed and perhaps merged after it.

mod author;
mod cancel;
mod commit;
mod deliver;
mod handover;
pub(crate) mod merge;
pub(crate) mod origin;
pub(crate) mod publish;
mod refresh;
pub(crate) mod remote;
mod revision;
mod share;
mod submodules;
pub(crate) mod update;

use std::path::Path;

use hopgate_forge_mirror::render::code;
use hopgate_launchers::{
    Sandbox,
    workspace::{Branch, Checkout, SigningKey},
};
use hopgate_ledger::{Stage, Tx};

pub(crate) use self::{
    author::author,
    cancel::canceled_note,
    handover::{Ready, prepare, prepare_check},
    refresh::{Follow, refresh},
    revision::Revision,
    share::with_branch,
};
use crate::{
    Agent, Event, Outcome, Task, Thread,
    approvals::{self, Gate},
    core::{Core, load_task, load_thread},
    error::Result,
    lifecycle,
    policy::Proposal,
    scheduler::Run,
};

/// What the work on all threads' branches shares.
pub(crate) struct Changes {
    taken: share::Taken,
    signer: Option<author::Signer>,
}

impl Changes {
    pub(crate) fn new(signing_key: Option<SigningKey>) -> Self {
        Self { taken: share::Taken::default(), signer: signing_key.map(author::Signer::new) }
    }
}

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
    let sandbox = if core.sandbox_off { Sandbox::Off } else { Sandbox::On };
    // An environment lists there what its set-up left in the workspace.
    Checkout::at(path, sandbox).excluding(path.with_file_name("view").join("exclude"))
}

/// Paths or names for a note, as code.
fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 20;
    let shown = Vec::from_iter(names.iter().take(MOST).map(|name| code(name.as_ref()))).join(", ");
    match names.len().saturating_sub(MOST) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Takes a task whose turn is done through its remaining stages. Each is safe to repeat after a crash.
pub(crate) async fn finish(run: &Run) -> Result<()> {
    let core = &run.core;
    loop {
        let id = run.task.clone();
        let loaded = core.read_retrying(move |tx| {
            load_task(tx, &id).and_then(|task| Ok((load_thread(tx, &task.thread)?, task)))
        });
        let (thread, task) = loaded.await?;
        match task.next.stage {
            _ if !task.live => return Ok(()),
            _ if task.canceling || core.stopping.is_cancelled() => {
                return advance(run, lifecycle::abandon).await;
            }
            Stage::Update => Box::pin(update::update(run, &task, &thread)).await?,
            Stage::Commit => Box::pin(commit::commit(run, &task, &thread)).await?,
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
    let stepped = run.core.write_retrying(move |core, tx| {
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
