//! Starts and stops dispatch, and carries the ledger's notices to whoever waits for them.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use hopgate_ledger::{Ledger, Notice, Notices, Tx};
use secrecy::ExposeSecret;
use tokio::time::timeout;

use crate::{
    Agent, Error, Policy, Settings, StartError, Workflow, approvals, cleanup,
    core::{Core, lock},
    environment::{self, Environments},
    forge::{self, Forge},
    lifecycle,
    mask::Masker,
    memory::{self, Memory},
    node::{self, Node},
    outbox,
    scheduler::{self, Scheduler},
    workflow,
};

/// How long shutdown waits for turns to end, and then for the outbox.
const STOP_GRACE: Duration = Duration::from_secs(10);
const START_ATTEMPTS: u32 = 30;
const READY_WITHIN: Duration = Duration::from_secs(3);

/// The running gateway behind the doors. Clones share it.
#[derive(Clone)]
pub struct Dispatcher {
    pub(crate) core: Arc<Core>,
}

impl Dispatcher {
    /// Opens the ledger, takes up what the last run left, and begins to launch and deliver.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        settings.check()?;
        let Settings {
            data_dir, limits, agents, workflows, forge, secrets, policy, node, database_url, ..
        } = settings;
        let data_dir = std::path::absolute(&data_dir).unwrap_or(data_dir);
        let forge = forge.map(|forge| Forge::new(forge, &agents)).transpose()?;
        let (masker, policy) = (Masker::new(&secrets)?, policy.map_or_else(Policy::built_in, Ok)?);
        let memory = Memory::new(settings.memory, &data_dir)?;
        cleanup::make_room(&data_dir);
        let (ledger, notices) = match &database_url {
            Some(url) => Ledger::connect(&data_dir, url.expose_secret(), node.lease).await?,
            None => Ledger::open(&data_dir)?,
        };
        let name = database_url.map(|_| node::name(&data_dir)).transpose();
        let name = name.map_err(|error| {
            StartError::Settings(format!("cannot write to {}: {error}", data_dir.display()))
        })?;
        let paused = ledger.read(|tx| tx.paused()).await?;
        let core = Arc::new_cyclic(|core| Core {
            scheduler: Scheduler::new(limits.max_running, paused),
            agents: Mutex::new(published(agents, workflows, core)),
            repos: Mutex::new(settings.repos.into()),
            registries: Mutex::new(settings.registries),
            environments: Environments::new(settings.environments, &data_dir),
            node: Node::new(name, node),
            sandbox_off: settings.sandbox_off,
            pusher: settings.pusher,
            approval_notifier: settings.approval_notifier,
            data_dir,
            limits,
            memory,
            ledger,
            masker,
            policy,
            forge,
            changes: crate::changes::Changes::new(settings.signing_key),
            streams: Default::default(),
            couriers: Default::default(),
            exhausted: Default::default(),
            new_approval: Default::default(),
            draining: Default::default(),
            stopping: Default::default(),
            stopped: Default::default(),
            turns: Default::default(),
        });
        if settings.passive {
            core.draining.cancel();
            core.scheduler.drain();
        }
        if core.node.is_shared() {
            node::join(&core).await?;
            core.spawn(node::keep(Arc::clone(&core)));
        }
        with_a_lease(|| core.write(lifecycle::recover)).await?;
        core.spawn(route(Arc::clone(&core), notices));
        core.spawn(approvals::expire(Arc::clone(&core)));
        memory::start(&core);
        if !settings.passive {
            core.spawn(cleanup::keep_clean(Arc::clone(&core), settings.cleanup));
            core.spawn(cleanup::keep_snapshots_bounded(Arc::clone(&core)));
            core.spawn(environment::ahead::keep_ready(Arc::clone(&core)));
            with_a_lease(|| forge::start(&core)).await?;
        }
        Ok(Self { core })
    }

    /// Takes over the agents, workflows, policy, forge, environments, registries and secrets of new settings. If
    /// they are wrong, nothing changes. Turns that are running keep the agent that they began with.
    pub async fn reload(&self, settings: Settings) -> Result<(), StartError> {
        settings.check()?;
        let (core, policy) = (&self.core, settings.policy.map_or_else(Policy::built_in, Ok)?);
        core.masker.add(&settings.secrets)?;
        let waited_for_issues = forge::requires_mirror(core);
        match (&core.forge, settings.forge) {
            (Some(forge), Some(new)) => forge.reload(core, new, &settings.agents).await?,
            (None, None) => {}
            _ => return Err(StartError::Settings("adding or removing `[forge]` needs a restart".into())),
        }
        core.policy.replace(policy);
        core.environments.reload(settings.environments);
        *lock(&core.registries) = settings.registries;
        *lock(&core.repos) = settings.repos.into();
        *lock(&core.agents) = published(settings.agents, settings.workflows, &Arc::downgrade(core));
        if waited_for_issues && !forge::requires_mirror(core) {
            let announced = Arc::clone(core);
            core.spawn(async move { drop(announced.write_retrying(|_, tx| lifecycle::announce_queued(tx)).await) });
        }
        if settings.limits != core.limits {
            tracing::warn!("the limits of the queue have changed, and take effect only at the next start");
        }
        Ok(())
    }

    /// Whether the ledger takes writes and the gateway is not stopping.
    pub async fn is_ready(&self) -> bool {
        let probe = |_: &Core, tx: &mut Tx| Ok(tx.set_setting("probed", &tx.now().to_string())?);
        !self.core.draining.is_cancelled()
            && matches!(timeout(READY_WITHIN, self.core.write(probe)).await, Ok(Ok(())))
    }

    /// Whether other nodes may use the ledger too.
    pub fn is_shared(&self) -> bool {
        self.core.node.is_shared()
    }

    /// Counts a request against a client's rate on all nodes. Returns how long to wait if it is over.
    pub async fn count_request(&self, client: &str, per_minute: u32) -> Result<Option<Duration>, Error> {
        Ok(self.core.ledger.count_request(client, per_minute).await?)
    }

    /// A value that all nodes agree on, such as a signing key. The first node's `proposed` one is kept.
    pub async fn shared_value(&self, name: &str, proposed: String) -> Result<String, Error> {
        let name = format!("shared {name}");
        self.core
            .write(move |_, tx| match tx.setting(&name)? {
                Some(kept) => Ok(kept),
                None => Ok(tx.set_setting(&name, &proposed).map(|()| proposed)?),
            })
            .await
    }

    /// Returns when every task has settled, waits for a person, or is queued behind the kill switch.
    pub async fn idle(&self) {
        let busy = |tx: &hopgate_ledger::Tx| {
            let paused = tx.paused()?;
            Ok(tx.open_tasks()?.iter().any(|task| !task.state.is_waiting() && (task.live || !paused)))
        };
        loop {
            let moved = self.core.scheduler.moved.notified();
            // On a shared ledger the other nodes go on with the rest.
            let done = if self.is_shared() {
                self.core.scheduler.is_quiet()
            } else {
                !self.core.read(busy).await.unwrap_or(false)
            };
            if done {
                return;
            }
            moved.await;
        }
    }

    /// Admits and launches nothing more, and lets running turns finish for up to `limits.drain_timeout`.
    /// Turns that wait for a person or for a queued task are not waited for.
    pub async fn drain(&self) {
        let core = &self.core;
        core.draining.cancel();
        core.scheduler.drain();
        let drained = async {
            // Without this the others would leave this node its threads for a while longer.
            if core.node.is_shared() {
                let _ = node::renew(core).await;
            }
            // A turn whose wait has just ended needs a moment to take its place again.
            loop {
                core.scheduler.until(Scheduler::is_quiet).await;
                if core.scheduler.is_empty() {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(300)).await;
                if core.scheduler.is_quiet() {
                    return;
                }
            }
        };
        let _ = timeout(core.limits.drain_timeout, drained).await;
    }

    /// Ends running turns as `interrupted`, gives the outbox a moment, and closes the ledger.
    /// Queued tasks and undelivered letters wait for the next start.
    pub async fn shutdown(&self) {
        let core = &self.core;
        core.draining.cancel();
        core.stopping.cancel();
        core.scheduler.cancel_all();
        core.turns.close();
        if timeout(STOP_GRACE, core.turns.wait()).await.is_err() {
            tracing::warn!("some turns did not end in time; the next start records them as interrupted");
        }
        if timeout(STOP_GRACE, outbox::drain(core)).await.is_err() {
            tracing::warn!("the outbox is not empty; the next start delivers the rest");
        }
        core.stopped.cancel();
        if core.node.is_shared() && !matches!(timeout(STOP_GRACE, node::leave(core)).await, Ok(Ok(()))) {
            tracing::warn!("this node could not give its lease back, so it runs out by itself");
        }
        core.ledger.close().await;
    }
}

