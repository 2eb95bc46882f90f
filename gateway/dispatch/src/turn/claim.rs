//! Decides whether this node launches a queued task now, and records it if so.

use std::sync::Arc;

use hopgate_ledger::{AuditKind, Stage, Taken, Tx};
use serde_json::json;

use super::prepare::Launch;
use crate::{
    Outcome, Spent, Task, budget,
    core::{Core, load_task},
    error::Result,
    lifecycle::{self, GATEWAY},
    node::placement::{self, Placement},
    scheduler::Run,
};

pub(crate) enum Claim {
    Launched(Box<Launch>),
    /// It stays in this node's queue.
    NotYet,
    /// It leaves this node's queue.
    Gone,
}

/// On a shared ledger every node with room comes here for the same task, and only one goes on to claim it.
pub(super) async fn take(run: &Run) -> Result<Claim> {
    if run.core.node.is_shared() {
        let (core, id) = (Arc::clone(&run.core), run.task.clone());
        let look = move |tx: &Tx| obstacle(&core, tx, &load_task(tx, &id)?);
        match run.core.ledger.take_queued(&run.task, look).await {
            Ok(Taken::ByAnother) => return Ok(Claim::Gone),
            Ok(Taken::No(obstacle)) => return Ok(obstacle),
            // The claim checks everything again, and outwaits a database that is away.
            Ok(Taken::Yes) | Err(_) => {}
        }
    }
    let id = run.task.clone();
    run.core.write_retrying(move |core, tx| claim(core, tx, &id)).await
}

/// Why this node may not launch a task now.
fn obstacle(core: &Core, tx: &Tx, task: &Task) -> Result<Option<Claim>> {
    if !lifecycle::is_queued(task)
        || core.stopping.is_cancelled()
        || core.node.term().ended.is_cancelled()
        || !crate::forge::may_launch(core, tx, task)?
    {
        return Ok(Some(Claim::Gone));
    }
    if tx.paused()? {
        return Ok(Some(Claim::NotYet));
    }
    Ok(match placement::place(core, tx, task)? {
        Placement::Here => None,
        Placement::Elsewhere => Some(Claim::Gone),
        Placement::ClientBusy => Some(Claim::NotYet),
    })
}

/// Records the launch before anything runs, which is why no turn can run twice.
pub(crate) fn claim(core: &Core, tx: &mut Tx, id: &str) -> Result<Claim> {
    let mut task = load_task(tx, id)?;
    if let Some(obstacle) = obstacle(core, tx, &task)? {
        tx.put_back(id)?;
        return Ok(obstacle);
    }
    if task.next.stage == Stage::Turn {
        let refusal = match core.agent(&task.worker) {
            Ok(_) => budget::exceeded(core, tx, &task, budget::Check::BeforeTurn)?
                .map(|why| (Outcome::Budget, why)),
            Err(_) => Some((
                Outcome::Error,
                format!("The agent `{}` is no longer configured; ask another.", task.worker),
            )),
        };
        if let Some((outcome, why)) = refusal {
            lifecycle::settle(core, tx, &mut task, outcome, why)?;
            return Ok(Claim::Gone);
        }
        count_turn(core, tx, &mut task)?;
    }
    let news = task.next.news.take();
    lifecycle::launch(core, tx, &mut task)?;
    if task.next.stage == Stage::Turn && placement::take_seat(core, tx, &task)? {
        let note = "The agent's session and uncommitted files are on another node, so it starts cold from the thread.";
        super::announce(core, tx, &task, note)?;
    }
    Ok(Claim::Launched(Box::new(Launch::load(tx, task, news)?)))
}

pub(super) fn count_turn(core: &Core, tx: &mut Tx, task: &mut Task) -> Result<()> {
    let mut turn = Spent::default();
    turn.turns = 1;
    if core.agent(&task.worker).is_ok_and(|agent| agent.is_workflow) {
        // Its steps are what costs, and they book their own.
        task.spent.turns = 1;
    } else {
        budget::book(core, tx, task, &turn)?;
    }
    lifecycle::audit(
        tx,
        task,
        AuditKind::Launch,
        GATEWAY,
        &json!({ "agent": task.worker, "turn": task.spent.turns }),
    )
}
