//! Which config was read, and whether the commands that it names are there.

use std::{ffi::OsString, path::Path};

use hopgate_dispatch::McpServer;
use secrecy::ExposeSecret;

use super::finding::Finding;
use crate::config::{Config, USUAL_FILE};

pub(super) fn examine(config: &Config) -> Vec<Finding> {
    let mut findings = vec![source(config)];
    findings.extend(config.warnings().into_iter().map(|warning| Finding::warning("config", warning)));
    let path = std::env::var_os("PATH");
    findings.extend(command("approval_notifier", &config.settings.approval_notifier, path.clone()));
    for agent in &config.settings.agents {
        for (name, server) in &agent.mcp_servers {
            if let McpServer::Command { command: words, env } = server {
                let path = env.get("PATH").map(|own| own.expose_secret().into()).or_else(|| path.clone());
                findings.extend(command(
                    &format!("agents.{}.mcp_servers.{name}.command", agent.name),
                    words,
                    path,
                ));
            }
        }
    }
    findings
}

fn source(config: &Config) -> Finding {
    match &config.file {
        Some(file) => Finding::ok("config", format!("read {}", file.display())),
        None if Path::new(USUAL_FILE).exists() => Finding::failed(
            "config",
            format!("./{USUAL_FILE} was not read, so these checks are of the defaults"),
            format!("Run `hopgate --config {USUAL_FILE} doctor`, or set HOPGATE_CONFIG."),
        ),
        None => Finding::ok("config", "none is named, so these checks are of the defaults"),
    }
}

/// The program is found and not run, as a notifier would tell somebody.
fn command(key: &str, words: &[String], path: Option<OsString>) -> Option<Finding> {
    let program = words.first()?;
    let cause = match which::which_in(program, path, ".") {
        Ok(found) => return Some(Finding::ok(key, format!("{} is installed", found.display()))),
        Err(_) if !program.contains('/') => "is not on PATH",
        Err(_) if Path::new(program).exists() => "is not an executable file",
        Err(_) => "does not exist",
    };
    // Arguments may hold a secret.
    Some(match program.split_once(' ').filter(|_| words.len() == 1) {
        Some((first, _)) => Finding::failed(
            key,
            format!("`{first} …` {cause}"),
            "No shell splits it: write it as a list, with the program and each argument in quotes of its own.",
        ),
        None => {
            Finding::failed(key, format!("`{program}` {cause}"), format!("Install it, or correct `{key}`."))
        }
    })
}
