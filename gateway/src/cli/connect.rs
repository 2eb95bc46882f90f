//! Finds the gateway that a client command calls, and the credentials for it.

use std::time::{Duration, Instant};

use hopgate_agent_cards::{Binding, Endpoint, Version};
use hopgate_dispatch::StartError;
use hopgate_launchers::remote::{Client, Connection, Credentials, OAuthClient};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use url::Url;

use super::global::Global;
use crate::{
    app::{self, Running},
    config::{Address, ConfigError, ConfigFile},
};

/// How long to wait for another process that holds the data folder to begin listening, or to let go.
const HANDOVER: Duration = Duration::from_secs(30);

/// The running gateway, or else one that lives inside this command.
pub(super) struct Session {
    pub(super) target: Target,
    pub(super) own: Option<Running>,
    purpose: Purpose,
}

/// What a gateway inside a command is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It runs tasks, those that were queued too, and ends when they are done.
    Run,
    /// It reads and changes the ledger, and launches nothing.
    Inspect,
    /// Like `Inspect`, and it may be the data folder's first use.
    Store,
}

impl Session {
    pub(super) async fn open(global: &Global, purpose: Purpose) -> anyhow::Result<Self> {
        let began = Instant::now();
        loop {
            if let Some(target) = Target::find(global)? {
                return Ok(Self { target, own: None, purpose });
            }
            let folder = global.file()?.data_folder();
            // A mistyped folder must not pass for a gateway that has nothing to show.
            anyhow::ensure!(
                purpose != Purpose::Inspect
                    || folder.admin_token()?.is_some()
                    || global.file()?.storage()?.1.is_some(),
                "no gateway has run on {}; start `hopgate serve`, or name one with --url",
                folder.0.display()
            );
            let mut config = global.load()?;
            (config.listen, config.settings.passive) = (([127, 0, 0, 1], 0).into(), purpose != Purpose::Run);
            match app::start(config).await {
                Ok(own) => {
                    if own.is_paused() && purpose == Purpose::Run {
                        eprintln!("· the gateway is paused: tasks wait for `hopgate resume`");
                    }
                    let target = Target::new(global, address("listen", &own.url())?, true, None)?;
                    return Ok(Self { target, own: Some(own), purpose });
                }
                Err(error) if is_in_use(&error) && began.elapsed() < HANDOVER => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Does `work` in a session of its own.
    pub(super) async fn run<T>(
        global: &Global,
        purpose: Purpose,
        work: impl AsyncFnOnce(&Target) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let session = Self::open(global, purpose).await?;
        let done = work(&session.target).await;
        session.close().await;
        done
    }

    pub(super) async fn close(self) {
        drop(self.target);
        match (self.own, self.purpose) {
            (Some(own), Purpose::Run) => own.finish_and_stop().await,
            (Some(own), Purpose::Inspect | Purpose::Store) => own.stop().await,
            (None, _) => {}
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
    is_own: bool,
    _visit: Option<std::fs::File>,
}

impl Target {
    /// The gateway at `--url`, else the one that runs on the data folder, if any does.
    pub(super) fn find(global: &Global) -> anyhow::Result<Option<Self>> {
        let folder = global.file().map(ConfigFile::data_folder);
        if let Some(url) = given(&global.url) {
            let url = address("--url", url)?;
            let own = folder.ok().and_then(|folder| folder.url());
            let is_own = own == Some(url.base().replacen("//localhost:", "//127.0.0.1:", 1));
            return Self::new(global, url, is_own, None).map(Some);
        }
        let folder = folder?;
        let visit = folder.visit();
        folder.url().map(|url| Self::new(global, address("gateway.url", &url)?, true, visit)).transpose()
    }

    /// `is_own` says that it is the data folder's gateway. The admin token goes to no other.
    fn new(
        global: &Global,
        url: Address,
        is_own: bool,
        visit: Option<std::fs::File>,
    ) -> anyhow::Result<Self> {
        let credentials = match credentials(global, &url)? {
            None if is_own => global.file()?.data_folder().admin_token()?.map(Credentials::Token),
            given => given,
        };
        let connection = Connection::new(&url.0, credentials.unwrap_or_default())?;
        Ok(Self { url: url.0, connection, json: global.json, is_own, _visit: visit })
    }

    pub(super) fn is_on_this_machine(&self) -> bool {
        self.is_own || matches!(self.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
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

/// The credentials that the flags give.
fn credentials(global: &Global, url: &Address) -> anyhow::Result<Option<Credentials>> {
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
        return Ok(Some(Credentials::OAuth(client.into())));
    }
    Ok(given(&global.token).map(|token| Credentials::Token(token.into())))
}
