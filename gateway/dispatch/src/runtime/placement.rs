//! Which node launches a task. Each node's queue proposes, and these rules, run in the claim's transaction, decide.

use std::time::Duration;

use hopgate_ledger::{Door, NodeEvent, Notice, Outcome, Stage, Task, Tx};
use hopgate_tasks::{Change, Result, TaskObserver, rows::millis};

use crate::{node::Node, settings::Agent};

pub(crate) enum Placement {
    Here,
    /// Not now. The task comes up again when its lane is free, or with the next renewal.
    Elsewhere,
    /// Its client has all the tasks running that it may.
    ClientBusy,
}

pub(crate) fn place(node: &Node, lease: Duration, tx: &Tx, task: &Task) -> Result<Placement> {
    if !node.is_shared() {
        return Ok(Placement::Here);
    }
    let seat = task.seat();
    if !node.launches(&task.worker)
        || tx.is_seat_taken(task)?
        || tx.next_in_seat(task)?.is_some_and(|next| next.id < task.id)
    {
        return Ok(Placement::Elsewhere);
    }
    // The node with the seat's folders gets a lease's length to find room for it.
    let before = task.next.earlier.iter().rfind(|stint| stint.spent.turns > 0);
    let files = before.filter(|_| task.spent_by_worker().turns == 0).map_or(&seat, |stint| &stint.seat);
    let home = tx.seat_node(&task.thread, files)?;
    if task.next.stage == Stage::Turn
        && let Some(home) = home.filter(|home| Some(home) != node.name.as_ref())
        && tx.now() < task.updated_at.saturating_add(millis(lease))
        && tx.nodes()?.iter().any(|other| other.name == home && other.agents.contains(&task.worker))
    {
        return Ok(Placement::Elsewhere);
    }
    let caller = &task.terms.caller;
    if caller.max_concurrent > 0 {
        let live = tx.live_tasks(&caller.client)?;
        let mut running = live.len();
        for other in &live {
            if running >= caller.max_concurrent as usize && is_waiting(tx, other)? {
                running -= 1;
            }
        }
        if running >= caller.max_concurrent as usize {
            return Ok(Placement::ClientBusy);
        }
    }
    Ok(Placement::Here)
}

/// Whether a launched task waits for a person or for another task.
fn is_waiting(tx: &Tx, task: &Task) -> Result<bool> {
    Ok(task.state.is_waiting() || tx.open_children(&task.id)?.iter().any(|child| is_awaited_by(child, task)))
}

/// Makes this node the home of a task's seat. Returns whether it was another's, whose session is of no use here.
pub(crate) fn take_seat(node: &Node, agent: &Agent, tx: &mut Tx, task: &Task) -> Result<bool> {
    let needs = agent.runner.needs();
    if !needs.folders || needs.remote {
        return Ok(false);
    }
    let (seat, here) = (task.seat(), node.name.as_deref());
    let moved = here.is_some() && tx.seat_node(&task.thread, &seat)?.is_some_and(|home| Some(&*home) != here);
    if moved {
        tx.forget_session(&task.thread, &seat)?;
    }
    tx.set_seat_node(&task.thread, &seat, here)?;
    Ok(moved)
}

/// On a shared ledger, tells the other nodes what a task's end has made room for.
pub(crate) struct Observer;

impl TaskObserver for Observer {
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        if change != Change::Settled {
            return Ok(());
        }
        if let Some(next) = tx.next_in_seat(task)? {
            tx.notify(Notice::Queued(Box::new(next)));
        }
        if task.terms.caller.max_concurrent > 0 {
            tx.notify(Notice::News(NodeEvent::Freed));
        }
        Ok(())
    }
}

/// Whether `agent` waits in this thread, through any number of others and on any node, for the task that would ask it.
pub(crate) fn waits_for(tx: &Tx, agent: &str, asker: &Task) -> Result<bool> {
    let open = tx.open_thread_tasks(&asker.thread)?;
    let mut seats = vec![agent.to_owned()];
    let mut next = 0;
    while let Some(seat) = seats.get(next).cloned() {
        next += 1;
        for running in open.iter().filter(|task| task.live && task.seat() == seat) {
            let awaited = open.iter().filter(|child| is_awaited_by(child, running)).map(Task::seat);
            seats.extend(awaited.filter(|seat| !seats.contains(seat)).collect::<Vec<_>>());
        }
    }
    Ok(seats.contains(&asker.seat()))
}

fn is_awaited_by(child: &Task, parent: &Task) -> bool {
    let returned =
        matches!(child.outcome, Some(Outcome::HopCap | Outcome::Question)) && child.door == Door::Tool;
    let is_asked = child.parent.as_ref() == Some(&parent.id) && child.door != Door::Trigger;
    is_asked && child.thread == parent.thread && !returned
}
