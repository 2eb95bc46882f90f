//! What any client can do with tasks.

use std::time::Duration;

use futures::StreamExt;
use hopgate_ledger::{
    Caller, Door, ItemKind, Place, RepoRef, Repository, Scope, State, Task, TaskFilter, Tx,
};
use hopgate_tasks::{
    Error, Request, Result, Wait,
    admission::{Origin, admit},
    control, lifecycle, names,
    request::repo_name,
    rights::{self, require},
    rows::load_thread,
    threads,
};

use crate::{dispatcher::Dispatcher, mirror::Mirror, read_ahead, snapshot::Snapshot, streams::Updates, turn};

/// A subscriber gets a larger reply from the ledger piece by piece, so that one that stalls holds none of it.
const LARGEST_OPENING: u64 = 1 << 20;
/// However fast the queue moves, a stream asks no more often why its task waits.
const WAIT_INTERVAL: Duration = Duration::from_secs(1);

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
    pub async fn submit(&self, caller: &Caller, mut request: Request) -> Result<Snapshot> {
        require(caller, Scope::Execute)?;
        if self.store.shutdown().draining.is_cancelled() {
            return Err(hopgate_ledger::Error::Closed.into());
        }
        let address =
            request.repo.as_deref().map(str::trim).filter(|repo| repo.contains("://") || repo.contains('@'));
        if let Some(repo) = address.and_then(|address| self.store.config().forges.repo_at(address)) {
            request.repo = Some(repo.to_string());
        }
        let mut checked = request.checked(&self.store.config().rules.masker)?;
        let kind = self.spell_out(caller, &mut checked.request).await?;
        let origin = Origin::at(caller.clone(), self.place(caller, &checked.request, kind).await?);
        let (streams, scheduler, turns) = (self.streams.clone(), self.scheduler.clone(), self.turns.clone());
        let runtime = tokio::runtime::Handle::current();
        let admitted = self.store.write(move |rules, tx| {
            let task = admit(rules, tx, checked, origin)?;
            read_ahead::for_launch(tx, &task);
            let mut snapshot = Snapshot::whole(tx, task)?;
            snapshot.head_start = streams.head_start(&snapshot.task.id, snapshot.seq);
            if turn::launch_at_once(&turns, &scheduler, rules, tx, &snapshot.task, runtime)? {
                snapshot.head_start.runs_here();
                return Ok(snapshot);
            }
            scheduler.expect(tx, &snapshot.task);
            snapshot.with_wait(rules, tx)
        });
        admitted.await
    }

    /// A name that a caller has given for a task or a thread, as the rules can read it.
    pub(super) fn spell(&self, name: &str) -> String {
        self.store.config().forges.spell(name)
    }

    /// Replaces a prefix or an issue that stands for the request's task or context. Returns what its `issue` is.
    async fn spell_out(&self, caller: &Caller, request: &mut Request) -> Result<ItemKind> {
        let short_form = |name: &Option<String>| {
            Some(self.spell(name.as_ref()?)).filter(|name| names::is_short_form(name))
        };
        if let Some(name) = short_form(&request.task) {
            let caller = caller.clone();
            request.task = Some(self.store.read(move |tx| names::task(tx, &caller, &name)).await?.id);
        }
        let Some(name) = short_form(&request.context) else { return Ok(ItemKind::Issue) };
        let (asker, issue) = (caller.clone(), threads::issue_in(name.trim()));
        // An answer goes to a task, which is in the thread that made a pull request and not in its own.
        let find = if request.task.is_some() { names::thread_with_tasks } else { names::thread };
        if let Some(thread) = self.store.read(move |tx| find(tx, &asker, &name)).await? {
            request.context = Some(thread.context);
        } else if let Some(issue) = issue
            && self.store.config().forges.of_repo(&issue.repo).is_ok()
            && let Ok(repo) = repo_name(&issue.repo.to_string())
            && rights::require_repo(caller, &repo).is_ok()
            && request.repo.as_ref().is_none_or(|named| *named == repo.to_string())
            && request.issue.is_none_or(|named| named == issue.number)
        {
            // To a caller that may not join that issue, it is a name like any other.
            (request.context, request.repo, request.issue) =
                (None, Some(repo.to_string()), Some(issue.number));
            return Ok(issue.kind);
        }
        Ok(ItemKind::Issue)
    }

    /// The repository and issue that a checked request names, if its caller may use them.
    async fn place(&self, caller: &Caller, request: &Request, kind: ItemKind) -> Result<Place> {
        let Some(repository) = request.repo.as_deref().map(Repository::stored) else {
            return Ok(Place::default());
        };
        let mirror = repository.on_forge().map(|repo| Mirror::of_repo(&self.store, repo)).transpose();
        // A name that no forge can have is wrong, whoever asks.
        if mirror.is_ok() || !repository.on_forge().is_some_and(RepoRef::is_nested) {
            rights::require_repo(caller, &repository)?;
        }
        let located = match repository.on_forge().zip(mirror?) {
            None if request.issue.is_some() => {
                return Err(Error::Invalid("a local repository has no issues; leave `issue` out".into()));
            }
            None => Place::default(),
            Some((repo, mirror)) => {
                Box::pin(mirror.locate(repo, request.issue.map(|number| repo.item(kind, number)))).await?
            }
        };
        Ok(Place {
            repository: Some(repository),
            git_ref: request.git_ref.clone().or(located.git_ref),
            ..located
        })
    }

    /// A task as it stands. Here and below, `id` may also be a unique prefix, a context or `OWNER/REPO#N`.
    pub async fn task(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        require(caller, Scope::Read)?;
        let (caller, id, config) = (caller.clone(), self.spell(id), self.store.config());
        let read = move |tx: &Tx| {
            Snapshot::from_summary(tx, names::task(tx, &caller, &id)?)?.with_wait(&config.rules, tx)
        };
        self.store.read(read).await
    }

    /// Like [`Dispatcher::task`], for a caller that goes on to [`Dispatcher::follow`] it. See [`Snapshot::replays`].
    pub async fn task_to_follow(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        require(caller, Scope::Read)?;
        let (caller, id, config) = (caller.clone(), self.spell(id), self.store.config());
        let read = self.store.read(move |tx| {
            let task = names::task(tx, &caller, &id)?;
            let replays = tx.output_size(&task.id)? > LARGEST_OPENING;
            Snapshot { replays, ..Snapshot::brief(tx, task, !replays, usize::MAX)? }
                .with_wait(&config.rules, tx)
        });
        read.await
    }

    /// Everything that happens to a task after a snapshot, to the event that settles it.
    /// The stream ends sooner only when the gateway stops or the ledger fails.
    pub fn follow(&self, snapshot: &Snapshot) -> Updates {
        if snapshot.task.state.is_settled() && !snapshot.replays {
            return futures::stream::empty().boxed();
        }
        snapshot.follow(&self.streams)
    }

    /// Returns when a task waits for something other than `shown`, which no event tells. It never does once the
    /// task has an event after the one numbered `seq`, so race it with [`Dispatcher::follow`].
    ///
    /// The caller has the right to a [`Snapshot`] of the task.
    pub async fn next_wait(&self, task: &str, seq: u64, shown: Option<Wait>) -> Wait {
        loop {
            tokio::time::sleep(WAIT_INTERVAL).await;
            let (moved, id, config) = (self.scheduler.moved.notified(), task.to_owned(), self.store.config());
            // A pause comes before every other reason, so a long queue need not be read again.
            if shown == Some(Wait::Pause) && self.scheduler.is_paused() {
                moved.await;
                continue;
            }
            let read = self.store.read(move |tx| {
                let Some(task) = tx.task(&id)? else { return Ok(None) };
                let wait = lifecycle::waits_for(&config.rules, tx, &task)?;
                let may_change = lifecycle::is_queued(&task) || (wait.is_some() && !task.state.is_waiting());
                // A wait that the row shows came with an event.
                let news = wait.filter(|wait| Some(*wait) != Wait::stored(&task));
                Ok((tx.last_event(&id)? == seq && may_change).then_some(news))
            });
            match Box::pin(read).await {
                Ok(Some(Some(wait))) if Some(wait) != shown => return wait,
                Ok(Some(_)) => moved.await,
                Ok(None) => std::future::pending().await,
                Err(_) => {}
            }
        }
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
        self.endings.snapshot_at(self.store.ledger(), &self.streams, snapshot, reached).await?.ok_or_else(
            || {
                Error::Unavailable(format!(
                    "the gateway is stopping; task {id} is stored, so ask for it when the gateway is back"
                ))
            },
        )
    }

    /// The tasks that the caller may see. Without `artifacts`, their replies and files are left out.
    pub async fn list(&self, caller: &Caller, filter: TaskFilter, artifacts: bool) -> Result<Page> {
        self.page(caller, filter, move |tx, task| Snapshot::load(tx, task, artifacts)).await
    }

    /// Like [`Dispatcher::list`], with only each task's latest `history` messages, and not the files that came with them.
    pub async fn list_briefly(
        &self,
        caller: &Caller,
        filter: TaskFilter,
        artifacts: bool,
        history: usize,
    ) -> Result<Page> {
        self.page(caller, filter, move |tx, task| Snapshot::brief(tx, task, artifacts, history)).await
    }

    async fn page(
        &self,
        caller: &Caller,
        mut filter: TaskFilter,
        load: impl Fn(&Tx, Task) -> Result<Snapshot> + Send + 'static,
    ) -> Result<Page> {
        require(caller, Scope::Read)?;
        let member = (!rights::is_admin(caller)).then(|| caller.id.clone());
        filter.agent = filter
            .agent
            .map(|name| self.store.config().agent(&name).map_or(name.clone(), |agent| agent.name.clone()));
        let size = filter.limit.clamp(1, 1000);
        filter.limit = size + 1;
        let (caller, config) = (caller.clone(), self.store.config());
        let spelled = filter.context.as_deref().map(|name| self.spell(name));
        let page = move |tx: &Tx| {
            if let Some(name) = spelled.as_ref().filter(|name| names::is_short_form(name))
                && let Some(thread) = names::thread_with_tasks(tx, &caller, name)?
            {
                filter.context = Some(thread.context);
            }
            let (mut tasks, total) = tx.list_tasks(member.as_deref(), &filter)?;
            let more = tasks.len() > size as usize;
            tasks.truncate(size as usize);
            let next = tasks.last().filter(|_| more).map(|last| (last.updated_at, last.id.clone()));
            Ok(Page {
                tasks: tasks
                    .into_iter()
                    .map(|task| load(tx, task)?.with_wait(&config.rules, tx))
                    .collect::<Result<_>>()?,
                total,
                next,
            })
        };
        self.store.read(page).await
    }

    /// Cancels a task and returns when nothing of it runs any more. Canceling it again changes nothing.
    pub async fn cancel(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        require(caller, Scope::Write)?;
        let (caller, id) = (caller.clone(), self.spell(id));
        let canceling = self.store.write(move |rules, tx| {
            let id = names::task(tx, &caller, &id)?.id;
            let task = control::cancel(rules, tx, &id, &caller.actor())?;
            Snapshot::whole(tx, task)
        });
        self.until(canceling.await?, State::is_settled).await
    }

    /// Runs a settled task's request again, as a new task in its thread.
    pub async fn retry(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        require(caller, Scope::Execute)?;
        let (caller, id) = (caller.clone(), self.spell(id));
        let scheduler = self.scheduler.clone();
        let retried = self.store.write(move |rules, tx| {
            let task = names::task(tx, &caller, &id)?;
            let thread = load_thread(tx, &task.thread)?;
            rights::require_thread(&caller, &thread)?;
            let task = control::retry(rules, tx, &task, Door::A2a, Origin::client(caller, thread))?;
            scheduler.expect(tx, &task);
            Snapshot::whole(tx, task)?.with_wait(rules, tx)
        });
        retried.await
    }
}
