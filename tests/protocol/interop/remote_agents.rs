//! Agents on the official SDKs' servers, published here as remote agents.

use crate::support::*;

async fn passes_everything_through(script: &str, packages: &str) {
    let mut server = Server::start(&mut tools::script(script, packages)).await;
    let config = format!("[agents.partner]\nlauncher = \"remote\"\nurl = {:?}\n", server.url);
    let World { gateway, forge } = World::start(&config).await;
    let partner = gateway.agent("partner");

    let issue = forge.open_issue("alice", "From afar", "@partner good morning").await;
    issue.hears("gateway", "GOOD MORNING").await;

    let asking = partner.send("ask").await;
    assert_eq!((asking.state().as_str(), asking.status_text().as_str()), ("input-required", "Which colour?"));
    let answered = partner.send(Message::new("green").with("taskId", asking.id())).await;
    assert_eq!((answered.id(), answered.answer().as_str()), (asking.id(), "YOU CHOSE GREEN"));

    let mut waiting = partner.stream("wait").await;
    waiting.read_until("words from a task that still runs", |stream| stream.reply() == "WAIT").await;
    partner.cancel(waiting.task().await.id()).await.unwrap();
    assert_eq!(server.next_line().await, "canceled");
    assert_eq!(waiting.finish().await.states().last().unwrap(), "canceled");
}

#[tokio::test]
async fn a_python_1_server_answers_a_mention_asks_streams_and_is_canceled() {
    passes_everything_through("tests/protocol/interop/agent_1.py", "python-a2a-1").await;
}

#[tokio::test]
async fn a_javascript_0_3_server_answers_a_mention_asks_streams_and_is_canceled() {
    passes_everything_through("tests/protocol/interop/agent_0_3.mjs", "js-a2a-0.3").await;
}
