//! The config file: read, checked, and turned into what each part of the gateway is started with.
//!
//! Reading has two steps. [`ConfigFile`] is the parsed text, which is all that a client command needs.
//! [`ConfigFile::resolve`] then looks up secrets and checks the names against each other.

mod access;
mod agents;
mod environments;
mod forge;
mod git;
mod limits;
mod memory;
mod registries;
mod repos;
mod schema;
mod source;
mod storage;
mod values;
mod workflows;

pub(crate) use limits::ConnectionLimits;
use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

pub(crate) use access::{ClientConfig, Holder, IssuerConfig};
pub(crate) use agents::AgentConfig;
use hopgate_dispatch::{Policy, Settings};
use hopgate_launchers::{LauncherSpec, Sandbox, address::HostList};
pub(crate) use schema::schema;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use source::Source;
pub(crate) use source::{ConfigError, expand_home, read_text, suggestion};
pub(crate) use values::{Address, Listen};
use values::{List, Name, Secret, Spanned, Word};
pub(crate) use workflows::BUILT_IN_LOOP;

use crate::data_folder::DataFolder;

/// What `init` writes. No command reads it unasked, as the current folder may be a stranger's checkout.
pub(crate) const USUAL_FILE: &str = "hopgate.toml";
const DEFAULT_PORT: u16 = 8700;

/// Tables by name, such as all of `[agents.NAME]`.
type Named<T> = BTreeMap<Spanned<String>, T>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "hopgate config")]
struct Root {
    /// Port 0 takes a free one. Default: `"127.0.0.1:8700"`.
    listen: Option<Listen>,
    /// What cards and tokens advertise. It may have a path prefix. Default: the listening address.
    public_url: Option<Spanned<Address>>,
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
    limits: limits::LimitsTable,
    agents: Named<agents::AgentTable>,
    launchers: Named<LauncherSpec>,
    clients: Named<access::ClientTable>,
    issuers: Vec<access::IssuerTable>,
    push: PushTable,
    memory: memory::MemoryTable,
    forge: Option<forge::ForgeTable>,
    git: git::GitTable,
    environments: environments::EnvironmentsTable,
    /// By `"owner/name"`, `"owner/*"` or a local repository's path.
    repos: Named<repos::RepoTable>,
    registries: Named<registries::RegistryTable>,
    workflows: Named<workflows::WorkflowTable>,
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

/// A config that is fit to start a gateway.
pub(crate) struct Config {
    pub(crate) listen: SocketAddr,
    pub(crate) public_url: Option<Address>,
    pub(crate) data_folder: DataFolder,
    pub(crate) agents: Vec<AgentConfig>,
    pub(crate) default_agent: String,
    pub(crate) clients: Vec<ClientConfig>,
    pub(crate) issuers: Vec<IssuerConfig>,
    pub(crate) push_hosts: HostList,
    pub(crate) limits: ConnectionLimits,
    pub(crate) streams_per_client: usize,
    pub(crate) token_lifetime: Duration,
    /// All that dispatch is started with, but for the pusher.
    pub(crate) settings: Settings,
    /// What is allowed but probably not meant.
    cautions: Vec<String>,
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

    pub(crate) fn data_folder(self) -> DataFolder {
        self.data_folder
    }

    /// The data folder and `database_url`, for commands that need no other secret.
    pub(crate) fn storage(self) -> Result<(PathBuf, Option<SecretString>), ConfigError> {
        Ok((self.data_folder.0, self.root.database_url.map(|url| url.read(&self.source)).transpose()?))
    }

