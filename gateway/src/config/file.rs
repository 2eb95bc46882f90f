//! The config file as it was written, and the steps that resolve it.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use hopgate_dispatch::{ForgeSettings, Settings};
use hopgate_launchers::{LauncherSpec, Sandbox, address::HostList};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use super::{
    access,
    agents::{self, AgentConfig},
    environments, forge, git, limits, memory,
    outline::Outline,
    registries, repos,
    resolved::Config,
    resolver::{Named, Resolver},
    source::{ConfigError, Source},
    start_only::StartOnly,
    storage, telemetry,
    values::{Address, List, Listen, Name, Secret, Spanned, Word},
    workflows,
};
use crate::{data_folder::DataFolder, text_file::expand_home};

/// What `init` writes. No command reads it unasked, as the current folder may be a stranger's checkout.
pub(crate) const USUAL_FILE: &str = "hopgate.toml";

const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 8700);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "hopgate config")]
pub(super) struct Root {
    /// Port 0 takes a free one. Default: `"127.0.0.1:8700"`.
    listen: Option<Listen>,
    /// What cards and tokens advertise. It may have a path prefix. Default: the listening address.
    public_url: Option<Spanned<Address>>,
    /// Where cards send gRPC clients, as `HOST:PORT`, or "off" to list none. Default: those of `public_url`.
    #[schemars(with = "Option<String>")]
    grpc_address: Option<super::grpc::GrpcAddress>,
    /// `--data-dir` wins. One gateway runs per folder. Default: `$XDG_DATA_HOME/hopgate`, else
    /// `~/.local/share/hopgate`.
    data_dir: Option<PathBuf>,
    /// A PostgreSQL ledger, which several nodes may share. Default: SQLite in the data folder.
    database_url: Option<Secret>,
    node: storage::NodeTable,
    cleanup: storage::CleanupTable,
    /// A Rego file. Default: the built-in one.
    policy: Option<Spanned<PathBuf>>,
    /// Whose card is at `/.well-known/agent-card.json`. Default: the first.
    default_agent: Option<Spanned<Name>>,
    /// `"off"` runs agents and git with all of the gateway user's rights. Default: `"on"`.
    sandbox: Word<Sandbox>,
    /// A command, as a list. It gets each new approval as JSON on standard input.
    approval_notifier: List<String>,
    /// The scopes that cards and OAuth metadata tell clients to ask for. Default: the gateway's own.
    advertised_scopes: List<String>,
    limits: limits::LimitsTable,
    agents: Named<agents::AgentTable>,
    launchers: Named<LauncherSpec>,
    clients: Named<access::ClientTable>,
    issuers: Vec<access::IssuerTable>,
    push: PushTable,
    telemetry: telemetry::TelemetryTable,
    memory: memory::MemoryTable,
    forge: Option<forge::ForgeTable>,
    /// Further forges. A repository on one is `NAME:owner/name`.
    forges: Named<forge::ForgeTable>,
    git: git::GitTable,
    environments: environments::EnvironmentsTable,
    /// By `"owner/name"`, `"owner/*"` or a local repository's path.
    repos: Named<repos::RepoTable>,
    registries: Named<registries::RegistryTable>,
    workflows: Named<workflows::WorkflowTable>,
    triggers: Named<super::triggers::TriggerTable>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct PushTable {
    #[schemars(with = "Option<Vec<String>>")]
    allow_hosts: HostList,
}

/// A config as it was written, or the lack of one.
pub(crate) struct ConfigFile {
    source: Source,
    root: Root,
    data_folder: DataFolder,
}

impl ConfigFile {
    /// `data_dir` is the flag, which wins over the file.
    pub(crate) fn read(path: Option<&Path>, data_dir: Option<&Path>) -> Result<Self, ConfigError> {
        let source = path.map(Source::read).transpose()?.unwrap_or_default();
        let root: Root = source.parse()?;
        let shared = || {
            let set =
                std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
            Some(set.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("hopgate"))
        };
        let folder =
            data_dir.map(expand_home).or_else(|| root.data_dir.as_ref().map(|folder| source.path(folder)));
        let folder = folder.or_else(shared).and_then(|folder| std::path::absolute(folder).ok());
        let folder = folder.ok_or_else(|| {
            ConfigError("there is no place for the data folder; name one with --data-dir".into())
        })?;
        Ok(Self { source, root, data_folder: DataFolder(folder) })
    }

    pub(crate) fn outline(&self) -> Outline {
        Outline::of(&self.source)
    }

    pub(crate) fn data_folder(self) -> DataFolder {
        self.data_folder
    }

    /// The data folder and `database_url`, for commands that need no other secret.
    pub(crate) fn storage(self) -> Result<(PathBuf, Option<SecretString>), ConfigError> {
        Ok((self.data_folder.0, self.root.database_url.map(|url| url.read(&self.source)).transpose()?))
    }

    /// `listen` and one forge, with no secrets but the forges'.
    pub(crate) fn forge(
        self,
        name: &hopgate_forge_mirror::ForgeName,
    ) -> Result<(SocketAddr, Option<ForgeSettings>), ConfigError> {
        let Self { source, root, .. } = self;
        let mut resolver =
            Resolver { source: &source, secrets: Vec::new(), hidden: Vec::new(), cautions: Vec::new() };
        let accounts = resolver.forge_accounts(root.agents)?;
        let listen = root.listen.map_or(DEFAULT_LISTEN, |listen| listen.0);
        let (default, others) = resolver.forges(root.forge, root.forges, None, &accounts)?;
        Ok((listen, default.into_iter().chain(others).find(|forge| forge.name == *name)))
    }

