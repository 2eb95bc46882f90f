//! From a mention to a merged pull request, on a real Gitea.

mod merge_styles;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{has_file, open_approval, the_pull_request};
use crate::support::*;

async fn person_pushes(forge: &Forge, branch: &str, path: &str) {
    let file = json!({ "branch": branch, "content": STANDARD.encode("by hand\n") });
    forge.api("alice", "POST", &format!("/repos/{}/contents/{path}", forge.repo), file).await;
}

#[tokio::test]
async fn a_mention_ends_in_a_reviewed_pull_request_whose_merge_waits_for_a_person() {
    let model = Model::start().await;
    let config =
        model.agent("claude") + &forge_token("claude") + &model.agent("codex") + &forge_token("codex");
    let World { mut gateway, forge } = World::start(&config).await;
    let issue = forge.open_issue("alice", "Greet", "@claude RUN echo hello-there > greeting").await;
    let pull = the_pull_request(&forge).await;
    let branch = format!("hopgate/issue-{}", issue.number);
    assert_eq!(pull["head"]["ref"], branch);

    let review = forge.issue(&forge.repo, pull["number"].as_u64().unwrap());
    review.comment("alice", "@codex RUN cat greeting").await;
    review.hears("codex", "hello-there").await;
    assert!(model.last_request_with("cat greeting").prompts().concat().contains("+hello-there"));

    issue.comment("alice", "@claude CALL request_merge {}").await;
    let (task, approval) = open_approval(&gateway, "claude").await;
    assert!(task.status_text().contains(pull["head"]["sha"].as_str().unwrap()), "{task:?}");
    gateway.restart().await;
    issue.comment("codex", &format!("/hopgate approve {approval}")).await;
    person_pushes(&forge, &branch, "late").await;
    review.comment("alice", &format!("/hopgate approve {approval}")).await;
    let refused = gateway.agent("claude").reaches(task.id(), "rejected").await;
    assert!(refused.status_text().contains("moved"), "{refused:?}");
    assert!(!has_file(&forge, "main", "greeting").await);

    issue.comment("alice", "@claude CALL request_merge {}").await;
    let (task, approval) = open_approval(&gateway, "claude").await;
    let (repo, pull) = (format!("/repos/{}", forge.repo), review.number);
    forge.api("alice", "POST", &format!("{repo}/branches"), json!({ "new_branch_name": "release" })).await;
    forge.api("alice", "PATCH", &format!("{repo}/pulls/{pull}"), json!({ "base": "release" })).await;
    gateway.cli(&["approvals", "approve", &approval]).await.ok();
    assert!(
        gateway
            .agent("claude")
            .reaches(task.id(), "rejected")
            .await
            .status_text()
            .contains("base has changed")
    );
    forge.api("alice", "PATCH", &format!("{repo}/pulls/{pull}"), json!({ "base": "main" })).await;

    issue.comment("alice", "@claude CALL request_merge {}").await;
    let (task, approval) = open_approval(&gateway, "claude").await;
    gateway.cli(&["approvals", "approve", &approval]).await.ok();
    gateway.agent("claude").reaches(task.id(), "completed").await;
    assert!(has_file(&forge, "main", "greeting").await && has_file(&forge, "main", "late").await);
    let audit = gateway.cli(&["audit", "export"]).await.ok();
    assert!(
        !audit
            .lines()
            .any(|line| line.contains("\"kind\":\"approval\"") && line.contains("\"actor\":\"codex\""))
    );
}

#[tokio::test]
async fn a_thread_has_one_pull_request_and_keeps_what_a_person_pushed() {
    let World { gateway, forge } = World::start(&shell("coder")).await;
    let coder = gateway.agent("coder");
    let first = coder.send(Message::new("echo 1 > one").meta("repo", &*forge.repo)).await;
    let branch = the_pull_request(&forge).await["head"]["ref"].as_str().unwrap().to_owned();
    person_pushes(&forge, &branch, "two").await;
    assert_eq!(coder.send(Message::new("cat two; echo 3 > three").after(&first)).await.answer(), "by hand");
    for file in ["one", "two", "three"] {
        assert!(has_file(&forge, &branch, file).await, "{file}");
    }
    assert_eq!(the_pull_request(&forge).await["head"]["ref"], branch);
}

#[tokio::test]
async fn summoned_on_a_pull_request_an_agent_pushes_to_its_head() {
    let World { gateway, forge } = World::start(&shell("coder")).await;
    forge
        .api(
            "alice",
            "POST",
            &format!("/repos/{}/branches", forge.repo),
            json!({ "new_branch_name": "feature" }),
        )
        .await;
    person_pushes(&forge, "feature", "draft").await;
    let pull =
        json!({ "head": "feature", "base": "main", "title": "Draft", "body": "@coder cp draft final" });
    forge.api("alice", "POST", &format!("/repos/{}/pulls", forge.repo), pull).await;
    until("the push", async || has_file(&forge, "feature", "final").await).await;
    let coder = gateway.agent("coder");
    coder.reaches(coder.tasks().await[0].id(), "completed").await;
    assert_eq!(the_pull_request(&forge).await["head"]["ref"], "feature");
}

#[tokio::test]
async fn a_change_to_ci_files_is_not_pushed_until_a_person_approves() {
    let World { gateway, forge } = World::start(&shell("coder")).await;
    let coder = gateway.agent("coder");
    let script = "mkdir -p .gitea/workflows; echo 'on: push' > .gitea/workflows/ci.yml";
    let held = coder.send(Message::new(script).meta("repo", &*forge.repo)).await;
    assert_eq!(held.outcome(), "approval");
    assert!(held.status_text().contains(".gitea/workflows/ci.yml") && held.artifact("patch").is_some());
    assert_eq!(coder.send(Message::new("deny").with("taskId", held.id())).await.outcome(), "denied");

    // The refused commit is still on the thread's branch, so the next push would carry it.
    let next = coder.send(Message::new("echo x > harmless").after(&held)).await;
    assert_eq!(next.outcome(), "approval");
    let branch = format!("hopgate/issue-{}", forge.issue_of(&coder, next.id()).await.number);
    assert!(!has_file(&forge, &branch, "harmless").await);
    coder.send(Message::new("Approve").with("taskId", next.id())).await.answer();
    assert!(has_file(&forge, &branch, ".gitea/workflows/ci.yml").await);
}

#[tokio::test]
async fn work_on_a_strangers_issue_asks_before_it_is_pushed() {
    let World { gateway, forge } = World::start(&shell("coder")).await;
    let issue = forge.open_issue("bob", "Please fix", "It is broken.").await;
    issue.comment("alice", "@coder echo fixed > fix").await;
    let (_, approval) = open_approval(&gateway, "coder").await;
    issue.hears("gateway", &format!("/hopgate approve {approval}")).await;
    let branch = format!("hopgate/issue-{}", issue.number);
    assert!(!has_file(&forge, &branch, "fix").await);
    issue.comment("alice", &format!("/hopgate approve {approval}")).await;
    until("the push", async || has_file(&forge, &branch, "fix").await).await;
}
