//! The keys of `[agents.NAME]`.

use std::{collections::BTreeMap, path::PathBuf};

use hopgate_launchers::{Sandbox, address::HostList};
use schemars::JsonSchema;
use serde::Deserialize;

use super::mcp::McpTable;
use crate::config::{
    limits::BudgetTable,
    resolver::Named,
    values::{Address, Dollars, List, Name, Secret, SizeLimit, Spanned, Time, Word},
};

pub(super) const REMOTE: &str = "remote";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::config) struct AgentTable {
    /// `claude`, `codex`, `copilot`, `gemini`, `opencode`, `qwen`, `grok`, `antigravity`, `chat`, `remote`,
    /// `echo`, or one of your own. Default: the agent's name.
    pub(super) launcher: Option<Spanned<Name>>,
    /// Shown on the card.
    pub(super) description: Option<String>,
    /// Default: found on PATH.
    pub(super) program: Option<String>,
    /// Default: the CLI's.
    pub(super) model: Option<String>,
    /// Default: the CLI's.
    pub(super) effort: Option<String>,
    /// A secret. It never enters the sandbox. Default: the CLI's own login.
    pub(super) api_key: Option<Secret>,
    /// Where model calls go. Default: the vendor's.
    pub(super) base_url: Option<Address>,
    /// Another login file. Default: the CLI's usual file.
    pub(super) login: Option<PathBuf>,
    /// The secret of its own account on `[forge]`. Default: the system account posts for it.
    pub(super) forge_token: Option<Secret>,
    /// The same for each `[forges.NAME]`, by that name.
    pub(super) forge_tokens: Named<Secret>,
    /// Hosts that it may reach besides its model. Default: none.
    #[schemars(with = "Option<Vec<String>>")]
    pub(super) allow_hosts: Option<HostList>,
    /// More read-only mounts. Default: none.
    pub(super) read_paths: Option<List<PathBuf>>,
    /// Variables for the CLI. The agent can read them. Default: none.
    pub(super) env: Option<BTreeMap<String, String>>,
    pub(super) sandbox: Option<Word<Sandbox>>,
    /// Default: as in the limits table.
    pub(super) turn_timeout: Option<Time>,
    /// Default: as in the limits table.
    pub(super) idle_timeout: Option<Time>,
    pub(super) memory: Option<SizeLimit>,
    pub(super) processes: Option<u64>,
    pub(super) skills: Named<SkillTable>,
    /// No turn may change the workspace. Default: `false`.
    pub(super) read_only: bool,
    /// Whether summonses in its replies count. Default: `true`; for `remote`, `false`.
    pub(super) may_summon: Option<bool>,
    /// The longest that a task waits for a used-up quota to return. Default: `"0"`.
    pub(super) wait_for_quota: Option<Time>,
    /// The agent that takes a task when this one's quota or login fails.
    pub(super) fallback: Option<Spanned<Name>>,
    /// Per day. Default: none.
    pub(super) budget: BudgetTable,
    /// `{ input = 3, cached = 0.3, output = 15 }`: dollars per million tokens, where the CLI reports no
    /// cost.
    pub(super) prices: Option<PricesTable>,
    /// Whether its model is shown the pictures in `/input`. Turn it off for one that reads only text.
    /// Default: `true`.
    pub(super) pictures: Option<bool>,
    pub(super) mcp_servers: Named<McpTable>,
    /// The agent's URL, or its card's.
    pub(super) url: Option<Address>,
    /// A fixed bearer token.
    pub(super) token: Option<Secret>,
    /// `token_url`, `client_id`, `client_secret`, and optionally `scopes`, `audience`, `resource`.
    pub(super) oauth: Option<OAuthTable>,
    /// Send the thread along with the request. Default: `false`.
    pub(super) briefing: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SkillTable {
    pub(super) description: Option<String>,
    pub(super) instruction: String,
    pub(super) read_only: bool,
    pub(super) tags: List<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PricesTable {
    pub(super) input: Dollars,
    pub(super) cached: Option<Dollars>,
    pub(super) output: Dollars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OAuthTable {
    pub(super) token_url: Address,
    pub(super) client_id: String,
    pub(super) client_secret: Secret,
    #[serde(default)]
    pub(super) scopes: List<String>,
    pub(super) audience: Option<String>,
    pub(super) resource: Option<String>,
}

impl AgentTable {
    /// A key that only the other sort of agent has. Ignoring it would hide a mistake.
    pub(super) fn misplaced_key(&self, remote: bool) -> Option<&'static str> {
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
