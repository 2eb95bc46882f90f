//! What an operator can do: the kill switch, hop counts and the outbox.

use hopgate_ledger::{Caller, CallerKind, OutboxEntry, Outcome, Scope, Task, Thread, Tx};
use hopgate_tasks::{
    Error, Result, control, names,
    rights::require,
    rows::{load_thread, not_found},
};

use crate::dispatcher::Dispatcher;

/// Where a thread stands against the hop cap.
#[derive(Debug)]
#[non_exhaustive]
pub struct Hops {
    /// The thread, with its count.
    pub thread: Thread,
    /// The cap.
    pub cap: u32,
    /// The tasks that are held, or after a reset those that it released.
    pub tasks: Vec<Task>,
}

impl Dispatcher {
    /// Launches nothing more until [`Dispatcher::resume`]. `cancel_running` cancels each task whose turn has
    /// begun, also one that waits in it for an answer. Returns how many those were.
    pub async fn pause(&self, caller: &Caller, cancel_running: bool) -> Result<usize> {
        require(caller, Scope::Admin)?;
        let by = caller.actor();
        tracing::warn!(by, cancel_running, "paused");
        let pausing = self.store.write(move |rules, tx| {
            tx.set_paused(true)?;
            let mut running = if cancel_running { tx.open_tasks()? } else { Vec::new() };
            running.retain(|task| task.live);
            running.iter().map(|task| control::cancel(rules, tx, &task.id, &by)).collect::<Result<Vec<_>>>()
        });
        let canceled = pausing.await?;
        for task in &canceled {
            self.streams.settled(&task.id).await;
        }
        Ok(canceled.len())
    }

    /// Launches what has queued, and goes on as before.
    pub async fn resume(&self, caller: &Caller) -> Result<()> {
        require_operator(caller)?;
        tracing::warn!(by = caller.actor(), "resumed");
        self.store.write(|_, tx| Ok(tx.set_paused(false)?)).await
    }

    /// Whether the kill switch is on.
    pub fn is_paused(&self) -> bool {
        self.scheduler.is_paused()
    }

    /// The hop count of a thread, named as `OWNER/REPO#N`, or by its context id or a unique prefix of that.
    pub async fn hops(&self, caller: &Caller, thread: &str) -> Result<Hops> {
        require(caller, Scope::Admin)?;
        let (name, cap) = (self.spell(thread), self.store.config().rules.limits.hop_cap);
        let caller = caller.clone();
        let show = move |tx: &Tx| {
            // A pull request is shown as itself, with the count of the thread that works on it.
            let working = find(tx, &caller, &name)?;
            let mut tasks = tx.open_thread_tasks(&working.id)?;
            let mut thread = names::thread(tx, &caller, &name)?.unwrap_or_else(|| working.clone());
            thread.hops = working.hops;
            tasks.retain(|task| task.outcome == Some(Outcome::HopCap));
            Ok(Hops { thread, cap, tasks })
        };
        self.store.read(show).await
    }

    /// Resets a thread's hop count and launches what it holds.
    pub async fn reset_hops(&self, caller: &Caller, thread: &str) -> Result<Hops> {
        require_operator(caller)?;
        let (name, caller) = (self.spell(thread), caller.clone());
        let reset = self.store.write(move |rules, tx| {
            let id = find(tx, &caller, &name)?.id;
            let tasks = control::release(rules, tx, &id, &caller.actor())?;
            Ok(Hops { thread: load_thread(tx, &id)?, cap: rules.limits.hop_cap, tasks })
        });
        reset.await
    }

    /// The oldest thousand outbox entries whose delivery has failed.
    pub async fn undelivered(&self, caller: &Caller) -> Result<Vec<OutboxEntry>> {
        require(caller, Scope::Admin)?;
        self.store.read(|tx| Ok(tx.failed_outbox_entries(1000)?)).await
    }

    /// Tries the outbox entries that were given up again, and returns how many there are.
    /// Those that this node would try later by itself are tried now.
    pub async fn redeliver(&self, caller: &Caller) -> Result<usize> {
        require(caller, Scope::Admin)?;
        self.outbox.hurry();
        self.store.write(|_, tx| Ok(tx.retry_outbox_entries()?)).await
    }
}

fn find(tx: &Tx, caller: &Caller, name: &str) -> Result<Thread> {
    names::thread_with_tasks(tx, caller, name)?.ok_or_else(|| not_found("thread", name))
}

/// An agent may pause the gateway, but may not lift a pause or the hop cap.
pub(super) fn require_operator(caller: &Caller) -> Result<()> {
    require(caller, Scope::Admin)?;
    if caller.kind == CallerKind::Agent {
        return Err(Error::Forbidden(
            "a client of the kind `agent` cannot lift a pause or the hop cap; a person has to".into(),
        ));
    }
    Ok(())
}
