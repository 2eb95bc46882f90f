//! An agent's config, and the runner that follows from it.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc, time::Duration};

use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    Launcher, Runner, Sandbox,
    address::HostList,
    chat::Chat,
    cli::Cli,
    echo::Echo,
    table::{Kind, Row},
};

const MAX_NAME: usize = 200;

/// Everything that decides how an agent runs. Start from [`AgentSpec::new`] and set the fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentSpec {
    /// The agent's name, for messages.
    pub name: String,
    /// How to start it.
    pub launcher: Launcher,
    /// Replaces the launcher's program. A bare name is looked up on `PATH`.
    pub program: Option<PathBuf>,
    /// The model, unless a turn names one.
    pub model: Option<String>,
    /// The reasoning effort, unless a turn names one.
    pub effort: Option<String>,
    /// Stays in the gateway, whose proxy adds it to calls to `base_url`.
    pub api_key: Option<SecretString>,
    /// Where model calls go. The default is the vendor's.
    pub base_url: Option<Url>,
    /// The login file to lend when there is no key. The default is the CLI's own, in the gateway's home.
    pub login: Option<PathBuf>,
    /// What the agent may reach besides its model.
    pub allow_hosts: HostList,
    /// More paths of the host that it may read.
    pub read_paths: Vec<PathBuf>,
    /// Paths that it must not see even if a mount covers them, such as the gateway's data.
    pub hidden: Vec<PathBuf>,
    /// More environment variables. The agent can read them.
    pub env: BTreeMap<String, String>,
    /// Whether it runs in the sandbox.
    pub sandbox: Sandbox,
    /// What one turn may take.
    pub limits: Limits,
    /// Where `api_key` came from, for an agent that has no config.
    pub(crate) key_variable: Option<String>,
}

/// What one turn may take. `None` is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// From its start to its end.
    pub turn_timeout: Option<Duration>,
    /// Without progress.
    pub idle_timeout: Option<Duration>,
    /// Bytes of standard output and standard error together.
    pub output_size: u64,
    /// Bytes in one event. A longer one is skipped.
    pub line_size: u64,
    /// Bytes of memory, for all its processes together.
    pub memory: Option<u64>,
    /// Processes and threads.
    pub processes: Option<u64>,
    /// Bytes on disk, in the files that it makes or changes.
    pub disk: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            turn_timeout: Some(Duration::from_secs(60 * 60)),
            idle_timeout: Some(Duration::from_secs(20 * 60)),
            output_size: 64 << 20,
            line_size: 8 << 20,
            memory: Some(8 << 30),
            processes: Some(4096),
            disk: Some(20 << 30),
        }
    }
}

/// A config that cannot work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpecError {
    /// In a user's launcher.
    #[error("launcher `{name}`: {problem}")]
    Launcher {
        /// The launcher.
        name: String,
        /// What is wrong, and what to change.
        problem: String,
    },
    /// In an agent.
    #[error("agent `{name}`: {problem}")]
    Agent {
        /// The agent.
        name: String,
        /// What is wrong, and what to change.
        problem: String,
    },
}

/// Who pays for an agent's model calls.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Payer {
    /// The agent's `api_key`.
    Key,
    /// The key in this variable of the gateway's environment.
    Variable(String),
    /// The CLI's login in this file.
    Login(PathBuf),
    /// What this variable of the agent's own `env` holds, such as a subscription's token.
    Environment(String),
    /// It needs no key, as far as the gateway knows.
    Nobody,
    /// It needs a key or a login, and has neither.
    Missing,
}

impl fmt::Display for Payer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key => write!(f, "its api_key"),
            Self::Variable(name) => write!(f, "the key in {name}"),
            Self::Login(file) => write!(f, "the login in {}", file.display()),
            Self::Environment(name) => write!(f, "{name} in its `env`"),
            Self::Nobody => write!(f, "nobody (it is given no key)"),
            Self::Missing => write!(f, "nobody yet (it has no login and no key)"),
        }
    }
}

