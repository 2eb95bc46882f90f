//! What any client can do with tasks.

use std::sync::Arc;

use futures::StreamExt;

use crate::{
    Caller, Dispatcher, Door, Error, Request, Scope, Snapshot, State, TaskFilter, Updates,
    admission::{Origin, admit},
    control,
    core::load_thread,
    error::Result,
    rights::{self, require, visible_task},
    scheduler,
    streams::{self, HeadStart},
    threads,
};

/// One page of tasks.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page {
    /// Latest change first.
    pub tasks: Vec<Snapshot>,
    /// How many tasks match in all.
    pub total: u64,
    /// [`TaskFilter::after`] for the next page, if there is one.
    pub next: Option<(i64, String)>,
}

impl Dispatcher {
    /// Admits a request, and returns its task as it stood at that commit. A repeat returns the first task.
    pub async fn submit(&self, caller: &Caller, request: Request) -> Result<Snapshot> {
        require(caller, Scope::Execute)?;
        if self.core.draining.is_cancelled() {
            return Err(hopgate_ledger::Error::Closed.into());
        }
        let checked = request.checked(&self.core.masker)?;
        let origin =
            Origin::client(caller.clone(), threads::place(&self.core, caller, &checked.request).await?);
        let (shared, runtime) = (Arc::clone(&self.core), tokio::runtime::Handle::current());
        let admitted = self.core.write(move |core, tx| {
            let task = admit(core, tx, checked, origin)?;
            let mut snapshot = Snapshot::whole(tx, task)?;
            snapshot.head_start = HeadStart::new(&shared, &snapshot);
            scheduler::launch_at_once(&shared, tx, &snapshot.task, runtime)?;
            Ok(snapshot)
        });
        admitted.await
    }

    /// A task as it stands.
    pub async fn task(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        require(caller, Scope::Read)?;
        let (caller, id) = (caller.clone(), id.to_owned());
        self.core.read(move |tx| Snapshot::whole(tx, visible_task(tx, &caller, &id)?)).await
    }

    /// Everything that happens to a task after a snapshot, to the event that settles it.
    /// The stream ends sooner only when the gateway stops or the ledger fails.
    pub fn follow(&self, snapshot: &Snapshot) -> Updates {
        if snapshot.task.state.is_settled() {
            return futures::stream::empty().boxed();
        }
        streams::follow_from(&self.core, snapshot)
    }

    /// Waits until a task has settled or waits for someone, as a blocking send does.
    pub async fn finished(&self, snapshot: Snapshot) -> Result<Snapshot> {
        self.until(snapshot, |state| state.is_settled() || state.is_waiting()).await
    }

    async fn until(&self, snapshot: Snapshot, reached: fn(State) -> bool) -> Result<Snapshot> {
        if reached(snapshot.task.state) {
            return Ok(snapshot);
        }
        let id = snapshot.task.id.clone();
        streams::snapshot_at(&self.core, snapshot, reached).await?.ok_or_else(|| {
            Error::Unavailable(format!(
                "the gateway is stopping; task {id} is stored, so ask for it when the gateway is back"
            ))
        })
    }

    /// The tasks that the caller may see. Without `artifacts`, their replies and files are left out.
    pub async fn list(&self, caller: &Caller, mut filter: TaskFilter, artifacts: bool) -> Result<Page> {
        require(caller, Scope::Read)?;
        let member = (!rights::is_admin(caller)).then(|| caller.id.clone());
        filter.agent =
            filter.agent.map(|name| self.core.agent(&name).map_or(name.clone(), |agent| agent.name.clone()));
        let size = filter.limit.clamp(1, 1000);
        filter.limit = size + 1;
        let page = move |tx: &hopgate_ledger::Tx| {
            let (mut tasks, total) = tx.list_tasks(member.as_deref(), &filter)?;
            let more = tasks.len() > size as usize;
            tasks.truncate(size as usize);
            let next = tasks.last().filter(|_| more).map(|last| (last.updated_at, last.id.clone()));
            let load = if artifacts { Snapshot::whole } else { Snapshot::without_artifacts };
            Ok(Page {
                tasks: tasks.into_iter().map(|task| load(tx, task)).collect::<Result<_>>()?,
                total,
                next,
            })
        };
        self.core.read(page).await
    }

    /// Cancels a task and returns when nothing of it runs any more. Canceling it again changes nothing.
    pub async fn cancel(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        require(caller, Scope::Write)?;
        let (caller, id) = (caller.clone(), id.to_owned());
        let canceling = self.core.write(move |core, tx| {
            visible_task(tx, &caller, &id)?;
            let task = control::cancel(core, tx, &id, &caller.id)?;
            Snapshot::whole(tx, task)
        });
        self.until(canceling.await?, State::is_settled).await
    }

    /// Runs a settled task's request again, as a new task in its thread.
    pub async fn retry(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        require(caller, Scope::Execute)?;
        let (caller, id) = (caller.clone(), id.to_owned());
        let retried = self.core.write(move |core, tx| {
            let task = visible_task(tx, &caller, &id)?;
            let thread = load_thread(tx, &task.thread)?;
            thread.repo.iter().try_for_each(|repo| rights::require_repo(&caller, repo))?;
            let task = control::retry(core, tx, &task, Door::A2a, Origin::client(caller, thread))?;
            Snapshot::whole(tx, task)
        });
        retried.await
    }
}
