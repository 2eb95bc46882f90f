//! The options that every command takes.

use std::path::PathBuf;

use clap::Args;

use crate::config::{Config, ConfigFile};

#[derive(Args)]
pub(super) struct Global {
    /// The config file. Without one: loopback, every CLI on PATH, and `echo`
    #[arg(long, global = true, env = "HOPGATE_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// The data folder [default: the config's `data_dir`, else ~/.local/share/hopgate]
    #[arg(long, global = true, env = "HOPGATE_DATA_DIR", value_name = "DIR")]
    pub(super) data_dir: Option<PathBuf>,
    /// The gateway to call [default: the one that runs on the data folder]
    #[arg(long, global = true, env = "HOPGATE_URL")]
    pub(super) url: Option<String>,
    /// The bearer token [default: admin.token in the data folder]
    #[arg(long, global = true, env = "HOPGATE_TOKEN", hide_env_values = true)]
    pub(super) token: Option<String>,
    /// Get tokens with OAuth client credentials, as this client
    #[arg(long, global = true, env = "HOPGATE_CLIENT_ID", value_name = "ID")]
    pub(super) client_id: Option<String>,
    /// That client's secret
    #[arg(long, global = true, env = "HOPGATE_CLIENT_SECRET", hide_env_values = true, value_name = "SECRET")]
    pub(super) client_secret: Option<String>,
    /// Where that client gets tokens [default: the gateway's /oauth/token]
    #[arg(long, global = true, env = "HOPGATE_TOKEN_URL", value_name = "URL")]
    pub(super) token_url: Option<String>,
    /// The scopes that it asks for, separated by spaces
    #[arg(long, global = true, env = "HOPGATE_SCOPE", value_name = "SCOPES")]
    pub(super) scope: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
}

impl Global {
    pub(super) fn file(&self) -> anyhow::Result<ConfigFile> {
        Ok(ConfigFile::read(self.config.as_deref(), self.data_dir.as_deref())?)
    }

    pub(super) fn load(&self) -> anyhow::Result<Config> {
        Ok(self.file()?.resolve()?)
    }
}
