//! Builds the services, starts their background work, and swaps their settings.

use std::sync::Arc;

use hopgate_ledger::{Ledger, Notices};
use hopgate_tasks::{MirrorMode, Result, StartError, lifecycle, recovery};
use secrecy::ExposeSecret;

use crate::{
    changes::Changes,
    cleanup,
    delivery::Delivery,
    endings::Endings,
    environment::{Environments, ahead},
    memory::{self, Memory},
    mirror::{self, inbound},
    node::{self, Node},
    runtime::{Deliverer, Driver, Outbox, Scheduler, approvals, lease, notices::Router},
    settings::Settings,
    shutdown::Shutdown,
    store::Store,
    streams::Streams,
    turn::Turns,
    wiring::Parts,
    workflow::Workflows,
};

/// The running gateway behind the doors. Clones share it.
#[derive(Clone)]
pub struct Dispatcher {
    pub(crate) store: Store,
    pub(crate) streams: Streams,
    pub(crate) endings: Arc<Endings>,
    pub(crate) node: Arc<Node>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) environments: Arc<Environments>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) turns: Arc<Turns>,
    workflows: Arc<Workflows>,
    /// Held by a reload, as each builds on the config before it.
    reloading: Arc<tokio::sync::Mutex<()>>,
}

impl Dispatcher {
    /// Opens the ledger, takes up what the last run left, and begins to launch and deliver.
    pub async fn start(mut settings: Settings) -> Result<Self, StartError> {
        let data_dir = std::path::absolute(&settings.data_dir).unwrap_or_else(|_| settings.data_dir.clone());
        let parts = Parts::new(&mut settings, data_dir.join("models"), None)?;
        cleanup::make_room(&data_dir);
        let (ledger, notices) = match &settings.database_url {
            Some(url) => Ledger::connect(&data_dir, url.expose_secret(), settings.node.lease).await?,
            None => Ledger::open(&data_dir)?,
        };
        cleanup::remove_spares(&data_dir);
        let name = ledger.is_shared().then(|| node::name(&data_dir)).transpose();
        let name = name.map_err(|error| {
            StartError::Settings(format!("cannot write to {}: {error}", data_dir.display()))
        })?;
        let (paused, passive) = (ledger.read(|tx| tx.paused()).await?, settings.passive);

        let (node, shutdown) = (Arc::new(Node::new(name)), Arc::<Shutdown>::default());
        let (streams, endings) =
            (Streams::new(ledger.clone(), Arc::clone(&shutdown)), Arc::<Endings>::default());
        let scheduler = Arc::new(Scheduler::new(
            Arc::clone(&node),
            Arc::clone(&shutdown),
            settings.limits.max_running,
            paused,
        ));
        // The config lists each workflow as an agent, whose runner needs the services that read the config.
        let workflows = Arc::new_cyclic(|workflows| {
            let config = parts.into_config(settings, node.is_shared(), &scheduler, &endings, workflows);
            let store = Store::new(ledger, config, shutdown);
            let outbox = Arc::new(Outbox::new(store.clone(), Arc::clone(&node)));
            let changes = Arc::new(Changes::new(store.clone(), outbox, Arc::clone(&node), &data_dir));
            let environments = Arc::new(Environments::new(Arc::clone(&changes)));
            Workflows {
                store,
                scheduler: Arc::clone(&scheduler),
                streams: streams.clone(),
                changes,
                environments,
            }
        });
        let Workflows { store, changes, environments, .. } = &*workflows;
        let memory = Arc::new(Memory::new(store.clone()));
        let turns = Arc::new(Turns {
            store: store.clone(),
            streams: streams.clone(),
            node: Arc::clone(&node),
            changes: Arc::clone(changes),
            environments: Arc::clone(environments),
            memory: Arc::clone(&memory),
            exhausted: Default::default(),
        });
        let dispatcher = Self {
            store: store.clone(),
            outbox: Arc::clone(&changes.outbox),
            environments: Arc::clone(environments),
            streams,
            endings,
            node,
            scheduler,
            memory,
            turns,
            workflows,
            reloading: Arc::default(),
        };
        dispatcher.run(notices, passive).await?;
        Ok(dispatcher)
    }

