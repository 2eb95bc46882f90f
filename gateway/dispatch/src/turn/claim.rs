//! Decides whether this node launches a queued task now, and records it if so.

use std::sync::Arc;

use hopgate_ledger::{AuditKind, Outcome, Spent, Stage, Taken, Task, Tx};
use hopgate_tasks::{
    MirrorMode, Result, Rules, budget,
    lifecycle::{self, GATEWAY},
    rows::{load_task, load_thread},
};
use serde_json::json;

use super::{launch::Launch, notes::announce, service::Turns};
use crate::runtime::{
    Run,
    placement::{self, Placement},
};

pub(super) enum Claim {
    Launched(Box<Launch>),
    /// It stays in this node's queue.
    NotYet,
    /// It leaves this node's queue.
    Gone,
}

/// On a shared ledger every node with room comes here for the same task, and only one goes on to claim it.
pub(super) async fn take(turns: &Arc<Turns>, run: &Run) -> Result<Claim> {
    if turns.node.is_shared() {
        let (own, id) = (Arc::clone(turns), run.task.clone());
        let look = move |tx: &Tx| obstacle(&own, tx, &load_task(tx, &id)?);
        match turns.store.ledger().take_queued(&run.task, look).await {
            Ok(Taken::ByAnother) => return Ok(Claim::Gone),
            Ok(Taken::No(obstacle)) => return Ok(obstacle),
            // The claim checks everything again, and waits for a database that is away.
            Ok(Taken::Yes) | Err(_) => {}
        }
    }
    let (own, id, granted) = (Arc::clone(turns), run.task.clone(), run.seat());
    let claimed = turns.store.write_retrying(move |rules, tx| {
        // It has been handed over since, and is queued for its new seat.
        if granted != Some(load_task(tx, &id)?.seat()) {
            tx.put_back(&id)?;
            return Ok(Claim::Gone);
        }
        claim(&own, rules, tx, &id)
    });
    claimed.await
}

/// Why this node may not launch a task now.
fn obstacle(turns: &Turns, tx: &Tx, task: &Task) -> Result<Option<Claim>> {
    let config = turns.store.config();
    if !lifecycle::is_queued(task)
        || turns.store.shutdown().stopping.is_cancelled()
        || turns.node.term().ended.is_cancelled()

// It is queued again when its issue exists.
|| (config.rules.mirror == MirrorMode::Required && config.rules.awaits_issue(&load_thread(tx, &task.thread)?))
    {
        return Ok(Some(Claim::Gone));
    }
    if tx.paused()? {
        return Ok(Some(Claim::NotYet));
    }
    Ok(match placement::place(&turns.node, config.node.lease, tx, task)? {
        Placement::Here => None,
        Placement::Elsewhere => Some(Claim::Gone),
        Placement::ClientBusy => Some(Claim::NotYet),
    })
}

/// Records the launch before anything runs, which is why no turn can run twice.
pub(super) fn claim(turns: &Turns, rules: &Rules, tx: &mut Tx, id: &str) -> Result<Claim> {
    let mut task = load_task(tx, id)?;
    if let Some(obstacle) = obstacle(turns, tx, &task)? {
        tx.put_back(id)?;
        return Ok(obstacle);
    }
    if task.next.stage == Stage::Turn {
        let refusal = match rules.agent(&task.worker) {
            Ok(_) => budget::exceeded(rules, tx, &task, budget::Check::BeforeTurn)?
                .map(|why| (Outcome::Budget, why)),
            Err(_) => Some((
                Outcome::Error,
                format!("The agent `{}` is no longer configured; ask another.", task.worker),
            )),
        };
        match refusal {
            Some((_, why)) if lifecycle::give_up_fix(&mut task, &why) => {}
            Some((outcome, why)) => {
                lifecycle::settle(rules, tx, &mut task, outcome, why)?;
                return Ok(Claim::Gone);
            }
            None => count_turn(rules, tx, &mut task)?,
        }
    }
    let resume_prompt = task.next.news.take();
    lifecycle::launch(rules, tx, &mut task)?;
    if task.next.stage == Stage::Turn
        && let Ok(agent) = turns.store.config().agent(&task.worker)
        && placement::take_seat(&turns.node, &agent, tx, &task)?
    {
        let note = "The agent's session and uncommitted files are on another node, so it starts cold from the thread.";
        announce(rules, tx, &mut task, note)?;
    }
    Ok(Claim::Launched(Box::new(Launch::load(tx, task, resume_prompt)?)))
}

pub(super) fn count_turn(rules: &Rules, tx: &mut Tx, task: &mut Task) -> Result<()> {
    if rules.is_workflow(&task.worker) {
        // Its steps are what costs, and they book their own.
        task.spent.turns = 1;
    } else {
        budget::book(rules, tx, task, &Spent::turn())?;
    }
    let asked = task.terms.model.as_ref().filter(|_| task.worker == task.agent);
    let model = asked.or_else(|| rules.agent(&task.worker).ok()?.model.as_ref());
    task.next.model = model.cloned();
    let detail = json!({ "agent": task.worker, "turn": task.spent.turns, "model": model });
    lifecycle::audit(tx, task, AuditKind::Launch, GATEWAY, &detail)
}
