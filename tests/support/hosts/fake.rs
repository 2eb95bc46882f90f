//! Starts one of `tests/support/fake_forges`, and works its controls.

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use crate::support::{http, in_time, tools};

/// It ends when it is dropped.
pub struct FakeForge {
    /// What it printed at its start: `url`, `api_url`, `tokens` and `app`.
    pub greeting: Value,
    _process: Child,
}

impl FakeForge {
    pub async fn start(arguments: &[&str]) -> Self {
        let mut command = tools::script("tests/support/fake_forges/main.py", "python-forges");
        command.args(arguments).env("TMPDIR", tools::scratch("fake-forge"));
        command.envs(std::env::vars().filter(|(name, _)| name == "HOPGATE_TEST_GITLAB_OPENAPI"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = in_time("a fake forge", lines.next_line()).await.unwrap().expect("the fake starts");
        Self { greeting: serde_json::from_str(&line).unwrap(), _process: process }
    }

    /// Reads `/_fake/NAME`, or with a `body` posts to it.
    pub async fn control(&self, name: &str, body: Value) -> Value {
        let url = format!("{}/_fake/{name}", self.greeting["url"].as_str().unwrap());
        let request = if body.is_null() { http().get(url) } else { http().post(url).json(&body) };
        let response = in_time(name, request.send()).await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{name}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }
}
