//! What a dispatcher is started with. Reading a config file into this is the caller's job.

mod agent;
mod cleanup;
mod environments;
mod forge;
mod memory;
mod node;
mod pusher;
mod receipts;
mod workflows;

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

use hopgate_launchers::{Registry, workspace::SigningKey};
use hopgate_ledger::Caller;
use hopgate_tasks::{Limits, Policy, StartError, Tracer, Trigger};
use secrecy::SecretString;

pub use self::{
    agent::{Agent, McpServer},
    cleanup::Cleanup,
    environments::{EnvironmentSettings, RepoSettings},
    forge::ForgeSettings,
    memory::MemorySettings,
    node::NodeSettings,
    pusher::Pusher,
    receipts::{RECEIPT_PREDICATE_TYPE, ReceiptSigner},
    workflows::{Workflow, WorkflowKind},
};

/// Start from [`Settings::default`] and set the fields.
#[derive(Default)]
#[non_exhaustive]
pub struct Settings {
    /// Holds the ledger and the threads' folders.
    pub data_dir: PathBuf,
    /// A PostgreSQL ledger, which several nodes may share. `None` is SQLite in the data folder.
    pub database_url: Option<SecretString>,
    /// How this node takes part in that.
    pub node: NodeSettings,
    /// When idle threads' folders are removed.
    pub cleanup: Cleanup,
    /// Opens the ledger for a look or an operator's command: nothing is launched, and the forge is not polled.
    pub passive: bool,
    /// Limits that hold for all agents.
    pub limits: Limits,
    /// The published agents.
    pub agents: Vec<Agent>,
    /// Published as agents too.
    pub workflows: Vec<Workflow>,
    /// Standing rules that make tasks from forge events, schedules and webhooks.
    pub triggers: Vec<Trigger>,
    /// The client that they run as. `None` is a service with every agent and repository.
    pub trigger_caller: Option<Caller>,
    /// What holds for all repositories' environments.
    pub environments: EnvironmentSettings,
    /// The operator's word on single repositories.
    pub repos: Vec<RepoSettings>,
    /// The package registries that set-up, turns and checks may read.
    pub registries: Vec<Registry>,
    /// Long-term memory.
    pub memory: MemorySettings,
    /// Whether the gateway's own git commands and checks run without a sandbox.
    pub sandbox_off: bool,
    /// Signs every commit that the gateway writes.
    pub signing_key: Option<SigningKey>,
    /// Where tasks are mirrored: the default forge, whose repositories are plain `owner/name`.
    pub forge: Option<ForgeSettings>,
    /// Further forges, each [`ForgeSettings::named`].
    pub forges: Vec<ForgeSettings>,
    /// Masked wherever they would be stored.
    pub secrets: Vec<SecretString>,
    /// `None` is the built-in policy.
    pub policy: Option<Policy>,
    /// Delivers push notifications.
    pub pusher: Option<Arc<dyn Pusher>>,
    /// Takes the spans of tasks. With none, there are no traces.
    pub tracer: Option<Arc<dyn Tracer>>,
    /// Signs receipts. With none, checks have none.
    pub receipt_signer: Option<Arc<dyn ReceiptSigner>>,
    /// A program and its arguments, run for each new approval with the approval as JSON on standard input.
    pub approval_notifier: Vec<String>,
}

impl Settings {
    /// The default forge, if there is one, and then the others.
    pub fn all_forges(&self) -> impl Iterator<Item = &ForgeSettings> {
        self.forge.iter().chain(&self.forges)
    }

    fn check_forges(&self) -> Result<(), StartError> {
        let mut names = HashSet::new();
        let problem = if let Some(twin) = self.all_forges().find(|forge| !names.insert(&forge.name)) {
            format!("two forges are `[{}]`; give each a name of its own", twin.name.table())
        } else if let Some(first) = self.forges.first()
            && self.all_forges().all(|forge| forge.audit_repo.trim().is_empty())
        {
            format!(
                "threads without a repository need a place for their issues; set `{}.audit_repo`",
                first.name.table()
            )
        } else {
            return Ok(());
        };
        Err(StartError::Settings(problem))
    }

    /// Finds what [`Dispatcher::start`](crate::Dispatcher::start) would refuse about the agents and limits, without touching anything.
    pub fn check(&self) -> Result<(), StartError> {
        let wrong = |message: String| Err(StartError::Settings(message));
        if self.limits.max_running == 0 {
            return wrong("`limits.max_running` is 0, so nothing would run; set it to 1 or more".into());
        }
        if self.node.lease < Duration::from_secs(1) || self.node.lease > Duration::from_hours(1) {
            return wrong("`node.lease` must be from 1s to 1h".into());
        }
        let mut names = HashSet::new();
        for name in self
            .agents
            .iter()
            .map(|agent| &agent.name)
            .chain(self.workflows.iter().map(|workflow| &workflow.name))
        {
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
        self.check_forges()?;
        let mut triggers = HashSet::new();
        for trigger in &self.triggers {
            let name = &trigger.name;
            if let Some(problem) = trigger.problem(self.all_forges().next().is_some()) {
                return wrong(problem);
            }
            if let Some(agent) = trigger.agent.as_ref().filter(|agent| !names.contains(&agent.to_lowercase()))
            {
                return wrong(format!(
                    "the `agent` of the trigger `{name}` is `{agent}`; name a configured one"
                ));
            }
            if !triggers.insert(name.to_lowercase()) {
                return wrong(format!(
                    "two triggers are named `{name}` (letter case does not count); rename one"
                ));
            }
        }
        workflows::check(&self.agents, &self.workflows)
    }
}
