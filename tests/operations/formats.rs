//! Every released format opens whole. A fixture is the data folder of a paused gateway, and is never changed:
//! a new format gets new folders with the same threads.

use serde_json::json;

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

/// What the forge, a workflow and the other parts beside the core have stored.
async fn holds_the_rest(gateway: &Gateway) {
    let [mention] = <[Task; 1]>::try_from(gateway.agent("shell").tasks().await).unwrap();
    let (repo, issue) = (mention.meta("repo").as_str().unwrap(), mention.meta("issue").as_u64().unwrap());
    assert_eq!(gateway.agent("shell").get(mention.id()).await.reply(), "changed");
    let thread =
        async |number| gateway.cli(&["hops", "show", &format!("{repo}#{number}"), "--json"]).await.json();
    assert_eq!(thread(issue).await["contextId"], mention.context());
    assert!(thread(issue + 1).await["issueUrl"].as_str().unwrap().contains("/pulls/"));
    assert!(gateway.cli(&["audit", "export"]).await.ok().contains(&format!("reply:{}", mention.id())));
    assert!(gateway.cli(&["outbox", "list"]).await.ok().contains("stuck"));
    assert!(gateway.cli(&["memory", "facts"]).await.ok().contains("billing"));

    let echo = gateway.agent("echo");
    let tasks = echo.tasks().await;
    let pushed = tasks.iter().find(|task| task.context() == "pushed").unwrap();
    let receivers =
        echo.call("ListTaskPushNotificationConfigs", json!({"taskId": pushed.id()})).await.unwrap();
    assert_eq!(receivers["configs"][0]["id"], "kept");

    let asking = tasks.iter().find(|task| task.meta("approval").is_string()).unwrap();
    gateway.cli(&["resume"]).await.ok();
    gateway.cli(&["approvals", "approve", asking.meta("approval").as_str().unwrap()]).await.ok();
    let run = gateway.agent("pair").tasks().await.remove(0);
    assert!(gateway.agent("pair").reaches(run.id(), "completed").await.reply().contains("once approved"));
    assert_eq!(echo.tasks().await.len(), tasks.len(), "a finished step ran again");
    gateway.cli(&["audit", "verify"]).await.ok();
}

async fn opened(format: &str, database: Option<Postgres>) -> Gateway {
    let (mut gateway, config) = with_fixture(format);
    gateway.database = database;
    gateway.configure(&config);
    if gateway.database.is_some() {
        gateway.cli(&["copy-ledger"]).await.ok();
    }
    gateway.serve().await;
    gateway
}

#[tokio::test]
async fn format_1_opens_whole() {
    holds_everything(&opened("format-1", None).await).await;
    holds_the_rest(&opened("format-1-forge", None).await).await;
}

#[tokio::test]
async fn format_1_moves_to_postgres_whole() {
    holds_everything(&opened("format-1", Some(Postgres::start())).await).await;
    holds_the_rest(&opened("format-1-forge", Some(Postgres::start())).await).await;
}
