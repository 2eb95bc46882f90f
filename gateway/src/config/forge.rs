//! `[forge]` and `[forges.NAME]`.

use std::{collections::BTreeMap, ops::Range};

use hopgate_dispatch::{ForgeSettings, Settings};
use hopgate_forge_mirror::{App, ForgeKind, ForgeName};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use super::{
    access::ClientConfig,
    agents::AgentConfig,
    resolver::{Named, Resolver},
    source::{ConfigError, suggestion},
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
    /// Where threads without a repository get their issues. `[forge]` needs it, or without that one `[forges.NAME]`.
    audit_repo: Option<String>,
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
    #[serde(alias = "Gitea")]
    Gitea,
    #[serde(alias = "Forgejo")]
    Forgejo,
    #[serde(alias = "GitHub", alias = "Github")]
    GitHub,
    #[serde(alias = "GitLab", alias = "Gitlab")]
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
    /// An agent's `forge_token` and `forge_tokens`.
    pub(super) fn forge_tokens(
        &mut self,
        default: Option<Secret>,
        named: Named<Secret>,
    ) -> Result<BTreeMap<ForgeName, SecretString>, ConfigError> {
        let mut tokens =
            BTreeMap::from_iter(self.optional_secret(default)?.map(|it| (ForgeName::default(), it)));
        for (name, token) in self.named(named)? {
            tokens.insert(ForgeName::stored(name.get_ref()), self.secret(&token)?);
        }
        Ok(tokens)
    }

    /// `[forge]`, and the others in the order of the file. `mentions` is `[clients.forge]`.
    pub(super) fn forges(
        &mut self,
        default: Option<ForgeTable>,
        named: Named<ForgeTable>,
        mentions: Option<&ClientConfig>,
        agents: &[AgentConfig],
    ) -> Result<(Option<ForgeSettings>, Vec<ForgeSettings>), ConfigError> {
        let default = default.map(|table| self.forge(ForgeName::default(), 0..0, table, mentions, agents));
        let (default, mut others) = (default.transpose()?, Vec::new());
        for (written, table) in self.named(named)? {
            let name = written.get_ref().parse::<ForgeName>();
            let name = name.map_err(|error| self.error(&written, format!("`{written}` is {error}")))?;
            others.push(self.forge(name, written.span(), table, mentions, agents)?);
        }
        for agent in agents {
            let is_known = |name: &ForgeName| name.is_default() || others.iter().any(|it| it.name == *name);
            if let Some(name) = agent.forge_tokens.keys().find(|name| !is_known(name)) {
                let problem =
                    format!("`agents.{}.forge_tokens`: {}", agent.name, unknown_forge(name, &others));
                return Err(self.source.error(0..0, problem));
            }
        }
        Ok((default, others))
    }

    /// Refuses a client's or a registry's pattern that no repository can match.
    pub(super) fn check_patterns(
        &self,
        settings: &Settings,
        clients: &[ClientConfig],
    ) -> Result<(), ConfigError> {
        let callers = clients.iter().map(|client| &client.caller).chain(&settings.trigger_caller);
        let callers = callers.chain(settings.all_forges().map(|forge| &forge.caller));
        let of_clients = callers.map(|caller| (format!("clients.{}", caller.client), &caller.repos));
        let of_registries = settings.registries.iter();
        let of_registries =
            of_registries.filter_map(|it| Some((format!("registries.{}", it.name), it.repos.as_ref()?)));
        for (table, patterns) in of_clients.chain(of_registries) {
            if let Some(problem) = patterns.iter().find_map(|pattern| forge_problem(settings, pattern)) {
                return Err(self.source.error(0..0, format!("`{table}.repos`: {problem}")));
            }
        }
        Ok(())
    }

    fn forge(
        &mut self,
        name: ForgeName,
        at: Range<usize>,
        table: ForgeTable,
        mentions: Option<&ClientConfig>,
        agents: &[AgentConfig],
    ) -> Result<ForgeSettings, ConfigError> {
        let (key, is_github) = (name.table(), matches!(table.kind, Kind::GitHub));
        let problem = match (&table.token, &table.app) {
            (_, Some(_)) if !is_github => {
                Some("has `app`, which is for `kind = \"github\"`; set that, or use `token`")
            }
            (Some(_), Some(_)) => Some("has both `token` and `app`; keep one"),
            (None, None) if is_github => Some("needs `token` or `app`"),
            (None, None) => Some("needs `token`, that of the system account"),
            _ if name.is_default() && table.audit_repo.is_none() => {
                Some("needs `audit_repo`, where threads without a repository get their issues")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(self.source.error(at, format!("`[{key}]` {problem}")));
        }
        self.sends_secret_to(&format!("{key}.url"), &table.url);
        let token = self.optional_secret(table.token)?.unwrap_or_default();
        let mut forge =
            ForgeSettings::new(table.url.0, token, table.audit_repo.unwrap_or_default()).named(name);
        forge.kind = match table.kind {
            Kind::Gitea => ForgeKind::Gitea,
            Kind::Forgejo => ForgeKind::Forgejo,
            Kind::GitHub => ForgeKind::GitHub,
            Kind::GitLab => ForgeKind::GitLab,
        };
        if let Some(api_url) = table.api_url {
            self.sends_secret_to(&format!("{key}.api_url"), &api_url);
            forge.api_url = Some(api_url.0);
        }
        if let Some(app) = table.app {
            forge.app = Some(App::new(app.id, self.pem(&app.private_key)?));
        }
        forge.webhook_secret = self.optional_secret(table.webhook_secret)?;
        (forge.repos, forge.people) = (table.repos.0, table.people.0);
        forge.poll_interval = table.poll_interval.map_or(forge.poll_interval, |time| time.0);
        forge.mentions_per_hour = table.mentions_per_hour.unwrap_or(forge.mentions_per_hour);
        (forge.summon_in_quotes, forge.require_mirror) = (table.summon_in_quotes, table.require_mirror);
        forge.agent_tokens = agents
            .iter()
            .filter_map(|agent| Some((agent.name.clone(), agent.forge_tokens.get(&forge.name)?.clone())))
            .collect();
        if let Some(client) = mentions {
            let mut caller = client.caller.clone();
            if !client.lists_repos {
                caller.repos.clone_from(&forge.caller.repos);
            }
            // Whether a mention is a hop depends on its author, not on this client's kind.
            caller.kind = forge.caller.kind;
            caller.id.clone_from(&forge.caller.id);
            forge.caller = caller;
        }
        Ok(forge)
    }
}

/// What is wrong with the forge in front of a repository's name or pattern.
pub(super) fn forge_problem(settings: &Settings, pattern: &str) -> Option<String> {
    let (name, _) = ForgeName::split(pattern);
    let is_known = pattern.starts_with('/')
        || name.is_default()
        || name.as_str().contains('*')
        || settings.forges.iter().any(|forge| forge.name == name);
    (!is_known).then(|| unknown_forge(&name, &settings.forges))
}

fn unknown_forge(name: &ForgeName, known: &[ForgeSettings]) -> String {
    match known {
        [] => format!("unknown forge `{name:.80}`; add a `[forges.{name:.80}]` table"),
        _ => format!(
            "unknown forge `{name:.80}`; {}",
            suggestion(name.as_str(), known.iter().map(|it| it.name.as_str()))
        ),
    }
}
