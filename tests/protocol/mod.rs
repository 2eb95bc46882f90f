//! A2A in all its bindings, OAuth, the MCP door and the config.

mod access;
mod approvals;
mod built_in_issuer;
mod cards;
mod command_line;
mod config;
mod connections;
mod discovery;
mod files;
mod grpc;
mod http2;
mod interop;
mod issuer;
mod jsonrpc_ids;
mod limits;
mod listing;
mod mcp;
mod observing;
mod permissions;
mod push;
mod reload;
mod remote;
mod rest;
mod reverse_proxy;
mod tokens;
mod version_0_3;

use serde_json::Value;

use crate::support::*;

const ECHO: &str = "\n[agents.echo]\nlauncher = \"echo\"\n";

/// A client whose token is its name. The TOML ends inside its table.
fn client(name: &str) -> String {
    format!("\n[clients.{name}]\ntoken = \"{}\"\n", token(name))
}

fn token(client: &str) -> String {
    format!("token-of-{client}")
}

/// Serves `routes` on loopback for the rest of the test, and gives the URL.
async fn serve(routes: impl FnOnce(String) -> axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes(url.clone())).into_future());
    url
}

/// A response that has been read.
#[derive(Debug)]
struct Answer {
    status: u16,
    headers: reqwest::header::HeaderMap,
    /// `null` if the body is not JSON.
    json: Value,
    text: String,
}

impl Answer {
    async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = in_time("an answer", request.send()).await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = in_time("its body", response.text()).await.unwrap();
        Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The data of each server-sent event.
    fn events(&self) -> Vec<Value> {
        let data = self.text.lines().filter_map(|line| line.strip_prefix("data:"));
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }
}

async fn get(url: impl AsRef<str>) -> Answer {
    Answer::to(http().get(url.as_ref())).await
}

/// A JSON-RPC call with no version header, as the 0.3 clients make it.
async fn call_0_3(agent: &Agent, method: &str, params: Value) -> Answer {
    let body = serde_json::json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params });
    Answer::to(http().post(&agent.url).bearer_auth(&agent.token).json(&body)).await
}

fn message_0_3(text: &str) -> Value {
    let parts = serde_json::json!([{ "kind": "text", "text": text }]);
    serde_json::json!({ "kind": "message", "messageId": format!("m{}", unique()), "role": "user", "parts": parts })
}

/// An HTTP+JSON call, given as `"GET tasks/ID"`.
fn rest_request(agent: &Agent, call: &str) -> reqwest::RequestBuilder {
    let (verb, path) = call.split_once(' ').unwrap();
    let request = http().request(verb.parse().unwrap(), format!("{}/{path}", agent.url));
    request.bearer_auth(&agent.token).header("A2A-Version", "1.0")
}
