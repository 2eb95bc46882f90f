//! What a user installs and reads: the release archive, the service, the reverse proxy and the manual.

mod archive;
mod container;
mod manual;
mod nginx;
mod reader;
mod service;
mod tutorial;

use crate::support::tools;

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A shell script that stops at its first failure, with the system's programs on PATH.
fn bash(script: &str) -> tokio::process::Command {
    let mut command = tools::command("/bin/bash");
    command.args(["-euo", "pipefail", "-c", script]).env("PATH", SYSTEM_PATH);
    command
}

fn example(name: &str) -> String {
    std::fs::read_to_string(tools::project("examples").join(name)).unwrap()
}
