//! Who can answer an approval, and what becomes of one that nobody answers.

use serde_json::{Value, json};

use super::gateway_with_policy;
use crate::support::*;

const ASK: &str = r#"decision := "ask" if input.action == "task""#;

#[tokio::test]
async fn an_approval_survives_a_crash_and_only_a_person_answers_it() {
    let scopes = r#"scopes = ["agent:read", "agent:execute", "agent:admin"]"#;
    let clients = ["agent", "service"].map(|kind| {
        format!("\n[clients.{kind}]\ntoken = \"{kind}-token-0123456789\"\nkind = {kind:?}\n{scopes}\n")
    });
    let mut gateway = gateway_with_policy(ASK, &(shell("coder") + &clients.concat())).await;
    let coder = gateway.agent("coder");
    let task = coder.send("echo approved-run").await;
    assert_eq!((&*task.state(), task.outcome()), ("auth-required", "approval"));
    gateway.kill().await;
    gateway.serve().await;

    let id = task.meta("approval").as_str().unwrap();
    let listed = gateway.cli(&["approvals", "list"]).await.ok();
    assert!(listed.contains(id) && listed.contains("echo approved-run"), "{listed}");
    let answer = |text: &str| Message::new(text).with("taskId", task.id());
    for token in ["agent-token-0123456789", "service-token-0123456789"] {
        assert_eq!(coder.with_token(token).try_send(answer("approve")).await.unwrap_err().status, 403);
        assert_ne!(gateway.cli(&["--token", token, "approvals", "approve", id]).await.code, 0);
    }
    assert_eq!(coder.try_send(answer("approve nothing of this")).await.unwrap_err().code, -32602);
    assert_eq!(coder.send(answer("approve")).await.answer(), "approved-run");
    assert!(gateway.cli(&["approvals", "deny", id]).await.stderr.contains("already approved"));
}

#[tokio::test]
async fn an_approval_expires() {
    let gateway =
        gateway_with_policy(ASK, &format!("[limits]\napproval_timeout = \"1s\"\n{}", shell("coder"))).await;
    let task = gateway.agent("coder").start("echo ran").await;
    let expired = gateway.agent("coder").reaches(task.id(), "rejected").await;
    assert!(expired.status_text().contains("in time") && expired.reply().is_empty(), "{expired:?}");
}

#[tokio::test]
async fn the_notifier_is_told_and_a_cancel_withdraws_the_approval() {
    let told = tools::scratch("notifier").join("told");
    let notifier = json!(["sh", "-c", "cat > \"$0\"", told]);
    let gateway =
        gateway_with_policy(ASK, &format!("approval_notifier = {notifier}\n{}", shell("coder"))).await;
    let task = gateway.agent("coder").send("echo $(reboot)").await;
    let approval: Value =
        eventually("the notifier", async || serde_json::from_slice(&std::fs::read(&told).ok()?).ok()).await;
    assert_eq!(
        (&approval["id"], &approval["detail"]["text"]),
        (task.meta("approval"), &json!("echo $(reboot)"))
    );

    gateway.agent("coder").cancel(task.id()).await.unwrap();
    let late = gateway.cli(&["approvals", "approve", approval["id"].as_str().unwrap()]).await;
    assert!(late.stderr.contains("withdrawn"), "{}", late.stderr);
}
