//! `[agents.NAME]` and `[launchers.NAME]`, and the agents that are found when there is no config.

mod mcp;
mod prices;
mod remote;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use hopgate_dispatch::{Agent, Prices, Skill};
use hopgate_launchers::{AgentSpec, Launcher, LauncherSpec, Limits, Runner, Sandbox, address::HostList};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

pub(super) use self::prices::unpriced;
use self::{mcp::McpTable, remote::OAuthTable};
use super::{
    Address, ConfigError, Named, Resolver,
    limits::{BudgetTable, TurnLimits},
    values::{Dollars, List, Name, Secret, SizeLimit, Spanned, Time, Word},
};

const REMOTE: &str = "remote";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentTable {
    /// `claude`, `codex`, `copilot`, `gemini`, `opencode`, `qwen`, `grok`, `antigravity`, `chat`, `remote`,
    /// `echo`, or one of your own. Default: the agent's name.
    launcher: Option<Spanned<Name>>,
    /// Shown on the card.
    description: Option<String>,
    /// Default: found on PATH.
    program: Option<String>,
    /// Default: the CLI's.
    model: Option<String>,
    /// Default: the CLI's.
    effort: Option<String>,
    /// A secret. It never enters the sandbox. Default: the CLI's own login.
    api_key: Option<Secret>,
    /// Where model calls go. Default: the vendor's.
    base_url: Option<Address>,
    /// Another login file. Default: the CLI's usual file.
    login: Option<PathBuf>,
    /// The secret of its own Gitea account. Default: the system account posts for it.
    forge_token: Option<Secret>,
    /// Hosts that it may reach besides its model. Default: none.
    #[schemars(with = "Option<Vec<String>>")]
    allow_hosts: Option<HostList>,
    /// More read-only mounts. Default: none.
    read_paths: Option<List<PathBuf>>,
    /// Variables for the CLI. The agent can read them. Default: none.
    env: Option<BTreeMap<String, String>>,
    sandbox: Option<Word<Sandbox>>,
    /// Default: as in the limits table.
    turn_timeout: Option<Time>,
    /// Default: as in the limits table.
    idle_timeout: Option<Time>,
    memory: Option<SizeLimit>,
    processes: Option<u64>,
    skills: Named<SkillTable>,
    /// No turn may change the workspace. Default: `false`.
    read_only: bool,
    /// Whether summonses in its replies count. Default: `true`; for `remote`, `false`.
    may_summon: Option<bool>,
    /// The longest that a task waits for a used-up quota to return. Default: `"0"`.
    wait_for_quota: Option<Time>,
    /// The agent that takes a task when this one's quota or login fails.
    fallback: Option<Spanned<Name>>,
    /// Per day. Default: none.
    budget: BudgetTable,
    /// `{ input = 3, cached = 0.3, output = 15 }`: dollars per million tokens, where the CLI reports no
    /// cost.
    prices: Option<PricesTable>,
    /// Whether its model is shown the pictures in `/input`. Turn it off for one that reads only text.
    /// Default: `true`.
    pictures: Option<bool>,
    mcp_servers: Named<McpTable>,
    /// The agent's URL, or its card's.
    url: Option<Address>,
    /// A fixed bearer token.
    token: Option<Secret>,
    /// `token_url`, `client_id`, `client_secret`, and optionally `scopes`, `audience`, `resource`.
    oauth: Option<OAuthTable>,
    /// Send the thread along with the request. Default: `false`.
    briefing: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SkillTable {
    description: Option<String>,
    instruction: String,
    read_only: bool,
    tags: List<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PricesTable {
    input: Dollars,
    cached: Option<Dollars>,
    output: Dollars,
}

/// What an agent has unless its table says otherwise.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub(super) limits: Limits,
    pub(super) sandbox: Sandbox,
}

/// A published agent, as the doors and `doctor` know it.
#[derive(Default)]
pub(crate) struct AgentConfig {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) launcher: String,
    pub(crate) skills: Vec<hopgate_agent_cards::Skill>,
    /// `None` for an agent that launches nothing here, such as a remote one.
    pub(crate) spec: Option<AgentSpec>,
    pub(crate) forge_token: Option<SecretString>,
}