impl Settings {
    /// Finds what [`Dispatcher::start`] would refuse about the agents and limits, without touching anything.
    pub fn check(&self) -> Result<(), StartError> {
        let wrong = |message: String| Err(StartError::Settings(message));
        if self.limits.max_running == 0 {
            return wrong("`limits.max_running` is 0, so nothing would run; set it to 1 or more".into());
        }
        if self.node.lease < Duration::from_secs(1) || self.node.lease > Duration::from_hours(1) {
            return wrong("`node.lease` must be from 1s to 1h".into());
        }
        let mut names = HashSet::new();
        for name in self.agents.iter().map(|agent| &agent.name).chain(workflow::names(&self.workflows)) {
            let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            if !plain || name.len() > 64 || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
                return wrong(format!(
                    "`{name}` cannot name an agent; use up to 64 letters, digits, `-`, `_` and `.`, a letter or digit first"
                ));
            }
            if !names.insert(name.to_lowercase()) {
                return wrong(format!(
                    "two agents are named `{name}` (letter case does not count); rename one"
                ));
            }
        }
        for agent in &self.agents {
            if let Some(fallback) = &agent.fallback
                && (!names.contains(&fallback.to_lowercase()) || fallback.eq_ignore_ascii_case(&agent.name))
            {
                return wrong(format!(
                    "the `fallback` of `{}` is `{fallback}`; name another configured agent",
                    agent.name
                ));
            }
        }
        workflow::check(self)
    }
}

