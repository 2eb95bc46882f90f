//! `[agents.NAME]` and `[launchers.NAME]`, and the agents that are found when there is no config.

mod mcp;
mod published;
mod remote;
mod table;

use std::sync::Arc;

use hopgate_dispatch::{Agent, Prices, Skill};
use hopgate_launchers::{AgentSpec, Launcher, LauncherSpec, Limits, Runner, Sandbox};

pub(crate) use self::published::AgentConfig;
pub(super) use self::table::AgentTable;
use self::table::REMOTE;
use super::{
    limits::TurnLimits,
    resolver::{Named, Resolver},
    source::ConfigError,
    values::{Name, Spanned},
};

/// What an agent has unless its table says otherwise.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub(super) limits: Limits,
    pub(super) sandbox: Sandbox,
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

    /// The agents with only their names and their accounts' tokens.
    pub(super) fn forge_accounts(
        &mut self,
        tables: Named<AgentTable>,
    ) -> Result<Vec<AgentConfig>, ConfigError> {
        let mut agents = Vec::new();
        for (name, table) in self.named(tables)? {
            let forge_tokens = self.forge_tokens(table.forge_token, table.forge_tokens)?;
            agents.push(AgentConfig { forge_tokens, ..AgentConfig::new(name.get_ref(), "", "") });
        }
        Ok(agents)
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
        config.forge_tokens = self.forge_tokens(table.forge_token, table.forge_tokens)?;

        let mut agent = Agent::new(name.get_ref(), runner);
        (agent.read_only, agent.budget) = (table.read_only, table.budget.into());
        agent.may_summon = table.may_summon.unwrap_or(agent.may_summon);
        agent.pictures = table.pictures.unwrap_or(agent.pictures);
        agent.wait_for_quota = table.wait_for_quota.map_or(agent.wait_for_quota, |time| time.0);
        agent.fallback = table.fallback.map(|fallback| self.known("agent", &fallback, agents)).transpose()?;
        agent.prices = table
            .prices
            .map(|table| Prices::new(table.input.0, table.cached.map(|price| price.0), table.output.0));
        for (name, table) in self.named(table.skills)? {
            let name = name.into_inner();
            let description =
                table.description.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| name.clone());
            let tags = if table.tags.0.is_empty() { vec![name.clone()] } else { table.tags.0 };
            config.skills.push(hopgate_agent_cards::Skill::new(name.clone(), description, tags));
            agent.skills.push(Skill::new(name, table.instruction, table.read_only));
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