impl AgentSpec {
    /// An agent with every default.
    pub fn new(name: &str, launcher: Launcher) -> Self {
        Self {
            name: name.to_owned(),
            launcher,
            program: None,
            model: None,
            effort: None,
            api_key: None,
            base_url: None,
            login: None,
            allow_hosts: HostList::default(),
            read_paths: Vec::new(),
            hidden: Vec::new(),
            env: BTreeMap::new(),
            sandbox: Sandbox::On,
            limits: Limits::default(),
            key_variable: None,
        }
    }

    /// Checks the config and makes its runner. The program and login are looked for at each turn, not here.
    pub fn runner(&self) -> Result<Arc<dyn Runner>, SpecError> {
        self.check_values().map_err(|problem| SpecError::Agent { name: self.name.clone(), problem })?;
        Ok(match &self.launcher.kind {
            Kind::Echo => Arc::new(Echo),
            Kind::Chat => Arc::new(Chat(Arc::new(self.clone()))),
            Kind::Cli(row) => Arc::new(Cli::new(self.clone(), row.clone())),
        })
    }

    /// Whether its turns need bubblewrap.
    pub fn is_sandboxed(&self) -> bool {
        self.row().is_some() && self.sandbox == Sandbox::On
    }

    /// Who would pay for a turn that started now.
    pub fn payer(&self) -> Payer {
        let needs_one = self.row().is_some_and(|row| row.custom.is_none()) && self.base_url.is_none();
        match self.login_file() {
            _ if self.api_key.is_some() => self.key_variable.clone().map_or(Payer::Key, Payer::Variable),
            Some(file) if self.is_login(&file) => Payer::Login(file),
            _ if self.login.is_some() => Payer::Missing,
            _ if needs_one => {
                let is_credential = |name: &&String| name.ends_with("_TOKEN") || name.ends_with("_KEY");
                self.env.keys().find(is_credential).cloned().map_or(Payer::Missing, Payer::Environment)
            }
            _ => Payer::Nobody,
        }
    }

    pub(crate) fn row(&self) -> Option<&Row> {
        match &self.launcher.kind {
            Kind::Cli(row) => Some(row),
            Kind::Echo | Kind::Chat => None,
        }
    }

    fn check_values(&self) -> Result<(), String> {
        let row = self.row();
        for (key, value) in [("model", &self.model), ("effort", &self.effort)] {
            value.as_deref().map_or(Ok(()), |value| check_name(key, value))?;
        }
        if let Some(key) = &self.api_key {
            let key = key.expose_secret().trim();
            if key.is_empty() || HeaderValue::from_str(key).is_err() {
                return Err("`api_key` is empty or holds a line break".into());
            }
            if row.is_some_and(|row| row.custom.is_none() && row.base_url.is_none()) {
                return Err(format!("{} takes no `api_key`: use its login", self.launcher.title()));
            }
            if row.is_some_and(|row| row.base_url.is_none()) && self.base_url.is_none() {
                return Err("`api_key` needs `base_url`, the one address that the key is sent to".into());
            }
        }
        if self.base_url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
            return Err("`base_url` must start with https:// or http://".into());
        }
        if matches!(self.launcher.kind, Kind::Chat) && self.base_url.is_none() {
            return Err("`chat` needs `base_url`, such as \"http://127.0.0.1:11434/v1\"".into());
        }
        if self.login.is_some() && row.is_none_or(|row| row.login.is_none()) {
            return Err(
                "`login` needs a launcher that says where its login file goes: set `login` there too".into(),
            );
        }
        match self
            .env
            .iter()
            .find(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0'))
        {
            Some((name, _)) => Err(format!("`{name}` in `env` is no valid environment variable")),
            None => Ok(()),
        }
    }
}

/// Models, efforts and session ids come from callers and agents, and go into arguments and settings.
pub(crate) fn check_name(what: &str, value: &str) -> Result<(), String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "._:/@+=[]-".contains(c);
    if value.is_empty() || value.len() > MAX_NAME || value.starts_with('-') || !value.chars().all(fits) {
        return Err(format!(
            "the {what} must be 1 to {MAX_NAME} letters, digits or `._:/@+=[]-`, and not start with a dash"
        ));
    }
    Ok(())
}
