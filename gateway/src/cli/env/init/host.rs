//! Probes the host's programs and its registries. What does not answer in time gives `None`.

use std::{ffi::OsStr, path::Path, process::Stdio, time::Duration};

use hopgate_launchers::address::is_loopback_url;
use tokio::{process::Command, time::timeout};
use url::Url;

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(30);
/// A registry that has not answered by then is taken to need no login.
const REGISTRY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE: usize = 1 << 20;
/// A probe must not make a version manager download anything.
const NO_DOWNLOADS: [(&str, &str); 5] = [
    ("COREPACK_ENABLE_NETWORK", "0"),
    ("GOTOOLCHAIN", "local"),
    ("RUSTUP_AUTO_INSTALL", "0"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_update_notifier", "false"),
];

pub(super) struct Probe(Command);

impl Probe {
    /// It runs outside the checkout, where Yarn, pnpm and Maven would run the checkout's own code.
    pub(super) fn new(program: &str, args: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(args).envs(NO_DOWNLOADS).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        Self(command)
    }

    pub(super) fn within(mut self, folder: &Path) -> Self {
        self.0.current_dir(folder);
        self
    }

    pub(super) fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Takes away the variables that start like this, in any case.
    pub(super) fn without(mut self, prefix: &str) -> Self {
        let names = std::env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| name.to_string_lossy().to_ascii_uppercase().starts_with(prefix)) {
            self.0.env_remove(name);
        }
        self
    }

    /// Its standard output, if it succeeds.
    pub(super) async fn stdout(mut self) -> Option<String> {
        let output = timeout(PROGRAM_TIMEOUT, self.0.output()).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }

    /// All that it prints, however it ends. That may hold a password.
    pub(super) async fn all_output(mut self) -> Option<String> {
        let output = timeout(PROGRAM_TIMEOUT, self.0.output()).await.ok()?.ok()?;
        Some(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }
}

/// What a registry answers to one read.
pub(super) enum Page {
    /// Where redirects ended, and the start of the text.
    Found(Url, String),
    NeedsLogin,
    Unknown,
}

pub(super) async fn read_page(url: &Url) -> Page {
    let read = async {
        let mut client = reqwest::Client::builder().timeout(REGISTRY_TIMEOUT);
        if is_loopback_url(url) {
            client = client.no_proxy();
        }
        let mut response = client.build().ok()?.get(url.clone()).send().await.ok()?;
        if matches!(response.status().as_u16(), 401 | 403) {
            return Some(Page::NeedsLogin);
        }
        response.error_for_status_ref().ok()?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()?.filter(|_| bytes.len() < MAX_PAGE) {
            bytes.extend(chunk);
        }
        Some(Page::Found(response.url().clone(), String::from_utf8_lossy(&bytes).into_owned()))
    };
    read.await.unwrap_or(Page::Unknown)
}
