//! `[forge]`.

use hopgate_dispatch::ForgeSettings;
use hopgate_forge_mirror::{App, ForgeKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::ClientConfig,
    agents::AgentConfig,
    resolver::Resolver,
    source::ConfigError,
    values::{Address, List, Secret, Time},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ForgeTable {
    /// Default: `"gitea"`.
    #[serde(default)]
    kind: Kind,
    url: Address,
    /// Default: follows from `kind` and `url`.
    api_url: Option<Address>,
    /// The system account's. Or, on GitHub, set `app`.
    token: Option<Secret>,
    /// The GitHub App that is the system account.
    app: Option<AppTable>,
    /// Without it, only the poller finds mentions.
    webhook_secret: Option<Secret>,
    /// Where threads without a repository get their issues.
    audit_repo: String,
    /// Where mentions count: `owner/name` or `owner/*`. Default: none.
    #[serde(default)]
    repos: List<String>,
    /// Who may summon: users, and teams as `organisation/team`. Default: none.
    #[serde(default)]
    people: List<String>,
    /// `"0"` is never. Default: `"30s"`.
    poll_interval: Option<Time>,
    /// Tasks that one person may ask for. 0 is no limit. Default: 300.
    mentions_per_hour: Option<u32>,
    /// Default: `false`.
    #[serde(default)]
    summon_in_quotes: bool,
    /// A task waits for its issue before it launches. Default: `false`.
    #[serde(default)]
    require_mirror: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ForgeKind")]
enum Kind {
    #[default]
    Gitea,
    Forgejo,
    GitHub,
    GitLab,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AppTable {
    id: u64,
    /// As GitHub gives it: PEM.
    private_key: Secret,
}

impl Resolver<'_> {
    /// `mentions` is `[clients.forge]`.
    pub(super) fn forge(
        &mut self,
        table: Option<ForgeTable>,
        mentions: Option<ClientConfig>,
        agents: &[AgentConfig],
    ) -> Result<Option<ForgeSettings>, ConfigError> {
        let Some(table) = table else { return Ok(None) };
        self.sends_secret_to("forge.url", &table.url);
        let token = self.optional_secret(table.token)?.unwrap_or_default();
        let mut forge = ForgeSettings::new(table.url.0, token, table.audit_repo);
        forge.kind = match table.kind {
            Kind::Gitea => ForgeKind::Gitea,
            Kind::Forgejo => ForgeKind::Forgejo,
            Kind::GitHub => ForgeKind::GitHub,
            Kind::GitLab => ForgeKind::GitLab,
        };
        if let Some(api_url) = table.api_url {
            self.sends_secret_to("forge.api_url", &api_url);
            forge.api_url = Some(api_url.0);
        }
        if let Some(app) = table.app {
            forge.app = Some(App::new(app.id, self.secret(&app.private_key)?));
        }
        forge.webhook_secret = self.optional_secret(table.webhook_secret)?;
        (forge.repos, forge.people) = (table.repos.0, table.people.0);
        forge.poll_interval = table.poll_interval.map_or(forge.poll_interval, |time| time.0);
        forge.mentions_per_hour = table.mentions_per_hour.unwrap_or(forge.mentions_per_hour);
        (forge.summon_in_quotes, forge.require_mirror) = (table.summon_in_quotes, table.require_mirror);
        forge.agent_tokens = agents
            .iter()
            .filter_map(|agent| Some((agent.name.clone(), agent.forge_token.clone()?)))
            .collect();
        if let Some(ClientConfig { mut caller, .. }) = mentions {
            // Whether a mention is a hop depends on its author, not on this client's kind.
            caller.kind = forge.caller.kind;
            forge.caller = caller;
        }
        Ok(Some(forge))
    }
}
