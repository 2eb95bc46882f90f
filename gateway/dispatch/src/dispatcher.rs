//! Starts and stops dispatch, and carries the ledger's notices to whoever waits for them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use hopgate_ledger::{Ledger, Notice};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    Policy, Settings, StartError, approvals,
    core::Core,
    forge::{self, Forge},
    lifecycle,
    mask::Masker,
    memory::{self, Memory},
    outbox,
    scheduler::{self, Scheduler},
    workflow,
};

/// How long shutdown waits for turns to end, and then for the outbox.
const STOP_GRACE: Duration = Duration::from_secs(10);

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
            data_dir,
            limits,
            mut agents,
            workflows,
            memory,
            sandbox_off,
            forge,
            secrets,
            policy,
            pusher,
            approval_notifier,
        } = settings;
        let data_dir = std::path::absolute(&data_dir).unwrap_or(data_dir);
        let forge = forge.map(|forge| Forge::new(forge, &agents)).transpose()?;
        let (masker, policy) = (Masker::new(&secrets)?, policy.map_or_else(Policy::built_in, Ok)?);
        let memory = Memory::new(memory, &data_dir)?;
        let (ledger, notices) = Ledger::open(&data_dir)?;
        let paused = ledger.read(|tx| tx.paused()).await?;
        let core = Arc::new_cyclic(|core| Core {
            scheduler: Scheduler::new(limits.max_running, paused),
            data_dir,
            limits,
            agents: {
                agents.extend(workflow::agents(workflows, core));
                agents
            },
            memory,
            sandbox_off,
            ledger,
            masker,
            policy,
            forge,
            pusher,
            approval_notifier,
            streams: Default::default(),
            couriers: Default::default(),
            exhausted: Default::default(),
            new_approval: Default::default(),
            stopping: Default::default(),
            stopped: Default::default(),
            turns: Default::default(),
        });
        core.write(lifecycle::recover).await?;
        core.spawn(route(Arc::clone(&core), notices));
        core.spawn(approvals::expire(Arc::clone(&core)));
        forge::start(&core).await?;
        memory::start(&core);
        Ok(Self { core })
    }

    /// Whether the ledger takes writes and the gateway is not stopping.
    pub async fn is_ready(&self) -> bool {
        !self.core.stopping.is_cancelled() && self.core.write(|_, tx| Ok(tx.paused()?)).await.is_ok()
    }

    /// Returns when every task has settled, waits for a person, or is queued behind the kill switch.
    pub async fn idle(&self) {
        let busy = |tx: &hopgate_ledger::Tx| {
            let paused = tx.paused()?;
            Ok(tx.open_tasks()?.iter().any(|task| !task.state.is_waiting() && (task.live || !paused)))
        };
        loop {
            let moved = self.core.scheduler.moved.notified();
            if !self.core.read(busy).await.unwrap_or(false) {
                return;
            }
            moved.await;
        }
    }

    /// Ends running turns as `interrupted`, gives the outbox a moment, and closes the ledger.
    /// Queued tasks and undelivered letters wait for the next start.
    pub async fn shutdown(&self) {
        let core = &self.core;
        core.stopping.cancel();
        core.turns.close();
        if tokio::time::timeout(STOP_GRACE, core.turns.wait()).await.is_err() {
            tracing::warn!("some turns did not end in time; the next start records them as interrupted");
        }
        if tokio::time::timeout(STOP_GRACE, outbox::drain(core)).await.is_err() {
            tracing::warn!("the outbox is not empty; the next start delivers the rest");
        }
        core.stopped.cancel();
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

async fn route(core: Arc<Core>, mut notices: UnboundedReceiver<Vec<Notice>>) {
    while let Some(commit) = notices.recv().await {
        for notice in commit {
            match notice {
                Notice::Event(task, update) => core.streams.publish(&task, update),
                Notice::Queued(task) => core.scheduler.add(&task),
                Notice::Cancel(task) => core.scheduler.cancel(&task),
                Notice::Paused(paused) => core.scheduler.set_paused(paused),
                Notice::Outbox(lane) => outbox::wake(&core, lane),
                Notice::Approval(id) => approvals::announce(&core, id),
                _ => {}
            }
        }
        scheduler::launch_ready(&core);
    }
}
