//! Launches what the queue grants. It is woken by commits and by runs that end or wait, and never polls.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, Weak},
    time::Duration,
};

use futures::future::BoxFuture;
use hopgate_ledger::{Notice, Task, Tx};
use hopgate_tasks::{QueueLength, Wait};
use tokio::{runtime::Handle, sync::Notify};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::queue::{Began, Grant, Lane, Queue, RunId};
use crate::{node::Node, shutdown::Shutdown, sync::lock};

/// How long a run keeps its slot while it waits for the forge. Tasks keep their order on a forge that is well.
const SLOT_RELEASE_DELAY: Duration = Duration::from_secs(3);

/// Carries a task from its launch to its end, or to its next wait.
pub(crate) trait Driver: Send + Sync {
    fn drive(self: Arc<Self>, run: Run) -> BoxFuture<'static, Began>;
}

pub(crate) struct Scheduler {
    node: Arc<Node>,
    shutdown: Arc<Shutdown>,
    driver: OnceLock<Weak<dyn Driver>>,
    queue: Mutex<Queue>,
    runs: Mutex<HashMap<RunId, Run>>,
    /// Fires whenever the queue may have changed.
    pub(crate) moved: Notify,
}

impl Scheduler {
    pub(crate) fn new(node: Arc<Node>, shutdown: Arc<Shutdown>, max_running: u32, paused: bool) -> Self {
        let queue = Mutex::new(Queue::new(max_running, paused));
        Self { node, shutdown, driver: OnceLock::new(), queue, runs: Mutex::default(), moved: Notify::new() }
    }

    /// Nothing is launched before this call.
    pub(crate) fn start(&self, driver: Weak<dyn Driver>) {
        self.driver.get_or_init(|| driver);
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

    /// Whether no run holds a slot or waits for the forge.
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
        lock(&self.queue).set_paused(paused);
    }

    pub(crate) fn pause_version(&self) -> u64 {
        lock(&self.queue).pause_version
    }

    /// Takes `paused` from a read of the ledger that began at `version`.
    pub(crate) fn correct_paused(&self, version: u64, paused: bool) {
        lock(&self.queue).correct_paused(version, paused);
    }

    pub(crate) fn is_paused(&self) -> bool {
        lock(&self.queue).paused
    }

    pub(crate) fn set_max_running(self: &Arc<Self>, most: u32) {
        lock(&self.queue).max_running = most;
        self.launch_ready();
    }

    /// Counts a task that `tx` has queued from now on. Its notice comes only after the admissions that share its commit.
    pub(crate) fn expect(self: &Arc<Self>, tx: &mut Tx, task: &Task) {
        if !tx.notices().iter().any(|notice| matches!(notice, Notice::Queued(queued) if queued.id == task.id))
        {
            return;
        }
        lock(&self.queue).expect(&task.id, &task.terms.caller.client);
        let (scheduler, id) = (Arc::clone(self), task.id.clone());
        tx.after_commit(move |committed| {
            if !committed {
                lock(&scheduler.queue).stop_expecting(&id);
            }
        });
    }

    /// Queues a task, if it is this node's to launch.
    pub(crate) fn add(&self, task: &Task) {
        let is_ours = self.node.launches(&task.worker);
        let mut queue = lock(&self.queue);
        queue.stop_expecting(&task.id);
        if !task.next.earlier.is_empty() {
            queue.leave_other_seat(task);
        }
        if is_ours {
            queue.add(task.into());
        }
    }

    pub(crate) fn launch_ready(self: &Arc<Self>) {
        let (term, driver) = (self.node.term().ended, self.driver.get().and_then(Weak::upgrade));
        while let Some(driver) = &driver
            && !self.shutdown.stopping.is_cancelled()
            && !term.is_cancelled()
        {
            let grant = lock(&self.queue).next();
            match grant {
                None => break,
                Some(Grant::Return(_)) => {}
                Some(Grant::Start(id, task)) => {
                    let run = self.register(id, task, &term);
                    run.clone().spawn(Arc::clone(driver).drive(run), &Handle::current());
                }
            }
        }
        self.moved.notify_waiters();
    }

    /// A run for a task that is not queued yet, if nothing is ahead of it. The caller must [`Run::spawn`] it.
    pub(crate) fn start_at_once(self: &Arc<Self>, task: &Task) -> Option<Run> {
        let id = lock(&self.queue).start_at_once(task.into())?;
        Some(self.register(id, task.id.clone(), &self.node.term().ended))
    }

