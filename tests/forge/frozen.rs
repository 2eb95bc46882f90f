//! A forge that takes calls and never answers.

use serde_json::json;

use super::proxy::{Fate, Proxy};
use crate::support::*;

async fn world_with_one_place() -> (World, Proxy) {
    let config =
        "[limits]\nmax_running = 1\n[agents.echo]\nlauncher = \"echo\"\n".to_owned() + &shell("coder");
    Proxy::world(&config, "").await
}

#[tokio::test]
async fn a_fetch_that_hangs_holds_no_place_and_a_backlog_does_not_pile_onto_it() {
    let (World { gateway, forge }, proxy) = world_with_one_place().await;
    let (coder, echo) = (gateway.agent("coder"), gateway.agent("echo"));
    proxy.decide(|call, _| if call.ends_with("/info/refs") { Fate::Hang } else { Fate::Pass });
    let start = async |text| coder.start(Message::new(text).meta("repo", &*forge.repo)).await;
    let (first, second) = (start("echo first").await, start("echo second").await);

    assert_eq!(echo.send("not held up").await.answer(), "not held up");
    assert_eq!(
        [coder.get(first.id()).await.state(), coder.get(second.id()).await.state()],
        ["working", "submitted"]
    );

    assert_eq!(coder.cancel(first.id()).await.unwrap().state(), "canceled");
    coder.reaches(second.id(), "working").await;
    assert_eq!(echo.send("nor now").await.answer(), "nor now");
    proxy.heal();
    assert_eq!(coder.settled(second.id()).await.answer(), "second");
}

#[tokio::test]
async fn a_tool_call_that_hangs_holds_no_place() {
    let (World { gateway, forge }, proxy) = world_with_one_place().await;
    let (coder, gate) = (gateway.agent("coder"), Gate::closed());
    let read = call_tool("read_pull_request", json!({"number": 1}));
    let script = format!("echo begun; {}; while :; do {read}; done", gate.wait());
    let task = coder.start(Message::new(&script).meta("repo", &*forge.repo)).await;
    coder.has_said(task.id(), "begun").await;
    proxy.decide(|_, _| Fate::Hang);
    gate.open();

    assert_eq!(gateway.agent("echo").send("not held up").await.answer(), "not held up");
    assert_eq!(coder.cancel(task.id()).await.unwrap().state(), "canceled");
}

#[tokio::test]
async fn the_stages_after_a_turn_hold_no_place_and_end_with_a_cancel_or_a_stop() {
    let (World { mut gateway, forge }, proxy) = world_with_one_place().await;
    let (coder, echo) = (gateway.agent("coder"), gateway.agent("echo"));
    let first = coder.send(Message::new("echo 1 >one").meta("repo", &*forge.repo)).await;
    let pulls = format!("/repos/{}/pulls", forge.repo);
    until("the pull request", async || forge.get(&pulls).await[0].is_object()).await;
    let stall_after = async |script: &str| {
        let gate = Gate::closed();
        let task =
            coder.start(Message::new(&format!("{script}; echo begun; {}", gate.wait())).after(&first)).await;
        coder.has_said(task.id(), "begun").await;
        proxy.decide(|_, _| Fate::Hang);
        gate.open();
        echo.send("not held up").await.answer();
        assert_eq!(coder.get(task.id()).await.state(), "working");
        task
    };

    let merging = stall_after(&call_tool("request_merge", json!({}))).await;
    assert_eq!(coder.cancel(merging.id()).await.unwrap().state(), "canceled");
    proxy.heal();

    let committing = stall_after("echo 2 >two").await;
    assert!(gateway.stop().await.success());
    assert!(!gateway.log().contains("did not end in time"), "{}", gateway.log());
    proxy.heal();
    gateway.serve().await;
    // Files that are not committed are on one node's disk, so a shared ledger does not go on by itself.
    let expected = if gateway.database.is_some() { "interrupted" } else { "ok" };
    assert_eq!(coder.settled(committing.id()).await.outcome(), expected);
}
