//! Fake CLIs: shell scripts that run in the real sandbox.
//!
//! The functions that give TOML end inside the agent's table, so a test can append more keys.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde_json::{Value, json};

use super::{tools::scratch, unique};

static GATES: LazyLock<PathBuf> = LazyLock::new(|| scratch("gates"));

/// An executable `sh` script called `name`, alone in its folder.
pub fn fake_cli(name: &str, script: &str) -> PathBuf {
    let program = scratch("fake").join(name);
    // A child writes it. A file that we held open while another test forked would be "busy" when run.
    let mut writer = Command::new("sh")
        .args(["-c", r#"cat >"$0" && chmod 755 "$0""#])
        .arg(&program)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    write!(writer.stdin.take().unwrap(), "#!/bin/sh\n{script}\n").unwrap();
    assert!(writer.wait().unwrap().success());
    program
}

/// An agent that runs `script` with the bare request on standard input, and answers with what it prints.
pub fn scripted(name: &str, script: &str) -> String {
    text_agent(name, &fake_cli(name, script).to_string_lossy())
}

/// An agent that runs the request itself as a shell script.
pub fn shell(name: &str) -> String {
    text_agent(name, "sh")
}

/// The shell command with which such an agent calls one of the gateway's tools.
pub fn call_tool(name: &str, arguments: Value) -> String {
    let params = json!({"name": name, "arguments": arguments});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    format!(
        "curl -fsS \"$HOPGATE_TOOLS_URL\" -H 'content-type: application/json' \
         -H 'accept: application/json, text/event-stream' -d '{call}'"
    )
}

/// An agent that runs `script`, which prints lines of JSON with its answer and what it used.
pub fn reporting(name: &str, script: &str) -> String {
    let output = "output = \"jsonl\"\npointers = { text = \"/text\", question = \"/question\", \
                  input_tokens = \"/in\", output_tokens = \"/out\", cost_usd = \"/cost\" }";
    scripted(name, script).replace("output = \"text\"", output)
}

/// The shell command with which such an agent answers, and reports 100 tokens in, 10 out and this cost.
pub fn costs(usd: f64, text: &str) -> String {
    format!("echo '{}'", json!({"text": text, "in": 100, "out": 10, "cost": usd}))
}

fn text_agent(name: &str, program: &str) -> String {
    format!(
        r#"
[launchers.{name}-cli]
command = [{program:?}]
prompt = "stdin"
output = "text"
briefing = false

[agents.{name}]
launcher = "{name}-cli"
read_paths = [{gates:?}]
"#,
        gates = *GATES
    )
}

/// Keeps a [`scripted`] or [`shell`] agent's turn running until the test lets it go on.
pub struct Gate(PathBuf);

impl Gate {
    pub fn closed() -> Self {
        Self(GATES.join(format!("{}.open", unique())))
    }

    /// The shell command that waits here.
    pub fn wait(&self) -> String {
        format!("until [ -e {} ]; do sleep 0.1; done", self.0.display())
    }

    /// What a sandbox must see to wait here.
    pub fn folder(&self) -> &'static std::path::Path {
        &GATES
    }

    pub fn open(&self) {
        fs::write(&self.0, "").unwrap();
    }
}
