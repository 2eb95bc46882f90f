//! The agents' tools, called by the real CLIs.

use serde_json::json;

use crate::support::*;

fn ask(agent: &str, text: &str) -> String {
    format!("CALL ask_agent {}", json!({ "agent": agent, "text": text }))
}

#[tokio::test]
async fn an_agent_waits_for_another_with_one_place_to_run_in_and_cannot_be_asked_back() {
    let model = Model::start().await;
    let gateway = Gateway::start(&format!(
        "[limits]\nmax_running = 1\n{}{}",
        model.agent("claude"),
        model.agent("codex")
    ))
    .await;
    model.on("ask-back", &ask("claude", "anything")).await;
    model.on("begin-here", &ask("codex", "ask-back")).await;
    let task = gateway.agent("claude").send("begin-here").await;
    assert!(task.answer().contains("is itself waiting for you"), "{task:?}");

    let [child] = <[Task; 1]>::try_from(gateway.agent("codex").tasks().await).unwrap();
    assert_eq!((child.meta("hop"), child.meta("parent")), (&json!(1), &json!(task.id())));
    assert_eq!(gateway.agent("claude").tasks().await.len(), 1);
}

#[tokio::test]
async fn a_held_ask_returns_at_once_and_says_so() {
    let model = Model::start().await;
    let gateway =
        Gateway::start(&format!("[limits]\nhop_cap = 0\n{}{}", model.agent("claude"), shell("helper"))).await;
    assert!(
        gateway.agent("claude").send(ask("helper", "true")).await.answer().contains("held at the hop cap")
    );
    assert_eq!(gateway.agent("helper").tasks().await[0].outcome(), "hop-cap");
}

#[tokio::test]
async fn canceling_a_task_cancels_the_one_that_it_waits_for() {
    let model = Model::start().await;
    let gateway = Gateway::start(&(model.agent("claude") + &shell("helper"))).await;
    let parent = gateway.agent("claude").start(ask("helper", "sleep 600")).await;
    let child = eventually("the hop", async || gateway.agent("helper").tasks().await.pop()).await;
    gateway.agent("claude").cancel(parent.id()).await.unwrap();
    gateway.agent("helper").reaches(child.id(), "canceled").await;
}

#[tokio::test]
async fn a_client_cannot_reach_an_agent_through_a_hop() {
    let (model, token) = (Model::start().await, "ci-token-0123456789abcdef");
    let client = format!("\n[clients.ci]\ntoken = {token:?}\nagents = [\"claude\"]\n");
    let gateway = Gateway::start(&(model.agent("claude") + &shell("costly") + &client)).await;
    let claude = gateway.agent("claude").with_token(token);
    assert!(claude.send(ask("costly", "echo ran")).await.answer().contains("may not use the agent"));
    claude.send("SAY @costly echo ran").await.answer();
    let hops = gateway.agent("costly").tasks().await;
    assert_eq!(hops.iter().map(Task::outcome).collect::<Vec<_>>(), ["denied", "denied"]);
}

#[tokio::test]
async fn a_question_is_answered_from_either_door_and_outlasts_a_restart() {
    let model = Model::start().await;
    let World { mut gateway, forge } = World::start(&(model.agent("claude") + &forge_token("claude"))).await;
    let claude = gateway.agent("claude");
    let question = Message::new(r#"CALL ask_caller {"text": "Which branch?"}"#).meta("repo", &*forge.repo);
    let asking = claude.send(question).await;
    assert_eq!((&*asking.state(), &*asking.status_text()), ("input-required", "Which branch?"));
    let issue = forge.issue_of(&claude, asking.id()).await;
    issue.hears("claude", "Which branch?").await;
    issue.comment("alice", "@claude release-2").await;
    assert_eq!(claude.reaches(asking.id(), "completed").await.answer(), "release-2");

    let asking =
        claude.send(Message::new(r#"CALL ask_caller {"text": "Is the plan good?"}"#).after(&asking)).await;
    gateway.kill().await;
    gateway.serve().await;
    assert_eq!(claude.get(asking.id()).await.outcome(), "question");
    assert_eq!(
        claude.send(Message::new("SAY going ahead").with("taskId", asking.id())).await.answer(),
        "going ahead"
    );
    assert_eq!(claude.tasks().await.len(), 2);
}

#[tokio::test]
async fn a_chain_through_child_issues_stops_at_the_hop_cap() {
    let model = Model::start().await;
    let World { gateway, forge } =
        World::start(&(model.agent_named("ping", "claude") + &model.agent_named("pong", "claude"))).await;
    for (phrase, next, its_phrase) in [("go-ping", "pong", "go-pong"), ("go-pong", "ping", "go-ping")] {
        model
            .on(
                phrase,
                &format!("CALL open_issue {}", json!({ "title": "More", "agent": next, "text": its_phrase })),
            )
            .await;
    }
    forge.open_issue("alice", "Start", "@ping go-ping").await;
    let ping = gateway.agent("ping");
    let held = eventually("a held task", async || {
        ping.tasks().await.into_iter().find(|task| task.state() == "auth-required")
    })
    .await;
    assert_eq!((held.outcome(), held.meta("hop")), ("hop-cap", &json!(4)));
    forge.issue_of(&ping, held.id()).await.hears("gateway", "hop cap reached").await;
    let tasks: Vec<_> = ping.tasks().await.into_iter().chain(gateway.agent("pong").tasks().await).collect();
    assert_eq!(tasks.iter().map(Task::context).collect::<std::collections::HashSet<_>>().len(), 5);
}

#[tokio::test]
async fn an_operators_server_runs_outside_the_sandbox_and_keeps_its_secret() {
    let (model, secret) = (Model::start().await, "tracker-key-93c1f07b");
    let command = json!([tools::installed("bin/python3"), tools::project("tests/changes/tracker_server.py")]);
    let server =
        format!("[agents.codex.mcp_servers.tracker]\ncommand = {command}\nenv = {{ KEY = {secret:?} }}\n");
    let gateway = Gateway::start(&(model.agent("codex") + &server)).await;
    let codex = gateway.agent("codex");
    let task = codex.send(r#"CALL tracker_lookup {"ticket": "T-1"}"#).await;
    assert!(task.answer().contains("T-1 looked up with [masked]"), "{task:?}");
    let thread = codex.send(Message::new("CALL read_thread {}").after(&task)).await;
    assert!(thread.answer().contains("T-1 looked up"), "{thread:?}");
    assert!(model.requests().iter().all(|request| !request.body.to_string().contains(secret)));
}
