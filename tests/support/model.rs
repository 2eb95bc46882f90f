//! The model stand-in, the only part of a test that is not real. `model_stand_in.py` lists its commands.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{Server, http, tools};

/// The `api_key` of every agent that [`Model::agent`] describes.
pub const MODEL_KEY: &str = "stand-in-key-4f9c2e7a1b";

/// Two small PNG files of stripes, as Base64.
pub const PICTURES: [&str; 2] = [
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAEklEQVR42mP4AAUMo4xRBukMACHk4BB9bzJSAAAAAElFTkSuQmCC",
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAEklEQVR42mM4AwUMo4xRBukMAB0lmBBIBNTfAAAAAElFTkSuQmCC",
];

/// A stand-in with its own request log. It stops when dropped.
pub struct Model {
    pub url: String,
    log: PathBuf,
    _server: Server,
}

impl Model {
    pub async fn start() -> Self {
        let log = tools::scratch("model").join("requests.jsonl");
        let mut command = tools::command(tools::installed("bin/python3"));
        command.arg(tools::project("tests/support/model_stand_in.py")).arg("--log").arg(&log);
        let server = Server::start(&mut command).await;
        Self { url: server.url.clone(), log, _server: server }
    }

    /// The config of an agent named after the real `cli` that backs it. A test can append more keys.
    pub fn agent(&self, cli: &str) -> String {
        self.agent_named(cli, cli)
    }

    pub fn agent_named(&self, name: &str, cli: &str) -> String {
        format!(
            "\n[agents.{name}]\nlauncher = {cli:?}\nprogram = {:?}\nbase_url = {:?}\napi_key = {MODEL_KEY:?}\n",
            tools::installed(&format!("clis/{cli}")),
            self.url,
        )
    }

    /// From now on `phrase` in a prompt stands for `command`, such as `"SAY two\nlines"`.
    pub async fn on(&self, phrase: &str, command: &str) {
        let rule =
            http().post(format!("{}/rules", self.url)).json(&json!({"phrase": phrase, "command": command}));
        rule.send().await.unwrap().error_for_status().unwrap();
    }

    /// The POST requests so far, oldest first.
    pub fn requests(&self) -> Vec<ModelRequest> {
        let log = fs::read_to_string(&self.log).unwrap();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let requests = whole_lines.map(|line| serde_json::from_str::<ModelRequest>(line).unwrap());
        requests.filter(|request| !request.body.is_null()).collect()
    }

    /// The latest request that has `text` anywhere in its body.
    pub fn last_request_with(&self, text: &str) -> ModelRequest {
        let found = self.requests().into_iter().rfind(|request| request.body.to_string().contains(text));
        found.unwrap_or_else(|| panic!("the model was never sent {text:?}"))
    }
}

/// One line of the stand-in's log.
#[derive(Debug, serde::Deserialize)]
pub struct ModelRequest {
    pub path: String,
    /// The headers that carry a key, by lower-case name.
    pub keys: Value,
    pub body: Value,
}

impl ModelRequest {
    /// The model's own earlier messages, as JSON text. Only a resumed session has any on its first
    /// request, because a briefing arrives as the user's words.
    pub fn earlier_answers(&self) -> Vec<String> {
        self.messages_by(&["assistant", "model"])
    }

    /// The user's messages, as JSON text.
    pub fn prompts(&self) -> Vec<String> {
        self.messages_by(&["user"])
    }

    /// The pictures in it, oldest first, as Base64. Only those that are sent as pictures count, not as text.
    pub fn pictures(&self) -> Vec<String> {
        fn within(value: &Value) -> Vec<String> {
            let places = ["/source/data", "/inlineData/data", "/image_url/url", "/image_url"];
            match (places.iter().find_map(|place| value.pointer(place)?.as_str()), value) {
                (Some(data), _) => vec![data.rsplit(',').next().unwrap().into()],
                (_, Value::Array(items)) => items.iter().flat_map(within).collect(),
                (_, Value::Object(fields)) => fields.values().flat_map(within).collect(),
                _ => Vec::new(),
            }
        }
        within(&self.body)
    }

    fn messages_by(&self, roles: &[&str]) -> Vec<String> {
        let history =
            ["messages", "input", "contents"].iter().filter_map(|key| self.body[key].as_array()).flatten();
        history.filter(|item| roles.iter().any(|role| item["role"] == *role)).map(Value::to_string).collect()
    }
}
