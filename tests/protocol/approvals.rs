//! Answering approvals and reading the audit, from the command line and over A2A.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{ECHO, client, token};
use crate::support::*;

/// A gateway whose policy asks before every task.
pub async fn asking_gateway(clients: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.write("ask.rego", "package hopgate\ndecision := \"ask\"\nreason := \"Every task is checked.\"\n");
    gateway.configure(&format!("policy = \"ask.rego\"\n{ECHO}{clients}")).serve().await;
    gateway
}

fn approval(task: &Task) -> &str {
    assert_eq!((task.state().as_str(), task.outcome()), ("auth-required", "approval"), "{task:?}");
    task.meta("approval").as_str().unwrap()
}

#[tokio::test]
async fn the_command_line_lists_approves_and_denies() {
    let gateway = asking_gateway("").await;
    let echo = gateway.agent("echo");
    let (wanted, unwanted) = (echo.send("plums").await, echo.send("prunes").await);

    let listed = gateway.cli(&["approvals", "list"]).await.ok();
    for shown in [approval(&wanted), approval(&unwanted), "plums", "Every task is checked."] {
        assert!(listed.contains(shown), "no {shown} in {listed}");
    }
    gateway.cli(&["approvals", "approve", approval(&wanted)]).await.ok();
    gateway.cli(&["approvals", "deny", approval(&unwanted)]).await.ok();

    assert_eq!(echo.reaches(wanted.id(), "completed").await.answer(), "plums");
    assert_eq!(echo.reaches(unwanted.id(), "rejected").await.outcome(), "denied");
    assert_eq!(gateway.cli(&["approvals", "approve", approval(&unwanted)]).await.code, 1);
    assert_eq!(gateway.cli(&["approvals", "list", "--json"]).await.json(), json!({ "approvals": [] }));
}

#[tokio::test]
async fn over_a2a_only_a_person_with_the_right_can_answer() {
    let all = "scopes = \"agent:read agent:execute agent:admin\"\n";
    let clients = client("service")
        + all
        + &client("bot")
        + all
        + "kind = \"agent\""
        + &client("alice")
        + all
        + "kind = \"person\"";
    let gateway = asking_gateway(&clients).await;
    let caller = |name| gateway.agent("echo").with_token(&token(name));
    let task = caller("service").send("plums").await;
    let answer = |text| Message::new(text).with("taskId", task.id());

    for name in ["service", "bot"] {
        assert_eq!(caller(name).try_send(answer("approve")).await.unwrap_err().status, 403);
        let refused = gateway.cli(&["approvals", "approve", approval(&task), "--token", &token(name)]).await;
        assert!(refused.code == 1 && refused.stderr.contains("person"), "{refused:?}");
    }
    assert_eq!(caller("alice").try_send(answer("do not approve")).await.unwrap_err().code, -32602);
    assert_eq!(caller("alice").send(answer("Approve")).await.answer(), "plums");
}

#[tokio::test]
async fn a_senders_stream_closes_at_an_approval_and_send_waits_through_it() {
    let gateway = asking_gateway("").await;
    let echo = gateway.agent("echo");
    let mut stream = echo.stream("first").await.finish().await;
    assert_eq!(stream.states().pop().unwrap(), "auth-required");
    echo.cancel(stream.task().await.id()).await.unwrap();

    let send = gateway
        .command(&["send", "echo", "plums"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let waits = async || echo.tasks().await.into_iter().find(|task| task.outcome() == "approval");
    let task = eventually("the approval", waits).await;
    gateway.cli(&["approvals", "approve", approval(&task)]).await.ok();

    let sent = in_time("send to end", send.wait_with_output()).await.unwrap();
    assert!(sent.status.success() && sent.stdout == b"plums\n", "{sent:?}");
    assert!(String::from_utf8_lossy(&sent.stderr).contains(approval(&task)), "{sent:?}");
}

#[tokio::test]
async fn the_audit_is_exported_as_json_lines_and_a_changed_row_fails_verify() {
    let mut gateway = Gateway::start(ECHO).await;
    let tasks = [gateway.agent("echo").send("one").await, gateway.agent("echo").send("two").await];

    let export = gateway.cli(&["audit", "export"]).await.ok();
    let entries = Vec::from_iter(export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(tasks.iter().all(|task| entries.iter().any(|entry| entry["task"] == task.id())), "{export}");
    let report = gateway.cli(&["audit", "verify", "--json"]).await.json();
    assert_eq!(report, json!({ "threads": 2, "entries": entries.len(), "findings": [] }));

    gateway.stop().await;
    gateway
        .run_sql(&format!("UPDATE audit SET actor = 'bob' WHERE task = '{}' AND seq = 1", tasks[1].id()))
        .await;
    gateway.serve().await;

    let failed = gateway.cli(&["audit", "verify"]).await;
    assert!(failed.code == 1 && failed.stdout.contains(tasks[1].context()), "{failed:?}");
    assert!(!failed.stdout.contains(tasks[0].context()), "{failed:?}");
}
