//! A chat endpoint that counts how often each step was run. It lives in the test, so no kill reaches it,
//! and what it says owes nothing to the ledger.
//!
//! A request names its step as `KIND-JOB.HOP`. The reply to a `loop` always summons the next hop.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Path, State},
    routing::post,
};
use serde_json::{Value, json};

type Runs = Arc<Mutex<HashMap<String, Vec<usize>>>>;

pub struct Witness {
    url: String,
    runs: Runs,
}

impl Witness {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let witness =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), runs: Runs::default() };
        let routes =
            Router::new().route("/{node}/{agent}/{*rest}", post(answer)).with_state(witness.runs.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        witness
    }

    /// The config of the agents `a` and `b` for the node of this number.
    pub fn agents(&self, node: usize) -> String {
        let agent = |name| {
            format!(
                "[agents.{name}]\nlauncher = \"chat\"\nmodel = \"m\"\nbase_url = \"{}/{node}/{name}\"\n",
                self.url
            )
        };
        agent("a") + &agent("b")
    }

    /// For each step, the nodes that ran it.
    pub fn runs(&self) -> HashMap<String, Vec<usize>> {
        self.runs.lock().unwrap().clone()
    }
}

/// The last step that `text` names.
pub fn step_in(text: &str) -> &str {
    let is_step = |word: &&str| ["once-", "slow-", "loop-"].iter().any(|kind| word.starts_with(kind));
    text.split_whitespace().rfind(is_step).unwrap_or_else(|| panic!("no step in {text:?}"))
}

pub fn hop_of(step: &str) -> u64 {
    step.rsplit_once('.').unwrap().1.parse().unwrap()
}

async fn answer(
    State(runs): State<Runs>,
    Path((node, agent, _)): Path<(usize, String, String)>,
    Json(request): Json<Value>,
) -> Json<Value> {
    let step = step_in(request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap());
    runs.lock().unwrap().entry(step.to_owned()).or_default().push(node);

    // A turn has to last a while, or no kill would ever hit one.
    tokio::time::sleep(Duration::from_millis(if step.starts_with("slow-") { 1000 } else { 50 })).await;
    let reply = match step.strip_prefix("loop-").and_then(|rest| rest.split_once('.')) {
        Some((job, _)) => {
            format!("@{} loop-{job}.{}", if agent == "a" { "b" } else { "a" }, hop_of(step) + 1)
        }
        None => "Done.".into(),
    };
    Json(json!({"choices": [{"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}]}))
}
