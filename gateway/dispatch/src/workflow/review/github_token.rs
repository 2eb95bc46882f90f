//! Finds the gateway user's own token for a GitHub that the config does not name, where `gh` would.

use std::{process::Stdio, time::Duration};

use secrecy::SecretString;
use tokio::process::Command;

use super::setback::{Attempt, stop};

/// A keyring may wait for its password.
const TIME_LIMIT: Duration = Duration::from_mins(2);

/// `host` is as `gh` names it, with its port if it has one.
pub(super) async fn find(host: &str) -> Attempt<SecretString> {
    // A token for github.com must not be sent to another server.
    let variables = if host == "github.com" || host.ends_with(".ghe.com") {
        ["GH_TOKEN", "GITHUB_TOKEN"]
    } else {
        ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
    };
    if let Some(token) = variables.iter().find_map(|name| token_in(&std::env::var(name).ok()?)) {
        return Ok(token);
    }
    // Before 2.17, `gh` has only the second.
    for arguments in
        [&["auth", "token", "--hostname", host][..], &["config", "get", "oauth_token", "--host", host]]
    {
        let mut gh = Command::new("gh");
        gh.args(arguments).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        let Ok(output) = tokio::time::timeout(TIME_LIMIT, gh.output()).await else {
            return stop("`gh` gave no token within two minutes. Unlock its keyring, then resume.");
        };
        let said = output.ok().filter(|output| output.status.success());
        if let Some(token) = said.and_then(|said| token_in(&String::from_utf8_lossy(&said.stdout))) {
            return Ok(token);
        }
    }
    let [variable, _] = variables;
    stop(format!(
        "The origin is on GitHub, which needs a token. Install the `gh` command and run `gh auth login --hostname \
         {host}`, or set `{variable}`."
    ))
}

fn token_in(text: &str) -> Option<SecretString> {
    Some(text.trim()).filter(|token| !token.is_empty()).map(SecretString::from)
}