/// A busy node can lose its first lease while it starts, and takes the next by itself.
async fn with_a_lease<F: Future<Output = Result<(), Error>>>(step: impl Fn() -> F) -> Result<(), Error> {
    use hopgate_ledger::Error::NoLease;
    for _ in 0..START_ATTEMPTS {
        match step().await {
            Err(Error::Ledger(NoLease)) => tokio::time::sleep(Duration::from_secs(1)).await,
            done => return done,
        }
    }
    Err(NoLease.into())
}

fn published(agents: Vec<Agent>, workflows: Vec<Workflow>, core: &Weak<Core>) -> Arc<[Arc<Agent>]> {
    agents.into_iter().chain(workflow::agents(workflows, core)).map(Arc::new).collect()
}

async fn route(core: Arc<Core>, mut notices: Notices) {
    while let Some(commit) = notices.recv().await {
        for notice in commit {
            match notice {
                Notice::Event(task, update) => core.streams.publish(&task, update),
                Notice::Queued(task) => scheduler::add(&core, &task),
                Notice::Cancel(task) => core.scheduler.cancel(&task),
                Notice::Paused(paused) => core.scheduler.set_paused(paused),
                Notice::Outbox(lane) => outbox::wake(&core, lane),
                Notice::Approval(id) => approvals::announce(&core, id),
                Notice::News(news) => node::follow_news(&core, news),
                _ => {}
            }
        }
        scheduler::launch_ready(&core);
    }
}