impl AgentConfig {
    fn local(spec: AgentSpec) -> Self {
        let description = match spec.launcher.name() {
            "echo" => "Answers with the request itself.".to_owned(),
            _ => format!("Runs tasks with {}.", spec.launcher.title()),
        };
        Self {
            name: spec.name.clone(),
            description,
            launcher: spec.launcher.name().into(),
            spec: Some(spec),
            ..Self::default()
        }
    }

    /// Whether it starts a program outside any sandbox.
    pub(crate) fn unsandboxed(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.sandbox == Sandbox::Off)
            && !matches!(self.launcher.as_str(), "echo" | "chat")
    }
}

type Agents = Vec<(AgentConfig, Agent)>;

impl Resolver<'_> {
    /// Every CLI on PATH, and `echo`.
    pub(super) fn discovered(&mut self, defaults: Defaults) -> Result<Agents, ConfigError> {
        let found = hopgate_launchers::discover().into_iter().map(|found| found.spec);
        let mut agents = Vec::new();
        for mut spec in found.chain(Launcher::built_in("echo").map(|echo| AgentSpec::new("echo", echo))) {
            spec.limits = defaults.limits;
            self.secrets.extend(spec.api_key.clone());
            let agent =
                Agent::new(&spec.name, spec.runner().map_err(|error| ConfigError(error.to_string()))?);
            agents.push((AgentConfig::local(spec), agent));
        }
        Ok(agents)
    }

    pub(super) fn agents(
        &mut self,
        tables: Named<AgentTable>,
        own: Named<LauncherSpec>,
        defaults: Defaults,
    ) -> Result<Agents, ConfigError> {
        let mut launchers =
            Vec::from_iter(Launcher::built_in_names().into_iter().filter_map(Launcher::built_in));
        for (name, spec) in self.named(own)? {
            if name.get_ref() == REMOTE || Launcher::built_in(name.get_ref()).is_some() {
                return Err(
                    self.error(&name, format!("`{name}` is a built-in launcher; give yours another name"))
                );
            }
            let launcher = Launcher::custom(name.get_ref(), &spec, &self.source.path(""));
            launchers.push(launcher.map_err(|error| self.error(&name, error.to_string()))?);
        }
        let tables = self.named(tables)?;
        let names = Vec::from_iter(tables.iter().map(|(name, _)| name.get_ref().clone()));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        tables
            .into_iter()
            .map(|(name, table)| self.agent(&name, table, &launchers, &names, defaults))
            .collect()
    }

    fn agent(
        &mut self,
        name: &Spanned<String>,
        mut table: AgentTable,
        launchers: &[Launcher],
        agents: &[&str],
        defaults: Defaults,
    ) -> Result<(AgentConfig, Agent), ConfigError> {
        // `[agents.claude]` alone means the launcher of that name.
        let wanted =
            table.launcher.take().unwrap_or_else(|| Spanned::new(name.span(), Name(name.get_ref().clone())));
        let wanted = self.known(
            "`launcher`",
            &wanted,
            &Vec::from_iter(launchers.iter().map(Launcher::name).chain([REMOTE])),
        )?;
        if let Some(key) = table.misplaced_key(wanted == REMOTE) {
            return Err(self.error(
                name,
                format!("`{key}` does nothing for the launcher `{wanted}`; take it out of this agent"),
            ));
        }
        let AgentTable { turn_timeout, idle_timeout, memory, processes, .. } = table;
        let defaults = Defaults {
            limits: TurnLimits { turn_timeout, idle_timeout, memory, processes }.over(defaults.limits),
            ..defaults
        };
        let (mut config, runner) = match launchers.iter().find(|launcher| launcher.name() == wanted) {
            Some(launcher) => self.local(name, launcher, &mut table, defaults)?,
            None => self.remote(name, &mut table, defaults.limits)?,
        };
        config.description =
            table.description.filter(|text| !text.trim().is_empty()).unwrap_or(config.description);
        config.forge_token = self.optional_secret(table.forge_token)?;

        let mut agent = Agent::new(name.get_ref(), runner);
        (agent.read_only, agent.budget) = (table.read_only, table.budget.into());
        agent.may_summon = table.may_summon.unwrap_or(agent.may_summon);
        agent.pictures = table.pictures.unwrap_or(agent.pictures);
        agent.wait_for_quota = table.wait_for_quota.map_or(agent.wait_for_quota, |time| time.0);
        agent.fallback = table.fallback.map(|fallback| self.known("agent", &fallback, agents)).transpose()?;
        agent.prices = table.prices.map(|table| {
            let mut prices = Prices::default();
            (prices.input, prices.cached, prices.output) =
                (table.input.0, table.cached.map(|price| price.0), table.output.0);
            prices
        });
        for (name, table) in self.named(table.skills)? {
            let name = name.into_inner();
            let description =
                table.description.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| name.clone());
            let tags = if table.tags.0.is_empty() { vec![name.clone()] } else { table.tags.0 };
            config.skills.push(hopgate_agent_cards::Skill::new(name.clone(), description, tags));
            let mut skill = Skill::default();
            (skill.name, skill.instruction, skill.read_only) = (name, table.instruction, table.read_only);
            agent.skills.push(skill);
        }
        for (name, table) in self.named(table.mcp_servers)? {
            agent.mcp_servers.insert(name.get_ref().clone(), self.mcp_server(&name, table)?);
        }
        Ok((config, agent))
    }

    fn local(
        &mut self,
        name: &Spanned<String>,
        launcher: &Launcher,
        table: &mut AgentTable,
        defaults: Defaults,
    ) -> Result<(AgentConfig, Arc<dyn Runner>), ConfigError> {
        let mut spec = AgentSpec::new(name.get_ref(), launcher.clone());
        spec.program = table.program.as_ref().map(|program| self.program(program));
        (spec.model, spec.effort) =
            (table.model.take(), table.effort.take().map(|effort| effort.to_lowercase()));
        spec.api_key = self.optional_secret(table.api_key.take())?;
        if let (Some(_), Some(url)) = (&spec.api_key, &table.base_url) {
            self.sends_secret_to(&format!("agents.{name}.base_url"), url);
        }
        spec.base_url = table.base_url.take().map(|url| url.0);
        spec.login = table.login.as_ref().map(|path| self.source.path(path));
        spec.allow_hosts = table.allow_hosts.take().unwrap_or_default();
        spec.read_paths =
            table.read_paths.iter().flat_map(|paths| &paths.0).map(|path| self.source.path(path)).collect();
        spec.env = table.env.take().unwrap_or_default();
        (spec.sandbox, spec.limits) =
            (table.sandbox.map_or(defaults.sandbox, |word| word.0), defaults.limits);
        let runner = spec.runner().map_err(|error| self.error(name, error.to_string()))?;
        Ok((AgentConfig::local(spec), runner))
    }

    /// Makes each runner again, with the paths that its sandbox must not show.
    pub(super) fn hide_secrets(
        &self,
        mut configs: Vec<AgentConfig>,
        agents: &mut [Agent],
    ) -> Result<Vec<AgentConfig>, ConfigError> {
        for (config, agent) in configs.iter_mut().zip(agents) {
            if let Some(spec) = &mut config.spec {
                spec.hidden.clone_from(&self.hidden);
                agent.runner = spec.runner().map_err(|error| ConfigError(error.to_string()))?;
            }
        }
        Ok(configs)
    }
}

impl AgentTable {
    /// A key that only the other sort of agent has. Ignoring it would hide a mistake.
    fn misplaced_key(&self, remote: bool) -> Option<&'static str> {
        let for_remote = [
            ("url", self.url.is_some()),
            ("token", self.token.is_some()),
            ("oauth", self.oauth.is_some()),
            ("briefing", self.briefing.is_some()),
        ];
        let for_local = [
            ("program", self.program.is_some()),
            ("api_key", self.api_key.is_some()),
            ("base_url", self.base_url.is_some()),
            ("login", self.login.is_some()),
            ("allow_hosts", self.allow_hosts.is_some()),
            ("read_paths", self.read_paths.is_some()),
            ("env", self.env.is_some()),
            ("sandbox", self.sandbox.is_some()),
            ("memory", self.memory.is_some()),
            ("processes", self.processes.is_some()),
            ("pictures", self.pictures.is_some()),
            ("mcp_servers", !self.mcp_servers.is_empty()),
        ];
        let others = if remote { for_local.as_slice() } else { for_remote.as_slice() };
        others.iter().find(|(_, given)| *given).map(|(key, _)| *key)
    }
}