    pub(crate) fn resolve(self) -> Result<Config, ConfigError> {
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
        let mut clients = resolver.clients(root.clients, &agents, &issuers)?;
        let mentions = clients.extract_if(.., |client| client.name == access::FORGE).next();
        settings.forge = resolver.forge(root.forge, mentions, &agents)?;
        settings.signing_key = resolver.signing_key(root.git)?;
        settings.memory = resolver.memory(root.memory)?;
        settings.database_url = resolver.optional_secret(root.database_url)?;
        (settings.node, settings.cleanup) = (resolver.node(root.node, &agent_names)?, root.cleanup.into());
        settings.policy = root.policy.map(|path| resolver.policy(&path)).transpose()?;
        settings.approval_notifier = resolver.command(root.approval_notifier);
        (settings.limits, settings.sandbox_off) =
            (root.limits.of_dispatch(), defaults.sandbox == Sandbox::Off);
        settings.data_dir.clone_from(&data_folder.0);

        // Only now are all secrets' files known, which no sandbox may show.
        let agents = resolver.hide_secrets(agents, &mut settings.agents)?;
        for workflow in &mut settings.workflows {
            workflow.specs = agents.iter().filter_map(|agent| agent.spec.clone()).collect();
        }
        settings.environments = resolver.environments(root.environments, defaults.limits)?;
        settings.registries = resolver.registries(root.registries, defaults.sandbox)?;
        settings.repos = resolver.repos(root.repos)?;
        settings.secrets = resolver.secrets;
        settings.check().map_err(|error| source.error(0..0, error.to_string()))?;
        Ok(Config {
            listen: root.listen.map_or(([127, 0, 0, 1], DEFAULT_PORT).into(), |listen| listen.0),
            public_url: root.public_url.map(Spanned::into_inner),
            data_folder,
            agents,
            default_agent,
            clients,
            issuers,
            push_hosts: root.push.allow_hosts,
            limits: root.limits.of_connections(),
            streams_per_client: root.limits.streams_per_client,
            token_lifetime: root.limits.token_lifetime(),
            settings,
            cautions: resolver.cautions,
        })
    }
}

impl Config {
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.cautions.clone();
        warnings.extend(agents::unpriced(self));
        if !self.listen.ip().is_loopback()
            && self.public_url.as_ref().is_none_or(|url| url.0.scheme() != "https")
        {
            warnings.push(format!(
                "{} is reachable beyond this machine, and tokens would travel unencrypted; \
                 put a proxy that ends TLS in front, and set `public_url` to its https address",
                self.listen
            ));
        }
        if self.agents.is_empty() {
            warnings.push(
                "the config lists no agents, so none is published; add an `[agents.NAME]` table".into(),
            );
        }
        let bare = self.agents.iter().filter(|agent| agent.unsandboxed());
        warnings.extend(bare.map(|agent| {
            format!("the sandbox is off for `{}`: it can read and change all that this user can", agent.name)
        }));
        warnings
    }
}

/// Turns tables into settings, and keeps track of the secrets that it meets.
struct Resolver<'a> {
    source: &'a Source,
    secrets: Vec<SecretString>,
    /// The files and folders that hold them.
    hidden: Vec<PathBuf>,
    cautions: Vec<String>,
}

impl Resolver<'_> {
    fn error<T>(&self, at: &Spanned<T>, message: impl AsRef<str>) -> ConfigError {
        self.source.error(at.span(), message)
    }

    fn secret(&mut self, secret: &Secret) -> Result<SecretString, ConfigError> {
        let value = secret.read(self.source)?;
        self.hidden.extend(secret.file().map(|path| self.source.path(path)));
        self.secrets.push(value.clone());
        Ok(value)
    }

    fn optional_secret(&mut self, secret: Option<Secret>) -> Result<Option<SecretString>, ConfigError> {
        secret.map(|secret| self.secret(&secret)).transpose()
    }

    /// Warns if a secret would travel to `address` in the clear.
    fn sends_secret_to(&mut self, key: &str, address: &Address) {
        if address.is_exposed() {
            self.cautions
                .push(format!("`{key}` is plain HTTP, so secrets travel unencrypted to {}", address.base()));
        }
    }

    /// The tables in the order of the file, with their names checked and in lower case.
    fn named<T>(&self, tables: Named<T>) -> Result<Vec<(Spanned<String>, T)>, ConfigError> {
        let mut tables = Vec::from_iter(tables);
        tables.sort_by_key(|(name, _)| name.span().start);
        let mut seen = std::collections::HashSet::new();
        for (name, _) in &mut tables {
            *name.get_mut() =
                Name::try_from(name.get_ref().clone()).map_err(|problem| self.error(name, problem))?.0;
            if !seen.insert(name.get_ref().clone()) {
                return Err(self.error(
                    name,
                    format!("`{name}` is named twice (letter case does not count); rename one"),
                ));
            }
        }
        Ok(tables)
    }

    fn known(&self, what: &str, name: &Spanned<Name>, known: &[&str]) -> Result<String, ConfigError> {
        let Name(word) = name.get_ref();
        if known.contains(&word.as_str()) {
            return Ok(word.clone());
        }
        Err(self.error(name, format!("unknown {what} `{word}`; {}", suggestion(word, known.iter().copied()))))
    }

    /// A bare name stays as it is, to be found on PATH.
    fn program(&self, program: &str) -> PathBuf {
        if program.contains('/') { self.source.path(program) } else { program.into() }
    }

    fn command(&self, List(mut words): List<String>) -> Vec<String> {
        if let Some(program) = words.first_mut() {
            *program = self.program(program).to_string_lossy().into_owned();
        }
        words
    }

    fn policy(&self, written: &Spanned<PathBuf>) -> Result<Policy, ConfigError> {
        let path = self.source.path(written.get_ref());
        let rego = read_text(&path)
            .map_err(|error| self.error(written, format!("cannot read {}: {error}", path.display())))?;
        Policy::new(&path.file_name().unwrap_or_default().to_string_lossy(), &rego)
            .map_err(|error| self.error(written, error.to_string()))
    }
}