    fn register(self: &Arc<Self>, id: RunId, task: String, term: &CancellationToken) -> Run {
        let run = Run { scheduler: Arc::clone(self), task, cancel: term.child_token(), id };
        lock(&self.runs).insert(id, run.clone());
        run
    }
}

impl QueueLength for Scheduler {
    fn queued(&self, client: &str) -> u32 {
        lock(&self.queue).queued(client)
    }

    fn hold_up(&self, task: &Task) -> Option<Wait> {
        lock(&self.queue).hold_up(task)
    }
}

/// One launch of a task, which holds its lane and, unless it waits, a slot.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) task: String,
    pub(crate) cancel: CancellationToken,
    scheduler: Arc<Scheduler>,
    id: RunId,
}

impl Run {
    /// Does `work` in the background, and then gives the lane and the slot back.
    pub(crate) fn spawn(self, work: BoxFuture<'static, Began>, runtime: &Handle) {
        // The run that ends launches the next, and spans that nested would grow with the backlog.
        let span =
            tracing::info_span!(parent: None, "task", id = self.task, traceparent = tracing::field::Empty);
        let turns = self.scheduler.shutdown.turns.clone();
        turns.spawn_on(async move { self.finish(work.await) }.instrument(span), runtime);
    }

    fn finish(&self, began: Began) {
        self.cancel.cancel();
        lock(&self.scheduler.runs).remove(&self.id);
        let mut queue = lock(&self.scheduler.queue);
        // What another node has done reaches this queue later than the claim, which must not spin meanwhile.
        if began == Began::NotYet && self.scheduler.node.is_shared() {
            queue.block(self.id);
        }
        queue.finish(self.id, began);
        drop(queue);
        self.scheduler.launch_ready();
    }

    /// The seat whose lane it holds.
    pub(crate) fn seat(&self) -> Option<String> {
        lock(&self.scheduler.queue).seat_of(self.id)
    }

    /// Awaits `wait` without holding a slot. `None` if the lane that it needs is waiting for this run.
    pub(crate) async fn without_slot<T>(
        &self,
        needs: Option<Lane>,
        wait: impl Future<Output = T>,
    ) -> Option<T> {
        let released = self.release_slot(needs, false)?;
        let result = wait.await;
        drop(released);
        self.regain_slot().await;
        Some(result)
    }

    /// Does work that needs the forge. If that is slow, the slot is lent to another task meanwhile.
    pub(crate) fn on_forge<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        let work = self.end_on_forge(work);
        async move {
            let result = work.await;
            self.regain_slot().await;
            result
        }
    }

    /// Like [`Run::on_forge`] for a run's last work, after which it needs no slot.
    pub(crate) fn end_on_forge<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        // Work on a branch makes large futures.
        let mut work = Box::pin(work);
        async move {
            if let Ok(result) = tokio::time::timeout(SLOT_RELEASE_DELAY, &mut work).await {
                return result;
            }
            let _released = self.release_slot(None, true);
            work.await
        }
    }

    /// Whether the forge keeps so many runs waiting that no more should begin to.
    pub(crate) fn is_forge_crowded(&self) -> bool {
        lock(&self.scheduler.queue).is_forge_crowded()
    }

    fn release_slot(&self, needs: Option<Lane>, is_stalled: bool) -> Option<ReleasedSlot<'_>> {
        let mut queue = lock(&self.scheduler.queue);
        if !queue.release_slot(self.id, needs.clone()) {
            return None;
        }
        queue.stalled += u32::from(is_stalled);
        drop(queue);
        self.scheduler.launch_ready();
        Some(ReleasedSlot { run: self, needs, is_stalled })
    }

    async fn regain_slot(&self) {
        let has_slot = self.scheduler.until(|scheduler| !lock(&scheduler.queue).is_returning(self.id));
        self.cancel.run_until_cancelled(has_slot).await;
    }
}

/// Ends a wait, also when the tool call behind it is dropped.
struct ReleasedSlot<'a> {
    run: &'a Run,
    needs: Option<Lane>,
    is_stalled: bool,
}

impl Drop for ReleasedSlot<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.run.scheduler.queue);
        queue.reclaim_slot(self.run.id, &self.needs);
        queue.stalled -= u32::from(self.is_stalled);
        drop(queue);
        self.run.scheduler.launch_ready();
    }
}
