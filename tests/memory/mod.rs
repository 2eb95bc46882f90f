//! Long-term memory, through the command line, the routes and the real CLIs.

mod agents;
mod endpoint;
mod facts;
mod import;
#[cfg(feature = "local-model")]
mod model;
mod notes;
mod postgres;
#[cfg(feature = "local-model")]
mod recall;
mod scopes;

use serde_json::Value;

use crate::support::*;

const WORDS_ONLY: &str = "\n[memory]\nembeddings = false\n";

/// A client whose token is [`token`]. A test can append more keys.
fn client(name: &str) -> String {
    format!("\n[clients.{name}]\ntoken = {:?}\n", token(name))
}

fn token(client: &str) -> String {
    format!("{client}-token-0123456789abcdef")
}

/// `hopgate memory ARGUMENTS`, as the admin.
async fn memory(gateway: &Gateway, arguments: &[&str]) -> Output {
    gateway.cli(&[&["memory"], arguments].concat()).await
}

async fn memory_as(gateway: &Gateway, client: &str, arguments: &[&str]) -> Output {
    memory(gateway, &[arguments, &["--token", &token(client)]].concat()).await
}

/// `POST /memory/TOOL`, as the admin.
async fn post(gateway: &Gateway, tool: &str, arguments: Value) -> Value {
    let request = http().post(format!("{}/memory/{tool}", gateway.url)).bearer_auth(gateway.admin_token());
    let response = request.json(&arguments).send().await.unwrap();
    let (status, answer) = (response.status(), response.json::<Value>().await.unwrap());
    assert!(status.is_success(), "{status}: {answer}");
    answer
}

/// One field of each entry of an answer.
fn each<'a>(answer: &'a Value, field: &str) -> Vec<&'a str> {
    answer["entries"].as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

fn json_lines(output: Output) -> Vec<Value> {
    output.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_refused(output: Output, code: i32, why: &str) {
    assert!(output.code == code && output.stderr.contains(why), "expected {code} and {why:?}: {output:?}");
}

/// Serves a stand-in until the test ends, and gives its address.
async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}
