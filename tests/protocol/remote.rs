//! `launcher = "remote"`, against a second gateway and against a scripted 0.3 server.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    routing::{get, post},
};
use serde_json::{Value, json};

use super::{ECHO, client, serve, token};
use crate::support::*;

/// The agent `name`, which is `agent` on `server`. The TOML ends inside its table.
pub fn remote(name: &str, server: &str, agent: &str) -> String {
    format!("\n[agents.{name}]\nlauncher = \"remote\"\nurl = \"{server}/agents/{agent}\"\n")
}

/// A gateway with `sh`, and one that publishes it as `partner` and signs in with OAuth.
async fn pair() -> (Gateway, Gateway) {
    let far = Gateway::start(&(shell("sh") + "[clients.near]\nsecret = \"a-long-secret\"")).await;
    let oauth = format!(
        r#"oauth = {{ token_url = "{}/oauth/token", client_id = "near", client_secret = "a-long-secret" }}"#,
        far.url
    );
    let near = Gateway::start(&(remote("partner", &far.url, "sh") + &oauth)).await;
    (near, far)
}

#[tokio::test]
async fn text_streams_through_and_the_thread_keeps_its_remote_context() {
    let ((near, _far), gate) = (pair().await, Gate::closed());
    let partner = near.agent("partner");

    let mut stream =
        partner.stream(format!("echo plums >note; echo first; {}; echo second", gate.wait())).await;
    stream.read_until("the first line", |stream| stream.reply() == "first").await;
    gate.open();
    let task = stream.task().await;
    assert_eq!(stream.finish().await.reply(), "first\nsecond");

    assert_eq!(partner.send(Message::new("cat note").after(&task)).await.answer(), "plums");
    assert_eq!(partner.send("cat note || echo unknown").await.answer(), "unknown");
}

#[tokio::test]
async fn files_and_data_pass_through() {
    let (near, _far) = pair().await;
    let parts = json!([{ "text": "cp /input/a.txt /output/b.txt; echo 7 >/output/n.data.json" }, { "raw": "aGk=", "filename": "a.txt" }]);

    let task = near.agent("partner").send(Message::new("").with("parts", parts)).await;

    assert_eq!(task.artifact("b.txt").unwrap()["parts"][0]["raw"], "aGk=");
    assert_eq!(task.artifact("n").unwrap()["parts"][0]["data"], 7);
}

#[tokio::test]
async fn a_cancel_reaches_the_remote_task() {
    let (near, far) = pair().await;
    let task = near.agent("partner").start(format!("echo started; {}", Gate::closed().wait())).await;
    near.agent("partner").has_said(task.id(), "started").await;

    assert_eq!(near.agent("partner").cancel(task.id()).await.unwrap().state(), "canceled");

    assert_eq!(far.agent("sh").tasks().await[0].state(), "canceled");
}

#[tokio::test]
async fn a_remote_restart_is_followed_and_nothing_is_sent_twice() {
    let (near, mut far) = pair().await;
    far.cli(&["pause"]).await.ok();
    let task = near.agent("partner").start("echo once").await;
    until("the remote task", async || far.agent("sh").tasks().await.len() == 1).await;

    far.restart().await;
    far.cli(&["resume"]).await.ok();

    assert_eq!(near.agent("partner").settled(task.id()).await.answer(), "once");
    assert_eq!(far.agent("sh").tasks().await.len(), 1);
}

#[tokio::test]
async fn each_failure_has_its_outcome_and_cause() {
    let far = Gateway::start(&(shell("sh") + &client("near"))).await;
    let with_token =
        |name, server: &str, token: &str| remote(name, server, "sh") + &format!("token = \"{token}\"\n");
    let down = format!("http://127.0.0.1:{}", free_port());
    let config =
        with_token("good", &far.url, &token("near")) + &with_token("stranger", &far.url, "not-the-token");
    let near =
        Gateway::start(&(config + &remote("down", &down, "sh") + &remote("absent", &far.url, "nobody")))
            .await;

    for (agent, outcome, cause) in [
        ("good", "error", "disk full"),
        ("stranger", "login", "token"),
        ("down", "error", "cannot be reached"),
        ("absent", "error", "nobody"),
    ] {
        let task = near.agent(agent).send("echo disk full >&2; exit 1").await;
        assert!(
            task.state() == "failed" && task.outcome() == outcome && task.status_text().contains(cause),
            "{task:?}"
        );
    }
}

