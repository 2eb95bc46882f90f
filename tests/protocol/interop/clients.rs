//! The four official clients, each with a token from the built-in issuer, stream, fetch and cancel.

use super::access_token;
use crate::{protocol::ECHO, support::*};

const SECRET: &str = "secret-of-app-0123456789abcdef0123456789";
const AS_1_0: &str =
    "streamed: one two\nfetched: TASK_STATE_COMPLETED one two\ncanceled: TASK_STATE_CANCELED\n";
const AS_0_3: &str = "streamed: one two\nfetched: completed one two\ncanceled: canceled\n";

async fn printed_by(script: &str, packages: &str, binding: Option<&str>) -> String {
    // Another agent is the default, so that a gRPC call without the card's `tenant` would go astray.
    let agents = format!("default_agent = \"echo\"\n{ECHO}{}", shell("sh"));
    let gateway = Gateway::start(&format!("{agents}[clients.app]\nsecret = {SECRET:?}\n")).await;
    let token = access_token(&format!("{}/oauth/token", gateway.url), "app", SECRET, &[]).await;

    let mut client = tools::script(script, packages);
    client.env("HOPGATE_TOKEN", &token).arg(format!("{}/agents/sh/", gateway.url));
    client.args(["printf 'one '; sleep 1; printf two", &Gate::closed().wait()]).args(binding);
    let printed = Output::of(&mut client, "").await.ok();

    let tasks = gateway.agent("sh").with_token(&token).tasks().await;
    assert_eq!(tasks.iter().map(Task::state).collect::<Vec<_>>(), ["canceled", "completed"]);
    printed
}

#[tokio::test]
async fn python_1_on_both_bindings() {
    for binding in ["JSONRPC", "HTTP+JSON"] {
        assert_eq!(printed_by("examples/clients/client.py", "python-a2a-1", Some(binding)).await, AS_1_0);
    }
}

#[tokio::test]
async fn python_1_over_grpc() {
    assert_eq!(printed_by("examples/clients/client.py", "python-a2a-grpc", Some("GRPC")).await, AS_1_0);
}

#[tokio::test]
async fn javascript_1_on_both_bindings() {
    for binding in ["JSONRPC", "HTTP+JSON"] {
        assert_eq!(printed_by("examples/clients/client.mjs", "js-a2a-1", Some(binding)).await, AS_1_0);
    }
}

#[tokio::test]
async fn python_0_3() {
    assert_eq!(printed_by("tests/protocol/interop/client_0_3.py", "python-a2a-0.3", None).await, AS_0_3);
}

#[tokio::test]
async fn javascript_0_3() {
    assert_eq!(printed_by("tests/protocol/interop/client_0_3.mjs", "js-a2a-0.3", None).await, AS_0_3);
}