    /// `listen` is the flag, which wins over the file.
    pub(crate) fn with_listen(mut self, listen: Option<Listen>) -> Self {
        self.root.listen = listen.or(self.root.listen);
        self
    }

    pub(crate) fn resolve(self) -> Result<Config, ConfigError> {
        self.resolve_keeping(None)
    }

    /// For a reload, `running` holds what the gateway was started with, which wins over the file.
    pub(crate) fn resolve_keeping(self, running: Option<&StartOnly>) -> Result<Config, ConfigError> {
        let Self { source, root, data_folder } = self;
        let hidden = [data_folder.0.clone()].into_iter().chain(source.file()).collect();
        let mut resolver = Resolver { source: &source, secrets: Vec::new(), hidden, cautions: Vec::new() };
        if let Some(url) = root
            .public_url
            .as_ref()
            .filter(|url| url.get_ref().0.query().or(url.get_ref().0.fragment()).is_some())
        {
            return Err(resolver.error(url, "`public_url` can have a path, but no query or fragment"));
        }
        let defaults = agents::Defaults { limits: root.limits.of_a_turn(), sandbox: root.sandbox.0 };
        let agents = match source.file() {
            Some(_) => resolver.agents(root.agents, root.launchers, defaults)?,
            None => resolver.discovered(defaults)?,
        };
        let mut settings = Settings::default();
        let (mut agents, runnable): (Vec<AgentConfig>, Vec<_>) = agents.into_iter().unzip();
        settings.agents = runnable;
        settings.workflows = resolver.workflows(root.workflows, &mut agents)?;

        let agent_names = Vec::from_iter(agents.iter().map(|agent| agent.name.as_str()));
        let default_agent = match &root.default_agent {
            Some(name) => resolver.known("agent", name, &agent_names)?,
            None => agent_names.first().copied().unwrap_or_default().to_owned(),
        };
        let client_names = Vec::from_iter(root.clients.keys().map(|name| name.get_ref().to_lowercase()));
        let issuers =
            resolver.issuers(root.issuers, &Vec::from_iter(client_names.iter().map(String::as_str)))?;
        let mut clients = resolver.clients(root.clients, &agents, &issuers, !root.triggers.is_empty())?;
        let mentions = clients.extract_if(.., |client| client.name == access::FORGE).next();
        (settings.forge, settings.forges) =
            resolver.forges(root.forge, root.forges, mentions.as_ref(), &agents)?;
        let narrowed =
            clients.extract_if(.., |it| it.name == access::TRIGGERS && !it.has_a_way_in(&issuers)).next();
        let rate = narrowed.as_ref().map_or(0, |client| client.requests_per_minute);
        settings.trigger_caller = narrowed.map(|client| client.caller);
        settings.triggers = resolver.triggers(root.triggers, &settings, rate)?;
        settings.signing_key = resolver.signing_key(root.git)?;
        settings.memory = resolver.memory(root.memory)?;
        let written = StartOnly {
            listen: root.listen.map_or(DEFAULT_LISTEN, |listen| listen.0),
            data_folder,
            database_url_file: root
                .database_url
                .as_ref()
                .and_then(Secret::file)
                .map(|path| source.path(path)),
            database_url: resolver.optional_secret(root.database_url)?,
        };
        let StartOnly { listen, data_folder, database_url, database_url_file } =
            running.map(|running| resolver.keep_running(running, &written)).unwrap_or(written);
        settings.database_url = database_url;
        (settings.node, settings.cleanup) = (resolver.node(root.node, &agent_names)?, root.cleanup.into());
        settings.policy = root.policy.map(|path| resolver.policy(&path)).transpose()?;
        settings.approval_notifier = resolver.command(root.approval_notifier);
        (settings.limits, settings.sandbox_off) =
            (root.limits.of_dispatch(), defaults.sandbox == Sandbox::Off);
        settings.data_dir.clone_from(&data_folder.0);

        // Only now are all secrets' files known, which no sandbox may show.
        let agents = resolver.hide_secrets(agents, &mut settings.agents)?;
        for agent in &mut settings.agents {
            let mut specs = agents.iter().filter_map(|config| config.spec.as_ref());
            agent.spec = specs.find(|spec| spec.name == agent.name).cloned();
        }
        for workflow in &mut settings.workflows {
            workflow.specs = agents.iter().filter_map(|agent| agent.spec.clone()).collect();
        }
        settings.environments = resolver.environments(root.environments, defaults.limits)?;
        settings.registries = resolver.registries(root.registries, defaults.sandbox)?;
        settings.repos = resolver.repos(root.repos, &settings)?;
        resolver.check_patterns(&settings, &clients)?;
        let collector = resolver.collector(root.telemetry);
        settings.secrets = resolver.secrets;
        settings.check().map_err(|error| source.error(0..0, error.to_string()))?;
        let advertised_scopes = root.advertised_scopes.0.iter().flat_map(|scopes| scopes.split_whitespace());
        Ok(Config {
            file: source.file(),
            listen,
            public_url: root.public_url.map(Spanned::into_inner),
            grpc_address: root.grpc_address.unwrap_or_default(),
            data_folder,
            agents,
            default_agent,
            clients,
            issuers,
            advertised_scopes: advertised_scopes.map(str::to_owned).collect(),
            push_hosts: root.push.allow_hosts,
            limits: root.limits.of_connections(),
            streams_per_client: root.limits.streams_per_client,
            token_lifetime: root.limits.token_lifetime(),
            collector,
            settings,
            database_url_file,
            cautions: resolver.cautions,
        })
    }
}
