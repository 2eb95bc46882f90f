//! The four official clients, each with a token from the built-in issuer, stream, fetch and cancel.

use super::access_token;
use crate::support::*;

const SECRET: &str = "secret-of-app-0123456789abcdef0123456789";
const AS_1_0: &str =
    "streamed: one two\nfetched: TASK_STATE_COMPLETED one two\ncanceled: TASK_STATE_CANCELED\n";
const AS_0_3: &str = "streamed: one two\nfetched: completed one two\ncanceled: canceled\n";

async fn printed_by(script: &str, packages: &str, binding: Option<&str>) -> String {
    let gateway = Gateway::start(&format!("{}[clients.app]\nsecret = {SECRET:?}\n", shell("sh"))).await;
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