#[tokio::test]
async fn a_question_of_a_0_3_agent_that_cannot_stream_passes_through() {
    let received: Arc<Mutex<Vec<Value>>> = Arc::default();
    let seen = received.clone();
    let rpc = async move |Json(call): Json<Value>| {
        let (state, text) = match (call["method"].as_str().unwrap(), call["params"]["message"].get("taskId"))
        {
            ("message/send", None) => ("working", "Thinking."),
            ("tasks/get", _) => ("input-required", "Which branch?"),
            _ => ("completed", "Patched."),
        };
        seen.lock().unwrap().push(call["params"]["message"].clone());
        let status = json!({ "state": state, "message": { "kind": "message", "messageId": text, "role": "agent", "parts": [{ "kind": "text", "text": text }] } });
        Json(
            json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "kind": "task", "id": "t1", "contextId": "c1", "status": status } }),
        )
    };
    let server = serve(|url| {
        let card = Json(
            json!({ "url": format!("{url}/agents/old"), "protocolVersion": "0.3.0", "capabilities": {} }),
        );
        Router::new().route("/.well-known/agent-card.json", get(card)).route("/agents/old", post(rpc))
    });
    let gateway = Gateway::start(&remote("partner", &server.await, "old")).await;
    let partner = gateway.agent("partner");

    let asked = partner.send("Fix it").await;
    assert_eq!(
        (asked.state().as_str(), asked.outcome(), asked.status_text().as_str()),
        ("input-required", "question", "Which branch?")
    );

    let done = partner.send(Message::new("release-2").with("taskId", asked.id())).await;
    assert_eq!((done.id(), done.answer().as_str()), (asked.id(), "Patched."));
    let answer = received.lock().unwrap().pop().unwrap();
    assert_eq!(
        [&answer["taskId"], &answer["contextId"], &answer["parts"][0]["text"]],
        ["t1", "c1", "release-2"]
    );

    let left = partner.send("Fix another").await;
    partner.cancel(left.id()).await.unwrap();
    let new = partner.send(Message::new("Something else").after(&left)).await;
    assert_eq!(new.state(), "input-required", "a new request passed as the answer to a canceled task");
}

#[tokio::test]
async fn a_mention_summons_a_remote_agent_whose_reply_summons_nobody() {
    let far = Gateway::start(&(scripted("loud", "echo '@echo go on'") + &client("near"))).await;
    let partner = remote("partner", &far.url, "loud") + &format!("token = \"{}\"\n", token("near"));
    let World { gateway, forge } = World::start(&(partner + ECHO)).await;

    let issue = forge.open_issue("alice", "A favour", "@partner please look").await;

    issue.hears("gateway", "@echo go on").await;
    let task = gateway.agent("partner").tasks().await.remove(0);
    assert_eq!(gateway.agent("partner").settled(task.id()).await.answer(), "@echo go on");
    assert_eq!(gateway.agent("echo").tasks().await, []);
}

#[tokio::test]
async fn two_gateways_that_summon_each_other_stop_at_the_cap() {
    let (mut east, mut west) = (Gateway::stopped(), Gateway::stopped());
    let config = |other: &Gateway| {
        let peer = remote("peer", &other.url, "bouncer") + &format!("token = \"{}\"\n", token("peer"));
        scripted("bouncer", "echo '@peer your turn'") + &peer + &client("peer")
    };
    let (east_config, west_config) = (config(&west), config(&east));
    east.configure(&east_config).serve().await;
    west.configure(&west_config).serve().await;

    east.agent("bouncer").send("begin").await.answer();

    let all = async |agent| [east.agent(agent).tasks().await, west.agent(agent).tasks().await].concat();
    let held = eventually("a held hop", async || {
        all("peer").await.into_iter().find(|task| task.outcome() == "hop-cap")
    })
    .await;
    assert_eq!(held.meta("hop"), 4);
    let mut hops = Vec::from_iter(all("bouncer").await.iter().map(|task| task.meta("hop").as_u64().unwrap()));
    hops.sort_unstable();
    assert_eq!(hops, [0, 1, 2, 3]);
}
