//! All settings in their checked, ready form. A reload replaces the whole value, so nothing sees half of one.

use std::sync::Arc;

use hopgate_launchers::{Registry, workspace::SigningKey};
use hopgate_ledger::Repository;
use hopgate_memory::Embedder;
use hopgate_tasks::{Error, Result, Rules, rights, text};

use crate::{
    forge::Forges,
    settings::{
        Agent, Cleanup, EnvironmentSettings, MemorySettings, NodeSettings, Pusher, ReceiptSigner,
        RepoSettings,
    },
};

pub(crate) struct Config {
    pub(crate) rules: Rules,
    /// With the workflows. A turn keeps the agent that it began with.
    pub(crate) agents: Vec<Arc<Agent>>,
    pub(crate) repos: Vec<RepoSettings>,
    pub(crate) registries: Vec<Registry>,
    pub(crate) environments: EnvironmentSettings,
    pub(crate) forges: Forges,
    pub(crate) memory: MemorySettings,
    pub(crate) embedder: Arc<Embedder>,
    pub(crate) sandbox_off: bool,
    pub(crate) signing_key: Option<SigningKey>,
    pub(crate) node: NodeSettings,
    pub(crate) cleanup: Cleanup,
    pub(crate) pusher: Option<Arc<dyn Pusher>>,
    pub(crate) receipt_signer: Option<Arc<dyn ReceiptSigner>>,
    pub(crate) approval_notifier: Vec<String>,
}

impl Config {
    pub(crate) fn agent(&self, name: &str) -> Result<Arc<Agent>> {
        let found = self.agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(name));
        found.cloned().ok_or_else(|| Error::UnknownAgent(text::line(name, 80)))
    }

    /// The registries of this repository's set-up, turns and checks.
    pub(crate) fn registries(&self, repo: Option<&Repository>) -> Vec<Registry> {
        let name = repo.map(Repository::to_string).unwrap_or_default();
        let is_listed = |pattern: &String| rights::matches_repo(pattern, &name);
        let applies =
            |registry: &&Registry| registry.repos.as_ref().is_none_or(|repos| repos.iter().any(is_listed));
        self.registries.iter().filter(applies).cloned().collect()
    }
}
