//! Launches what the queue grants. It is woken by commits and by runs that end or wait, and never polls.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, mpsc},
};

use hopgate_ledger::{Notice, Tx};
use tokio::{runtime::Handle, sync::Notify};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    Error, Task,
    core::{Core, lock},
    error::Result,
    queue::{Grant, Lane, Queue, RunId},
    turn::{self, Claim},
};

pub(crate) struct Scheduler {
    queue: Mutex<Queue>,
    runs: Mutex<HashMap<RunId, Run>>,
    /// Fires whenever the queue may have changed.
    pub(crate) moved: Notify,
}

impl Scheduler {
    pub(crate) fn new(max_running: u32, paused: bool) -> Self {
        Self {
            queue: Mutex::new(Queue::new(max_running, paused)),
            runs: Mutex::default(),
            moved: Notify::new(),
        }
    }

    /// Returns when `holds` does, asking whenever the queue may have changed.
    pub(crate) async fn until(&self, holds: impl Fn(&Self) -> bool) {
        loop {
            let moved = self.moved.notified();
            if holds(self) {
                return;
            }
            moved.await;
        }
    }

    /// Whether there is no run at all.
    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.runs).is_empty()
    }

    /// Whether no run holds a place.
    pub(crate) fn is_quiet(&self) -> bool {
        lock(&self.queue).is_quiet()
    }

    pub(crate) fn drain(&self) {
        lock(&self.queue).draining = true;
    }

    pub(crate) fn unblock(&self) {
        lock(&self.queue).unblock();
    }

    pub(crate) fn cancel_all(&self) {
        lock(&self.runs).values().for_each(|run| run.cancel.cancel());
    }

    pub(crate) fn cancel(&self, task: &str) {
        lock(&self.queue).remove(task);
        lock(&self.runs).values().filter(|run| run.task == task).for_each(|run| run.cancel.cancel());
    }

    /// The latest launch of a task, while it runs.
    pub(crate) fn run_of(&self, task: &str) -> Option<Run> {
        lock(&self.runs).values().filter(|run| run.task == task).max_by_key(|run| run.id).cloned()
    }

    pub(crate) fn set_paused(&self, paused: bool) {
        lock(&self.queue).paused = paused;
        self.unblock();
    }

    pub(crate) fn is_paused(&self) -> bool {
        lock(&self.queue).paused
    }

    pub(crate) fn queued(&self, client: &str) -> u32 {
        lock(&self.queue).queued(client)
    }
}

/// One launch of a task, which holds its lane and, unless it waits, a place.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) core: Arc<Core>,
    pub(crate) task: String,
    pub(crate) cancel: CancellationToken,
    id: RunId,
}

/// Queues a task, if it is this node's to launch.
pub(crate) fn add(core: &Core, task: &Task) {
    if core.node.launches(&task.worker) {
        lock(&core.scheduler.queue).add(task.into());
    }
}

pub(crate) fn launch_ready(core: &Arc<Core>) {
    let term = core.node.term().ended;
    while !core.stopping.is_cancelled() && !term.is_cancelled() {
        let grant = lock(&core.scheduler.queue).next();
        match grant {
            None => break,
            Some(Grant::Return(_)) => {}
            Some(Grant::Start(id, task)) => {
                Run::register(core, id, task, &term).spawn(None, &Handle::current());
            }
        }
    }
    core.scheduler.moved.notify_waiters();
}

/// Launches a task in the transaction that has just queued it, if nothing is ahead of it. That saves it a commit.
pub(crate) fn launch_at_once(core: &Arc<Core>, tx: &mut Tx, task: &Task, runtime: Handle) -> Result<()> {
    // Another task of its thread may be on its way into the queue.
    let is_alone =
        |tx: &Tx| Ok::<_, Error>(task.audit_seq == 1 || tx.open_thread_tasks(&task.thread)?.len() == 1);
    let is_news = |notice: &Notice| matches!(notice, Notice::Queued(queued) if queued.id == task.id);
    if !tx.notices().iter().any(is_news) || !core.node.launches(&task.worker) || !is_alone(tx)? {
        return Ok(());
    }
    let Some(id) = lock(&core.scheduler.queue).start_at_once(task.into()) else { return Ok(()) };
    let run = Run::register(core, id, task.id.clone(), &core.node.term().ended);
    let (launched, outcome) = mpsc::channel();
    // First, so that the run gives its place back whatever becomes of the claim.
    tx.after_commit(move |committed| {
        run.spawn(Some(outcome.try_recv().ok().filter(|_| committed).unwrap_or(Claim::Gone)), &runtime);
    });
    if let claim @ Claim::Launched(_) = turn::claim(core, tx, &task.id)? {
        tx.notices().retain(|notice| !is_news(notice));
        let _ = launched.send(claim);
    }
    Ok(())
}

impl Run {
    fn register(core: &Arc<Core>, id: RunId, task: String, term: &CancellationToken) -> Self {
        let run = Self { core: Arc::clone(core), task, cancel: term.child_token(), id };
        lock(&core.scheduler.runs).insert(id, run.clone());
        run
    }

    fn spawn(self, claimed: Option<Claim>, runtime: &Handle) {
        // The run that ends launches the next, and spans that nested would grow with the backlog.
        let span =
            tracing::info_span!(parent: None, "task", id = self.task, traceparent = tracing::field::Empty);
        self.core.turns.clone().spawn_on(self.drive(claimed).instrument(span), runtime);
    }

    async fn drive(self, claimed: Option<Claim>) {
        let began = turn::drive(&self, claimed).await;
        self.cancel.cancel();
        lock(&self.core.scheduler.runs).remove(&self.id);
        let mut queue = lock(&self.core.scheduler.queue);
        // What another node has done reaches this queue later than the claim, which must not spin meanwhile.
        if began == turn::Began::NotYet && self.core.node.is_shared() {
            queue.block(self.id);
        }
        queue.finish(self.id, began == turn::Began::NotYet);
        drop(queue);
        launch_ready(&self.core);
    }

    /// Awaits `wait` without holding a place. `None` if the lane that it needs is waiting for this run.
    pub(crate) async fn aside<T>(&self, needs: Option<Lane>, wait: impl Future<Output = T>) -> Option<T> {
        let scheduler = &self.core.scheduler;
        if !lock(&scheduler.queue).release_slot(self.id, needs.clone()) {
            return None;
        }
        let aside = Aside { run: self, needs };
        launch_ready(&self.core);
        let result = wait.await;
        drop(aside);
        loop {
            let returned = scheduler.moved.notified();
            if !lock(&scheduler.queue).is_returning(self.id)
                || self.cancel.run_until_cancelled(returned).await.is_none()
            {
                return Some(result);
            }
        }
    }
}

/// Ends a wait, also when the tool call behind it is dropped.
struct Aside<'a> {
    run: &'a Run,
    needs: Option<Lane>,
}

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        lock(&self.run.core.scheduler.queue).reclaim_slot(self.run.id, &self.needs);
        launch_ready(&self.run.core);
    }
}
