//! `check-failed` and `read_checks`, with Gitea Actions and with a CI server outside the forge.

use hopgate_forge_mirror::{CommitId, ForgeAccess, ForgeKind, RepoRef, connect};
use serde_json::{Value, json};

use super::{Scene, Via, assert_held_chain, author, both_ways, examples};
use crate::support::{FakeForge, Runner};

both_ways!(a_red_job_is_repaired_from_its_log);
async fn a_red_job_is_repaired_from_its_log(via: Via) {
    let scene = Scene::start(via, &(author() + &examples(&["check-failed"]))).await;
    let (forge, runner) = (&scene.forge, Runner::register(&scene.forge).await);
    // As `init` leaves it. Only a webhook can then name the job whose log is wanted.
    scene.api("alice", "PUT", "/collaborators/gateway", json!({"permission": "write"})).await;
    scene.api("alice", "PATCH", "", json!({"private": via == Via::Webhook})).await;
    let jobs = ["lint", "unit", "legacy", "slow"]
        .map(|job| format!("  {job}: {{runs-on: test, steps: [run: make]}}\n"));
    let workflow = format!("name: CI\non: pull_request\njobs:\n{}", jobs.concat());
    let base = scene.push("main", ".gitea/workflows/ci.yml", &workflow).await;
    scene.fail(&base, "CI / legacy (push)", "").await;
    let ci = async |job: &str, commit: &str| match job {
        _ if scene.file(commit, "answer").await == "42\n" => ("SUCCESS", "fine".to_owned()),
        "lint" => ("FAILURE", format!("error: the token {} is unused", forge.token("gateway"))),
        "unit" => (
            "FAILURE",
            format!("{0}\x1b[31mFAIL\x1b[0m expected: 42\n{0}exit 1", "a case ... ok\n".repeat(2000)),
        ),
        "legacy" => ("FAILURE", "an old fault".to_owned()),
        _ => ("CANCELLED", "stopped".to_owned()),
    };

    let (pull, _) = scene.agents_pull().await;
    let red = scene.head(&pull).await;
    for _ in &jobs {
        runner.run(ci).await;
    }
    let repair = scene.tasks("claude", 2).await.swap_remove(1).answer();
    let (request, tool) = repair.split_once("jsonrpc").unwrap();
    for part in [
        "turn 2",
        "Failed: CI / lint",
        "the token [masked] is",
        "Failed: CI / unit",
        "FAIL expected: 42",
        "exit 1",
    ] {
        assert!(request.contains(part), "no {part:?} in {request}");
    }
    assert!(
        request.len() < 20_000 && !request.contains("an old fault") && !request.contains("CI / slow"),
        "{request}"
    );
    for part in ["FAIL expected: 42", "an old fault", "on the base too: CI / legacy", "Canceled: CI / slow"] {
        assert!(tool.contains(part), "no {part:?} in {tool}");
    }
    pull.hears("claude", "turn 2").await;

    for _ in &jobs {
        runner.run(ci).await;
    }
    let status = format!("/commits/{}/status", scene.head(&pull).await);
    assert_eq!(scene.api("alice", "GET", &status, Value::Null).await["state"], "success");

    // An owner needs neither a webhook nor a public page.
    scene.api("alice", "PATCH", "", json!({"private": true})).await;
    let (repo, red) = (RepoRef::stored(&forge.repo), CommitId::stored(&red));
    let forgejo = FakeForge::start(&["forgejo", "--gitea", &forge.url]).await;
    for (kind, url, account, expected) in [
        (ForgeKind::Gitea, &*forge.url, "alice", true),
        (ForgeKind::Gitea, &*forge.url, "gateway", false),
        (ForgeKind::Forgejo, forgejo.greeting["url"].as_str().unwrap(), "alice", true),
    ] {
        let client =
            connect(&ForgeAccess::new(kind, url.parse().unwrap(), forge.token(account).into())).unwrap();
        let unit = client
            .each_check(&repo, &red)
            .await
            .unwrap()
            .into_iter()
            .find(|it| it.job == "CI / unit")
            .unwrap();
        let log = client.check_log(&repo, &red, &unit, None, 50).await.unwrap();
        assert_eq!(log.is_some_and(|log| log.lines().count() == 1 && log.ends_with(" exit 1\n")), expected);
    }
}

#[tokio::test]
async fn what_is_not_the_agents_to_repair_is_skipped_with_its_reason() {
    let scene = Scene::start(Via::Both, &(author() + &examples(&["check-failed"]))).await;
    let (pull, branch) = scene.agents_pull().await;
    let (agents, base) = (scene.head(&pull).await, scene.push("main", "other", "other").await);

    scene.fail(&agents, "hopgate/check", "").await;
    scene.fail(&agents, "unit", "Pipeline was canceled").await;
    scene.skips("repair", "", "canceled").await;
    scene.fail(&base, "unit", "").await;
    scene.fail(&agents, "unit", "1 failed").await;
    scene.skips("repair", "", "on the base too: unit").await;

    let alices = scene.push(&branch, "mine", "mine").await;
    scene.fail(&alices, "lint", "").await;
    scene.skips("repair", alices.get(..12).unwrap(), "a person's commit").await;
    scene.fail(&agents, "lint", "").await;
    scene.skips("repair", agents.get(..12).unwrap(), "a newer commit").await;
    scene.tasks("claude", 1).await;
}

#[tokio::test]
async fn an_agent_that_never_repairs_stops_at_the_hop_cap_with_one_notice() {
    let config = format!("[limits]\nhop_cap = 2\n{}{}", author(), examples(&["check-failed"]));
    let mut scene = Scene::start(Via::Both, &config).await;
    let (pull, _) = scene.agents_pull().await;
    for count in 1..=3 {
        scene.tasks("claude", count).await;
        scene.fail(&scene.head(&pull).await, "unit", "").await;
    }
    pull.hears("gateway", "hop cap reached").await;

    // Neither a restart nor another failure of that commit is a new event.
    scene.gateway.restart().await;
    scene.fail(&scene.head(&pull).await, "lint", "").await;
    pull.comment("alice", "/hopgate status").await;
    pull.hears("gateway", "Hops since a person").await;
    assert_held_chain(&Vec::from_iter(&scene.tasks("claude", 4).await));
    assert_eq!(pull.comments_with("gateway", "hop cap reached").await.len(), 1);
}
