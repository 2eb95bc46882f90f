//! What one client may use: agents, skills, repositories, and how much at once.

use serde_json::{Value, json};

use super::{Answer, ECHO, client, get, rest_request, token};
use crate::support::*;

const SKILLS: &str = r#"
[agents.sh.skills.review]
description = "Reviews a change"
instruction = "You are reviewing."
read_only = true

[agents.sh.skills.fix]
"#;

/// An agent that says whether it was told the instruction, and whether it could write.
fn skilled() -> String {
    let script = "grep -o reviewing; touch a && echo wrote; true";
    scripted("sh", script).replace("briefing = false", "briefing = true") + SKILLS
}

fn skills(card: &Value) -> Vec<&str> {
    card["skills"].as_array().unwrap().iter().map(|skill| skill["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_skill_brings_its_instruction_and_its_read_only_mode() {
    let gateway = Gateway::start(&skilled()).await;
    let with = async |skill| gateway.agent("sh").try_send(Message::new("go").meta("skill", skill)).await;

    assert_eq!(
        skills(&get(format!("{}/agents/sh/.well-known/agent-card.json", gateway.url)).await.json),
        ["review", "fix"]
    );
    assert_eq!(with("Review").await.unwrap().answer(), "reviewing");
    assert_eq!(with("fix").await.unwrap().answer(), "wrote");
    let unknown = with("deploy").await.unwrap_err();
    assert!(unknown.code == -32602 && unknown.message.contains("deploy"), "{unknown:?}");
}

#[tokio::test]
async fn a_client_uses_and_is_shown_only_its_own_agents_skills_and_repositories() {
    let rights = "agents = [\"sh\"]\nskills = [\"review\"]\nrepos = [\"acme/*\"]\n";
    let gateway = Gateway::start(&(skilled() + ECHO + &client("ci") + rights)).await;
    let (sh, echo) =
        (gateway.agent("sh").with_token(&token("ci")), gateway.agent("echo").with_token(&token("ci")));
    let review = || Message::new("go").meta("skill", "review");

    assert_eq!(echo.try_send("hello").await.unwrap_err().status, 403);
    for message in [review().meta("skill", "fix"), review().meta("repo", "other/widgets")] {
        assert_eq!(sh.try_send(message).await.unwrap_err().status, 403);
    }
    assert_eq!(sh.send(review()).await.answer(), "reviewing");
    let unnamed = sh.try_send("go").await;
    assert!(
        !unnamed.is_ok_and(|task| task.reply().contains("wrote")),
        "naming no skill gave more than any skill"
    );

    let card = sh.call("GetExtendedAgentCard", json!({})).await.unwrap();
    assert_eq!(skills(&card), ["review"]);
    let shown = &card["capabilities"]["extensions"][0]["params"];
    assert_eq!((&shown["agents"], &shown["repos"]), (&json!(["sh"]), &json!(["acme/*"])));
    assert_eq!(echo.call("GetExtendedAgentCard", json!({})).await.unwrap_err().status, 403);
}

#[tokio::test]
async fn a_client_over_its_rate_gets_429_and_others_go_on() {
    let gateway =
        Gateway::start(&(ECHO.to_owned() + &client("other") + &client("ci") + "requests_per_minute = 1"))
            .await;
    let echo = gateway.agent("echo");
    let send = || {
        rest_request(&echo.with_token(&token("ci")), "POST message:send")
            .json(&json!({ "message": Message::new("hi").0 }))
    };

    let answers = futures::future::join_all([send(), send()].map(Answer::to)).await;

    let refused = answers.iter().find(|answer| answer.status == 429).unwrap();
    assert!((1..=60).contains(&refused.header("retry-after").parse::<u32>().unwrap()), "{refused:?}");
    assert_eq!(echo.tasks().await.len(), 1);
    assert_eq!(echo.with_token(&token("other")).send("hello").await.answer(), "hello");
}

#[tokio::test]
async fn tasks_beyond_max_concurrent_wait_their_turn() {
    let gateway = Gateway::start(&(shell("sh") + &client("ci") + "max_concurrent = 1")).await;
    let (ci, gate) = (gateway.agent("sh").with_token(&token("ci")), Gate::closed());
    let first = ci.start(gate.wait()).await;
    ci.reaches(first.id(), "working").await;

    let second = ci.start("echo second").await;
    gateway.agent("sh").send("echo another client").await.answer();

    assert_eq!(ci.get(second.id()).await.state(), "submitted");
    gate.open();
    assert_eq!(ci.settled(second.id()).await.answer(), "second");
}

#[tokio::test]
async fn a_stream_over_the_limit_is_refused_until_one_closes() {
    let gateway = Gateway::start(&(shell("sh") + "[limits]\nstreams_per_client = 1")).await;
    let agent = gateway.agent("sh");
    let mut open = agent.stream(Gate::closed().wait()).await;
    let task = open.task().await;

    let refused = agent.open("SendStreamingMessage", json!({ "message": Message::new("true").0 })).await;
    assert_eq!(refused.err().unwrap().status, 429);
    assert_eq!(agent.tasks().await.len(), 1);

    drop(open);
    until("the stream's place to be free", async || agent.subscribe(task.id()).await.is_ok()).await;
}
