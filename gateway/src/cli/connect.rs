//! Finds the gateway that a client command calls, and the credentials for it.

use std::time::{Duration, Instant};

use anyhow::Context;
use hopgate_agent_cards::{Binding, Endpoint, Version};
use hopgate_dispatch::StartError;
use hopgate_launchers::remote::{Client, Connection, Credentials, OAuthClient};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use url::Url;

use super::Global;
use crate::{
    config::{Address, ConfigError},
    server::{self, Running},
};

/// How long to wait for another process that holds the data folder to begin listening, or to let go.
const HANDOVER: Duration = Duration::from_secs(30);

/// The running gateway, or else one that lives inside this command.
pub(super) struct Session {
    pub(super) target: Target,
    pub(super) own: Option<Running>,
}

impl Session {
    pub(super) async fn open(global: &Global) -> anyhow::Result<Self> {
        let began = Instant::now();
        loop {
            if let Some(target) = Target::find(global)? {
                return Ok(Self { target, own: None });
            }
            let mut config = global.load()?;
            config.listen = ([127, 0, 0, 1], 0).into();
            match server::start(config).await {
                Ok(own) => {
                    if own.is_paused() {
                        eprintln!("· the gateway is paused: tasks wait for `hopgate resume`");
                    }
                    return Ok(Self { target: Target::running(global)?, own: Some(own) });
                }
                Err(error) if is_in_use(&error) && began.elapsed() < HANDOVER => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) async fn close(self) {
        drop(self.target);
        if let Some(own) = self.own {
            own.finish_and_stop().await;
        }
    }
}

fn is_in_use(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(StartError::Ledger(hopgate_ledger::Error::InUse(_))))
}

/// A gateway to call.
pub(super) struct Target {
    url: Url,
    pub(super) connection: Connection,
    /// Whether to print JSON.
    pub(super) json: bool,
    _visit: Option<std::fs::File>,
}

impl Target {
    /// The gateway at `--url`, else the one that runs on the data folder, if any does.
    pub(super) fn find(global: &Global) -> anyhow::Result<Option<Self>> {
        let (url, visit) = match given(&global.url) {
            Some(url) => (address("--url", url)?, None),
            None => {
                let folder = global.file()?.data_folder();
                let visit = folder.visit();
                let Some(url) = folder.url() else { return Ok(None) };
                (address("gateway.url", &url)?, visit)
            }
        };
        let connection = Connection::new(&url.0, credentials(global, &url)?)?;
        Ok(Some(Self { url: url.0, connection, json: global.json, _visit: visit }))
    }

    pub(super) fn running(global: &Global) -> anyhow::Result<Self> {
        let folder =
            || global.file().map(|file| file.data_folder().0.display().to_string()).unwrap_or_default();
        Self::find(global)?.with_context(|| {
            format!("no gateway runs on {}; start `hopgate serve`, or name one with --url", folder())
        })
    }

    /// A client of one agent, or of the tasks of all.
    pub(super) fn client(&self, agent: Option<&str>) -> Client {
        let url = agent.map_or_else(|| self.url.clone(), |agent| self.at(&["agents", agent]));
        Client::new(self.connection.clone(), Endpoint::new(url, Binding::Rest, Version::V1))
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.connection.request(method, self.at(path)).header("a2a-version", Version::V1.as_str())
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> anyhow::Result<Value> {
        Ok(self.connection.json(self.request(method, path).query(query)).await?)
    }

    fn at(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }
}

/// An empty variable counts as unset.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn address(name: &str, text: &str) -> Result<Address, ConfigError> {
    let local = text.starts_with("localhost:") || text.starts_with("127.0.0.1:");
    let text = if local { format!("http://{text}") } else { text.to_owned() };
    Address::try_from(text).map_err(|problem| ConfigError(format!("{name}: {problem}")))
}

fn credentials(global: &Global, url: &Address) -> anyhow::Result<Credentials> {
    if let Some(id) = given(&global.client_id) {
        let missing = || ConfigError("--client-id needs --client-secret or HOPGATE_CLIENT_SECRET".into());
        let secret = given(&global.client_secret).ok_or_else(missing)?;
        let token_url = address(
            "--token-url",
            given(&global.token_url).unwrap_or(&format!("{}/oauth/token", url.base())),
        )?;
        let mut client = OAuthClient::new(token_url.0, id.to_owned(), secret.into());
        client.scopes =
            given(&global.scope).unwrap_or_default().split_whitespace().map(str::to_owned).collect();
        return Ok(Credentials::OAuth(client.into()));
    }
    if let Some(token) = given(&global.token) {
        return Ok(Credentials::Token(token.into()));
    }
    // The admin token goes to the gateway that wrote it, and to no other.
    let folder = global.file()?.data_folder();
    let own = folder.url().is_some_and(|own| own == url.base().replacen("//localhost:", "//127.0.0.1:", 1));
    Ok(if own {
        folder.admin_token()?.map_or(Credentials::None, Credentials::Token)
    } else {
        Credentials::None
    })
}
