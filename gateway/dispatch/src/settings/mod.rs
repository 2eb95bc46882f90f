//! What a dispatcher is started with. Reading a config file into this is the caller's job.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use hopgate_launchers::{Registry, Runner, workspace::SigningKey};
use secrecy::SecretString;

use crate::{Budget, ForgeSettings, MemorySettings, Policy, Pusher, Workflow};

/// Start from [`Settings::default`] and set the fields.
#[derive(Default)]
#[non_exhaustive]
pub struct Settings {
    /// Holds the ledger and the threads' folders.
    pub data_dir: PathBuf,
    /// A PostgreSQL ledger, which several nodes may share. `None` is SQLite in the data folder.
    pub database_url: Option<SecretString>,
    /// How this node takes part in that.
    pub node: crate::NodeSettings,
    /// When idle threads' folders are removed.
    pub cleanup: crate::Cleanup,
    /// Opens the ledger for a look or an operator's command: nothing is launched, and the forge is not polled.
    pub passive: bool,
    /// Limits that hold for all agents.
    pub limits: Limits,
    /// The published agents.
    pub agents: Vec<Agent>,
    /// Published as agents too.
    pub workflows: Vec<Workflow>,
    /// What holds for all repositories' environments.
    pub environments: crate::EnvironmentSettings,
    /// The operator's word on single repositories.
    pub repos: Vec<crate::RepoSettings>,
    /// The package registries that set-up, turns and checks may read.
    pub registries: Vec<Registry>,
    /// Long-term memory.
    pub memory: MemorySettings,
    /// Whether the gateway's own git commands and checks run without a sandbox.
    pub sandbox_off: bool,
    /// Signs every commit that the gateway writes.
    pub signing_key: Option<SigningKey>,
    /// Where tasks are mirrored.
    pub forge: Option<ForgeSettings>,
    /// Masked wherever they would be stored.
    pub secrets: Vec<SecretString>,
    /// `None` is the built-in policy.
    pub policy: Option<Policy>,
    /// Delivers push notifications.
    pub pusher: Option<Arc<dyn Pusher>>,
    /// A program and its arguments, run for each new approval with the approval as JSON on standard input.
    pub approval_notifier: Vec<String>,
}

/// Limits that hold for all agents. Those of a single turn belong to its runner.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// How many hops run before a person is needed.
    pub hop_cap: u32,
    /// How many tasks run at once.
    pub max_running: u32,
    /// How many tasks of one client may wait in the queue.
    pub max_queued: u32,
    /// How long a repeated message returns its first task. Zero is off.
    pub dedupe_window: Duration,
    /// How long an approval waits.
    pub approval_timeout: Duration,
    /// How many bytes of the thread a turn is briefed with.
    pub briefing_size: usize,
    /// How many bytes of output files one turn may leave, and how large its patch may be.
    pub artifact_size: usize,
    /// How long running turns may go on at shutdown.
    pub drain_timeout: Duration,
    /// What one chain may spend.
    pub chain_budget: Budget,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            hop_cap: 3,
            max_running: 8,
            max_queued: 10_000,
            dedupe_window: Duration::from_hours(7 * 24),
            approval_timeout: Duration::from_hours(24),
            briefing_size: 64 << 10,
            artifact_size: 16 << 20,
            drain_timeout: Duration::from_secs(30),
            chain_budget: Budget::default(),
        }
    }
}

/// A published name and what runs behind it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Agent {
    /// Letters, digits, `-`, `_` and `.`. It matches in any letter case.
    pub name: String,
    /// Takes its turns.
    pub runner: Arc<dyn Runner>,
    /// What callers may ask it for by name.
    pub skills: Vec<Skill>,
    /// Whether every turn leaves the workspace as it is.
    pub read_only: bool,
    /// Whether summonses in its replies count. Off by default for a remote agent.
    pub may_summon: bool,
    /// The longest that a task waits for a quota to return. Zero does not wait.
    pub wait_for_quota: Duration,
    /// The agent that takes a task when this one's quota or login fails.
    pub fallback: Option<String>,
    /// What it may spend in a day.
    pub budget: Budget,
    /// Gives a cost where its CLI reports none.
    pub prices: Option<Prices>,
    /// Whether its model is shown the pictures among its files.
    pub pictures: bool,
    /// More tools for it, by the server's name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// A workflow keeps its state in the ledger, so a restart continues its turn.
    pub(crate) is_workflow: bool,
    /// Whether other agents are told of it.
    pub(crate) listed: bool,
}

impl Agent {
    /// An agent with nothing optional set.
    pub fn new(name: impl Into<String>, runner: Arc<dyn Runner>) -> Self {
        Self {
            name: name.into(),
            may_summon: !runner.needs().remote,
            runner,
            skills: Vec::new(),
            read_only: false,
            wait_for_quota: Duration::ZERO,
            fallback: None,
            budget: Budget::default(),
            prices: None,
            pictures: true,
            mcp_servers: BTreeMap::new(),
            is_workflow: false,
            listed: true,
        }
    }

    pub(crate) fn skill(&self, name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name))
    }
}

/// A named way to use an agent.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Skill {
    /// What callers name.
    pub name: String,
    /// Told to the agent before the request.
    pub instruction: String,
    /// Whether the workspace must stay as it is.
    pub read_only: bool,
}

/// US dollars per million tokens.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Prices {
    /// Input that did not come from a cache.
    pub input: f64,
    /// Input from a cache. `None` costs as much as other input.
    pub cached: Option<f64>,
    /// Output.
    pub output: f64,
}

/// An operator's MCP server. It runs outside the sandbox, so the agent never holds its secrets.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum McpServer {
    /// A program that speaks MCP on standard input and output.
    Command {
        /// The program and its arguments.
        command: Vec<String>,
        /// Its environment, besides `PATH` and `HOME`.
        env: BTreeMap<String, SecretString>,
    },
    /// A server that speaks MCP over HTTP.
    Http {
        /// Its address.
        url: String,
        /// Sent as a bearer token.
        token: Option<SecretString>,
    },
}
