//! `/hopgate update`: a task that merges the base into its thread's branch. Its agent gets a turn only on a conflict.

use std::sync::Arc;

use hopgate_forge_mirror::render::{self, code};
use hopgate_launchers::{Failure, FailureKind, workspace::Merged};
use hopgate_ledger::{Stage, Tx};

use super::{
    Follow, advance, author,
    commit::{self, Committed},
    has_checkout, listed, refresh, with_branch,
};
use crate::{
    Agent, Caller, Door, Error, Request, Task, Thread,
    core::Core,
    error::Result,
    lifecycle::{self, GATEWAY},
    rights,
    scheduler::Run,
};

const REQUEST: &str = "Merge the base into this thread's branch, and resolve any conflicts.";

/// The request for an update, to the agent that last worked on the branch. `words` are the person's own.
pub(crate) fn request(
    core: &Core,
    tx: &Tx,
    thread: &Thread,
    caller: &Caller,
    words: &str,
) -> Result<Request> {
    let Some(repo) = &thread.repo else {
        return Err(Error::WrongState("this thread has no repository, and so no branch to update".into()));
    };
    let opened_by =
        thread.issue.filter(|_| thread.is_pull).map(|pull| tx.thread_by_pull(repo, pull)).transpose()?;
    let mut tasks =
        opened_by.flatten().map(|origin| tx.thread_tasks(&origin.id)).transpose()?.unwrap_or_default();
    tasks.extend(tx.thread_tasks(&thread.id)?);
    // Whoever has pushed comes before whoever has only reviewed or answered.
    tasks.sort_by_key(|task| task.next.report.contains(super::deliver::PUSHED));
    let workers = tasks.iter().rev().filter_map(|task| core.agent(&task.worker).ok());
    let mut agents = Vec::from_iter(workers.chain(core.agents().iter().cloned()));
    agents.retain(|agent| agent.listed && !agent.is_workflow && rights::may_use_agent(caller, &agent.name));
    let agent = agents.iter().find(|agent| can_resolve(agent, thread)).or(agents.first());
    let agent =
        agent.ok_or_else(|| Error::Forbidden("there is no agent that may be asked for an update".into()))?;
    let mut request = Request::new(&agent.name, format!("{REQUEST}\n\n{words}").trim());
    request.door = Door::Forge;
    Ok(request)
}

fn can_resolve(agent: &Agent, thread: &Thread) -> bool {
    has_checkout(agent, thread) && !agent.read_only
}

pub(super) fn subject(base: &str) -> String {
    render::title(&format!("Merge branch '{base}'"))
}

enum Updated {
    Done(Committed),
    /// The base and the paths.
    Conflict(String, Vec<String>),
}

/// The first stage of such a task.
pub(super) async fn update(run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let (base, paths) = match run.cancel.run_until_cancelled(Box::pin(merge(&run.core, task, thread))).await {
        Some(Ok(Updated::Conflict(base, paths))) => (base, listed(&paths)),
        Some(Ok(Updated::Done(done))) => return commit::conclude(run, Some(Ok(done))).await,
        Some(Err(failure)) => return commit::conclude(run, Some(Err(failure))).await,
        None => return commit::conclude(run, None).await,
    };
    let conflict = format!("{} conflicts with the branch in {paths}.", code(&base));
    if task.terms.read_only || !run.core.agent(&task.worker).is_ok_and(|agent| can_resolve(&agent, thread)) {
        let remedy = "No agent here can edit files, so merge it by hand.";
        return commit::conclude(run, Some(Err(Failure::new(FailureKind::Error, conflict, remedy)))).await;
    }
    advance(run, move |core, tx, task| {
        task.next.stage = Stage::Turn;
        task.next.news = Some(format!(
            "{conflict} The merge of `origin/{base}` is under way in your working folder: see `git status`. Resolve \
             each conflict so that both sides' intent is kept, and leave no conflict marker. You need not commit."
        ));
        lifecycle::requeue(core, tx, task, &conflict)
    })
    .await
}

async fn merge(core: &Arc<Core>, task: &Task, thread: &Thread) -> Result<Updated, Failure> {
    let refreshed = refresh(core, thread, Follow::of(task)).await?;
    if let Some(problem) = refreshed.problem {
        return Err(Failure::new(
            FailureKind::Error,
            problem,
            "Nothing was merged; ask again when that is mended.",
        ));
    }
    let (branch, mut done) = (refreshed.branch, Committed::default());
    done.notes = refreshed.notes;
    let (base, author) = (branch.base().await?, author(core, thread, GATEWAY).await);
    let merged = async {
        match branch.landed(&task.id).await? {
            Some(before_a_crash) => Ok(Merged::Clean(before_a_crash)),
            None => branch.merge_base(&task.id, &author, &commit::message(&subject(&base), task)).await,
        }
    };
    match with_branch(core, thread, merged).await? {
        Merged::Conflict(paths) => return Ok(Updated::Conflict(base, paths)),
        Merged::Clean(landed) => {
            done.notes.push(format!("{} merges with no conflict.", code(&base)));
            done.announce(core, task, thread, &landed).await?;
        }
        _ => done.notes.push(format!("The branch is up to date with {}.", code(&base))),
    }
    Ok(Updated::Done(done))
}