    async fn run(&self, notices: Notices, passive: bool) -> Result<()> {
        let Self { store, node, scheduler, outbox, turns, .. } = self;
        let shutdown = store.shutdown();
        if passive {
            shutdown.draining.cancel();
            scheduler.drain();
        }
        let (driver, deliverer): (Arc<dyn Driver>, Arc<dyn Deliverer>) =
            (turns.clone(), Arc::new(Delivery::new(store.clone(), Arc::clone(&turns.changes))));
        scheduler.start(Arc::downgrade(&driver));
        outbox.start(Arc::downgrade(&deliverer));
        // The runtime and the workflows' agents point to these weakly, so they live until the shutdown.
        let services = (driver, deliverer, Arc::clone(&self.workflows));
        shutdown.spawn(async move {
            let _services = services;
            std::future::pending().await
        });

        let router = Router {
            store: store.clone(),
            streams: self.streams.clone(),
            scheduler: Arc::clone(scheduler),
            outbox: Arc::clone(outbox),
            approval_added: Arc::default(),
        };
        if node.is_shared() {
            store.retry_at_start(|| lease::join(store, node)).await?;
            shutdown.spawn(lease::keep(router.clone(), Arc::clone(node)));
        }
        store.retry_at_start(|| store.write(recovery::recover)).await?;
        shutdown.spawn(approvals::keep_expiring(store.clone(), Arc::clone(&router.approval_added)));
        shutdown.spawn(router.route(notices));
        memory::start(&self.memory);
        if !passive {
            shutdown.spawn(cleanup::keep_clean(
                store.clone(),
                Arc::clone(node),
                turns.changes.data_dir.clone(),
            ));
            shutdown.spawn(cleanup::keep_snapshots_bounded(Arc::clone(&self.environments)));
            shutdown.spawn(crate::search_index::keep_up(store.clone()));
            shutdown.spawn(ahead::keep_ready(Arc::clone(&self.environments)));
            let config = store.config();
            if !config.forges.is_empty() {
                store.retry_at_start(|| inbound::watch(store, &config.forges)).await?;
                store.retry_at_start(|| mirror::triggers::note_new(store, &config.rules)).await?;
            }
            shutdown.spawn(inbound::keep_polling(store.clone()));
            shutdown.spawn(crate::triggers::schedules::keep_firing(store.clone()));
            shutdown.spawn(mirror::keep_waits_true(store.clone(), Arc::clone(scheduler)));
        }
        Ok(())
    }

    /// Takes over new settings, all at once, but for `data_dir`, `database_url` and `passive`. If they are wrong,
    /// nothing changes. Turns that are running keep the agent that they began with.
    pub async fn reload(&self, mut settings: Settings) -> Result<(), StartError> {
        let _reloading = self.reloading.lock().await;
        let previous = self.store.config();
        let parts = Parts::new(&mut settings, self.turns.changes.data_dir.join("models"), Some(&previous))?;
        let workflows = Arc::downgrade(&self.workflows);
        let config =
            parts.into_config(settings, self.node.is_shared(), &self.scheduler, &self.endings, &workflows);
        if !config.forges.is_empty() {
            inbound::watch(&self.store, &config.forges).await?;
            mirror::triggers::note_new(&self.store, &config.rules).await?;
        }
        let (max_running, old, new) = (config.rules.limits.max_running, &previous.rules, &config.rules);
        let waits_less = old.mirror == MirrorMode::Required
            && (&old.required_forges, &old.home_forge) != (&new.required_forges, &new.home_forge);
        self.store.replace_config(config);
        self.scheduler.set_max_running(max_running);
        if waits_less {
            // Tasks that waited for their issues are in no queue.
            let store = self.store.clone();
            self.store.shutdown().spawn(async move {
                drop(store.write_retrying(|_, tx| lifecycle::announce_queued(tx)).await)
            });
        }
        Ok(())
    }
}
