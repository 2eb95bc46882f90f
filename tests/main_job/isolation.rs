//! Static tokens: what each may do, and what it cannot see of other clients.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{ECHO, client, token};
use crate::support::*;

#[tokio::test]
async fn another_clients_task_is_not_found() {
    let gateway = Gateway::start(&(shell("sh") + &client("owner") + &client("other"))).await;
    let [owner, other] = ["owner", "other"].map(|name| gateway.agent("sh").with_token(&token(name)));
    let gate = Gate::closed();
    let task = owner.start(format!("echo private >note; {}", gate.wait())).await;

    for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
        assert_eq!(other.call(method, json!({"id": task.id()})).await.unwrap_err().code, -32001, "{method}");
    }
    assert_eq!(other.try_send(Message::new("ls").with("taskId", task.id())).await.unwrap_err().code, -32001);
    assert_eq!(other.tasks().await, []);

    gate.open();
    assert_eq!(owner.settled(task.id()).await.state(), "completed");
    assert_eq!(gateway.agent("sh").get(task.id()).await.state(), "completed");
    // Naming the other's context is refused, or gives a thread of one's own.
    if let Ok(own) = other.try_send(Message::new("ls").after(&task)).await {
        assert_eq!(own.answer(), "");
    }
    assert_eq!(other.call("GetTask", json!({"id": task.id()})).await.unwrap_err().code, -32001);
}

#[tokio::test]
async fn a_bad_token_gets_401_and_a_missing_scope_403() {
    let gateway = Gateway::start(
        &(ECHO.to_owned() + &client("reader") + "scopes = [\"agent:read\"]\n" + &client("ci")),
    )
    .await;
    let echo = gateway.agent("echo");

    assert_eq!(echo.with_token("wrong").try_send("hello").await.unwrap_err().status, 401);
    let refusal = echo.with_token(&token("reader")).try_send("hello").await.unwrap_err();
    assert_eq!(refusal.status, 403);
    assert!(refusal.message.contains("agent:execute"), "{refusal:?}");
    assert_eq!(echo.tasks().await, []);

    let pause = gateway.cli(&["pause", "--url", &gateway.url, "--token", &token("ci")]).await;
    assert!(pause.code != 0 && pause.stderr.contains("agent:admin"), "{pause:?}");
    assert_eq!(echo.send("still running").await.answer(), "still running");
}

#[tokio::test]
async fn a_client_reaches_only_its_repositories_and_never_the_audit_repository() {
    let config = ECHO.to_owned() + &client("wide") + "repos = [\"acme/*\"]\n" + &client("none");
    let World { gateway, forge } = World::start(&config).await;
    let [wide, none] = ["wide", "none"].map(|name| gateway.agent("echo").with_token(&token(name)));
    let in_repo = |repo: &str| Message::new("hello").meta("repo", repo);

    let task = wide.send(in_repo(&forge.repo)).await;
    assert_eq!(forge.issue_of(&wide, task.id()).await.repo, forge.repo);

    for (caller, repo) in [
        (&none, forge.repo.clone()),
        (&wide, forge.audit_repo.clone()),
        (&wide, forge.audit_repo.to_uppercase()),
    ] {
        match caller.try_send(in_repo(&repo)).await {
            Ok(task) => assert_eq!(task.outcome(), "denied", "{repo}"),
            Err(refusal) => assert_eq!(refusal.status, 403, "{repo}: {refusal:?}"),
        }
    }
}

#[tokio::test]
async fn only_its_owner_can_read_the_admin_token() {
    let gateway = Gateway::start(ECHO).await;

    let file = std::fs::metadata(gateway.data_dir().join("admin.token")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    assert!(!gateway.log().contains(&gateway.admin_token()));
}
