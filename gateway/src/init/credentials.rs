//! Reads the administrator's password and the system account's token. Neither is ever an argument.

use std::{io::IsTerminal, process::Stdio, time::Duration};

use anyhow::Context;
use hopgate_dispatch::ForgeSettings;
use secrecy::SecretString;

use super::{flags::Init, forge_table::is_like_gitea};
use crate::config::ConfigError;

const PASSWORD_VARIABLE: &str = "HOPGATE_FORGE_PASSWORD";
const TOKEN_VARIABLE: &str = "HOPGATE_FORGE_TOKEN";
const GH_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Credentials {
    /// The password or token of --admin. It is never written.
    pub(super) admin: Option<SecretString>,
    /// The system account's, to keep.
    pub(super) token: Option<SecretString>,
}

impl Credentials {
    /// If both come on standard input, the administrator's is first.
    pub(super) async fn read(flags: &Init, forge: &ForgeSettings) -> anyhow::Result<Self> {
        let kind = forge.kind;
        let (asked, needed) =
            if is_like_gitea(kind) { ("password or token", "password") } else { ("token", "token") };
        let mut credentials = Self { admin: None, token: None };
        if let Some(admin) = &flags.admin {
            let password = match std::env::var(PASSWORD_VARIABLE) {
                _ if flags.password_stdin => next_line()?,
                Ok(set) => Some(set),
                Err(_) => ask(&format!("{kind} {asked} of {admin}"))?,
            };
            let missing =
                format!("{admin}'s {needed} is needed; set {PASSWORD_VARIABLE}, or pass --password-stdin");
            // A password may start or end with a space.
            let password = password.map(|it| if is_like_gitea(kind) { it } else { tidy(&it) });
            credentials.admin =
                Some(password.filter(|it| !it.is_empty()).ok_or(ConfigError(missing))?.into());
        }
        if flags.brings_token() {
            let token = match std::env::var(TOKEN_VARIABLE) {
                _ if flags.gh_token => Some(from_gh(forge).await?),
                Ok(set) => Some(set),
                Err(_) if std::io::stdin().is_terminal() => {
                    ask(&format!("{kind} token of the system account"))?
                }
                Err(_) => next_line()?,
            };
            let missing =
                format!("the system account's token is needed; set {TOKEN_VARIABLE}, or pipe it in");
            let token = token.as_deref().map(tidy).filter(|token| !token.is_empty());
            credentials.token = Some(token.ok_or(ConfigError(missing))?.into());
        }
        Ok(credentials)
    }
}

fn tidy(token: &str) -> String {
    token.trim_start_matches('\u{feff}').trim().to_owned()
}

fn next_line() -> anyhow::Result<Option<String>> {
    std::io::stdin().lines().next().transpose().context("cannot read standard input")
}

/// `None` if there is no terminal.
fn ask(what: &str) -> anyhow::Result<Option<String>> {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(None);
    }
    eprint!("{what}: ");
    Ok(Some(console::Term::stderr().read_secure_line()?))
}

async fn from_gh(forge: &ForgeSettings) -> anyhow::Result<String> {
    let host = forge.url.authority().rsplit('@').next().unwrap_or_default();
    let mut gh = tokio::process::Command::new("gh");
    gh.args(["auth", "token", "--hostname", host]).stdin(Stdio::null()).kill_on_drop(true);
    let output =
        tokio::time::timeout(GH_TIMEOUT, gh.output()).await.context("`gh auth token` did not end")?;
    let output = output.context("cannot run `gh`; install it, or give a token with --with-token")?;
    anyhow::ensure!(
        output.status.success(),
        "`gh` has no token for {host}; run `gh auth login --hostname {host}`"
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
