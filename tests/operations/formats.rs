//! Every released format opens whole. A fixture is the data folder of a paused gateway, and is never changed:
//! a new format gets a new folder with the same threads.

use crate::support::*;

fn with_fixture(format: &str) -> (Gateway, String) {
    let (mut gateway, fixtures) = (Gateway::stopped(), tools::project("tests/operations/fixtures"));
    let mut copy = std::process::Command::new("cp");
    assert!(copy.arg("-R").arg(fixtures.join(format)).arg(gateway.data_dir()).status().unwrap().success());
    gateway.write("policy.rego", std::fs::read(fixtures.join("policy.rego")).unwrap());
    gateway.database = None;
    (gateway, std::fs::read_to_string(fixtures.join("hopgate.toml")).unwrap())
}

async fn holds_everything(gateway: &Gateway) {
    let task = async |agent: &str, context: &str| {
        gateway.agent(agent).tasks().await.into_iter().find(|task| task.context() == context).unwrap()
    };
    let (echo, shell) = (gateway.agent("echo"), gateway.agent("shell"));
    gateway.cli(&["audit", "verify"]).await.ok();
    let done = shell.get(task("shell", "done").await.id()).await;
    assert_eq!(done.answer(), "Grüße");
    assert!(done.artifact("report.txt").is_some());
    assert_eq!(task("shell", "failed").await.outcome(), "error");
    let repeat = Message::new("once").with("messageId", "m-1").with("contextId", "repeat");
    assert_eq!(echo.send(repeat).await.id(), task("echo", "repeat").await.id());
    assert!(gateway.cli(&["memory", "search", "deploys"]).await.ok().contains("Deploys happen on Tuesdays"));

    let (queued, held, asking) =
        (task("echo", "queued").await, task("shell", "held").await, task("echo", "approval").await);
    assert_eq!((&*queued.state(), held.outcome(), asking.outcome()), ("submitted", "hop-cap", "approval"));
    gateway.cli(&["resume"]).await.ok();
    gateway.cli(&["hops", "reset", "held"]).await.ok();
    gateway.cli(&["approvals", "approve", asking.meta("approval").as_str().unwrap()]).await.ok();
    assert_eq!(echo.reaches(queued.id(), "completed").await.answer(), "later");
    assert_eq!(shell.reaches(held.id(), "completed").await.answer(), "released");
    assert_eq!(echo.reaches(asking.id(), "completed").await.answer(), "once approved");
    let resumed = gateway.agent("keeper").send(Message::new("cat file").with("contextId", "session")).await;
    assert_eq!(resumed.answer(), "resumed remembered");
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn format_1_opens_whole() {
    let (mut gateway, config) = with_fixture("format-1");
    gateway.configure(&config).serve().await;
    holds_everything(&gateway).await;
}

#[tokio::test]
async fn format_1_moves_to_postgres_whole() {
    let (mut gateway, config) = with_fixture("format-1");
    gateway.database = Some(Postgres::start());
    gateway.configure(&config).cli(&["copy-ledger"]).await.ok();
    gateway.serve().await;
    holds_everything(&gateway).await;
}
