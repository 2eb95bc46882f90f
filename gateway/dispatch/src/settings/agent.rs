//! A published agent: its runner, and what the rules know of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hopgate_launchers::{AgentSpec, Runner};
use hopgate_ledger::{Budget, Thread};
use hopgate_tasks::{AgentRules, Prices, Skill};
use secrecy::SecretString;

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
    /// What its runner was made of. A check of its work gets the same mounts, hosts and limits.
    pub spec: Option<AgentSpec>,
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
            spec: None,
            is_workflow: false,
            listed: true,
        }
    }

    /// Whether its turns in a thread work on a checkout.
    pub(crate) fn has_checkout(&self, thread: &Thread) -> bool {
        let needs = self.runner.needs();
        thread.repository().is_some() && needs.folders && !needs.remote
    }

    /// Whether its turns in a thread may change that checkout.
    pub(crate) fn can_edit(&self, thread: &Thread) -> bool {
        self.has_checkout(thread) && !self.read_only
    }

    pub(crate) fn rules(&self) -> AgentRules {
        AgentRules {
            name: self.name.clone(),
            model: self.spec.as_ref().and_then(|spec| spec.usual_model()).map(Into::into),
            skills: self.skills.clone(),
            budget: self.budget,
            read_only: self.read_only,
            may_summon: self.may_summon,
            listed: self.listed,
            is_workflow: self.is_workflow,
            is_remote: self.runner.needs().remote,
        }
    }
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
