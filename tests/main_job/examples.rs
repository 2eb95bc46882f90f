//! The scripts that users run first: the example clients and the demo.

use super::{client, token};
use crate::support::*;

async fn streams_fetches_and_cancels(script: &str, packages: &str) {
    let model = Model::start().await;
    let gateway = Gateway::start(&(model.agent("claude") + &client("app"))).await;

    // The tool's seven silent seconds outlast the Python client's default read timeout.
    let mut example = tools::script(script, packages);
    example.arg(format!("{}/agents/claude/", gateway.url)).args(["RUN sleep 7; echo awake", "SLOW 9000"]);
    let printed = Output::of(example.env("HOPGATE_TOKEN", token("app")), "").await.ok();

    assert_eq!(
        printed,
        "streamed: awake\nfetched: TASK_STATE_COMPLETED awake\ncanceled: TASK_STATE_CANCELED\n"
    );
    let states: Vec<_> = gateway.agent("claude").tasks().await.iter().map(Task::state).collect();
    assert_eq!(states, ["canceled", "completed"]);
}

#[tokio::test]
async fn the_python_example_streams_fetches_and_cancels() {
    streams_fetches_and_cancels("examples/clients/client.py", "python-a2a-1").await;
}

#[tokio::test]
async fn the_javascript_example_streams_fetches_and_cancels() {
    streams_fetches_and_cancels("examples/clients/client.mjs", "js-a2a-1").await;
}

#[tokio::test]
async fn the_demo_uses_both_doors_reaches_the_hop_cap_and_ends_in_a_tested_pull_request() {
    let mut demo = tools::command(tools::installed("bin/python3"));
    demo.arg(tools::project("scripts/demo.py")).arg(env!("CARGO_BIN_EXE_hopgate"));
    let printed = Output::of(demo.env("PATH", "/usr/local/bin:/usr/bin:/bin"), "").await.ok();

    for expected in [
        "stand-in",
        "BANANA",
        "hop cap reached",
        "needs-human",
        "/acme/agent-audit/issues/1",
        "/acme/widgets/issues/2",
        "pass  15",
        "/acme/deep-is/pulls/2 changes test/lists.js.",
    ] {
        assert!(printed.contains(expected), "no {expected:?} in:\n{printed}");
    }
}
