//! Makes a [`Config`] of checked settings, with the observers and the workflows' agents in their places.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
};

use hopgate_memory::Embedder;
use hopgate_tasks::{MirrorMode, Policy, Rules, StartError, TaskObserver, mask::Masker};

use crate::{
    config::Config,
    endings::Endings,
    forge::Forges,
    metrics, mirror, push, read_ahead,
    runtime::{Scheduler, placement},
    settings::Settings,
    workflow::{self, Workflows},
};

/// The parts of a [`Config`] that wrong settings can make fail. Making them changes nothing.
pub(crate) struct Parts {
    forges: Forges,
    masker: Masker,
    policy: Policy,
    embedder: Arc<Embedder>,
}

impl Parts {
    /// Takes the forges and the policy out of `settings`. `previous` is the config that a reload replaces.
    pub(crate) fn new(
        settings: &mut Settings,
        models: PathBuf,
        previous: Option<&Config>,
    ) -> Result<Self, StartError> {
        settings.check()?;
        let forges = settings.forge.take().into_iter().chain(std::mem::take(&mut settings.forges));
        let forges = Forges::new(forges, &settings.agents)?;
        let masker = match previous {
            // A secret that has been replaced stays masked, as it may still be valid.
            Some(previous) => previous.rules.masker.with(&settings.secrets)?,
            None => Masker::new(&settings.secrets)?,
        };
        let policy = settings.policy.take().map_or_else(Policy::built_in, Ok)?;
        let source = &settings.memory.embeddings;
        let embedder = match previous.filter(|previous| previous.memory.embeddings == *source) {
            Some(previous) => Arc::clone(&previous.embedder),
            None => Arc::new(
                Embedder::new(source.clone(), &models)
                    .map_err(|error| StartError::Settings(error.to_string()))?,
            ),
        };
        Ok(Self { forges, masker, policy, embedder })
    }

    pub(crate) fn into_config(
        self,
        settings: Settings,
        is_shared: bool,
        scheduler: &Arc<Scheduler>,
        endings: &Arc<Endings>,
        workflows: &Weak<Workflows>,
    ) -> Config {
        let Self { forges, masker, policy, embedder } = self;
        let agents = settings.agents.into_iter().chain(workflow::agents(settings.workflows, workflows));
        let agents: Vec<_> = agents.map(Arc::new).collect();
        let listed = agents.iter().filter(|agent| agent.listed).map(|agent| agent.name.clone()).collect();
        let in_quotes = forges.home().is_some_and(|forge| forge.settings().summon_in_quotes);
        let required = forges.iter().filter(|forge| forge.settings().require_mirror);
        let required_forges = Vec::from_iter(required.map(|forge| forge.name().clone()));
        let mirror = match (forges.is_empty(), required_forges.is_empty()) {
            (true, _) => MirrorMode::Off,
            (false, true) => MirrorMode::On,
            (false, false) => MirrorMode::Required,
        };
        let mut observers: Vec<Arc<dyn TaskObserver>> =
            vec![Arc::new(push::Observer), endings.clone(), Arc::new(metrics::Observer)];
        if !forges.is_empty() {
            observers.push(Arc::new(mirror::Observer));
        }
        if mirror::triggers::Observer::is_needed(&settings.triggers) {
            observers.push(Arc::new(mirror::triggers::Observer));
        }
        if is_shared {
            observers.push(Arc::new(placement::Observer));
            observers.push(Arc::new(read_ahead::Observer(Arc::clone(endings))));
        }
        let rules = Rules {
            limits: settings.limits,
            agents: agents.iter().map(|agent| agent.rules()).collect(),
            policy,
            masker,
            mirror,
            home_forge: forges.home().map(|forge| forge.name().clone()).unwrap_or_default(),
            required_forges,
            is_shared,
            observers,
            summons: Arc::new(mirror::Summons::new(listed, in_quotes)),
            queue: scheduler.clone(),
            triggers: settings.triggers,
            trigger_caller: settings.trigger_caller.unwrap_or_else(hopgate_tasks::triggers::default_caller),
            tracer: settings.tracer,
        };
        Config {
            rules,
            agents,
            forges,
            embedder,
            repos: settings.repos,
            registries: settings.registries,
            environments: settings.environments,
            memory: settings.memory,
            sandbox_off: settings.sandbox_off,
            signing_key: settings.signing_key,
            node: settings.node,
            cleanup: settings.cleanup,
            pusher: settings.pusher,
            receipt_signer: settings.receipt_signer,
            approval_notifier: settings.approval_notifier,
        }
    }
}
