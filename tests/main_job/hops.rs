//! The hop cap: who counts, who resets, and what becomes of a held task.

use super::{ECHO, client, token};
use crate::support::*;

const CAP_OF_ONE: &str = "[limits]\nhop_cap = 1\n";

fn ping_pong() -> String {
    scripted("a", "echo '@a @b go'") + &scripted("b", "echo '@a go'")
}

/// Each task's hop and state, lowest hop first.
async fn hops_of(agent: &Agent) -> Vec<(u64, String)> {
    let tasks = agent.tasks().await;
    let mut hops: Vec<_> =
        tasks.iter().map(|task| (task.meta("hop").as_u64().unwrap(), task.state())).collect();
    hops.sort();
    hops
}

async fn held_task(agent: &Agent) -> Task {
    eventually("a held task", async || {
        agent.tasks().await.into_iter().find(|task| task.outcome() == "hop-cap")
    })
    .await
}

#[tokio::test]
async fn agents_that_always_summon_each_other_stop_at_the_cap_with_one_notice() {
    let World { gateway, forge } = World::start(&ping_pong()).await;
    let issue = forge.open_issue("alice", "A loop", "@a go").await;

    issue.hears("gateway", "hop cap reached").await;
    issue.gains_label("needs-human").await;
    let done = || "completed".to_owned();
    assert_eq!(hops_of(&gateway.agent("a")).await, [(0, done()), (2, done()), (4, "auth-required".into())]);
    assert_eq!(hops_of(&gateway.agent("b")).await, [(1, done()), (3, done())]);

    issue.comment("alice", "/hopgate cancel").await;
    issue.loses_label("needs-human").await;
    assert_eq!(hops_of(&gateway.agent("a")).await, [(0, done()), (2, done()), (4, "canceled".into())]);
    assert_eq!(issue.comments_with("gateway", "hop cap reached").await.len(), 1);
}

#[tokio::test]
async fn a_reply_that_summons_several_agents_shares_one_count() {
    let config = ["a", "b", "c"].map(|name| scripted(name, "echo '@a @b @c go'")).concat();
    let gateway = Gateway::start(&config).await;
    gateway.agent("a").send("go").await;

    // Each of the four turns summons two agents. Once all nine tasks have settled, nothing can add more.
    let tasks = eventually("the chain to stop", async || {
        let mut tasks = Vec::new();
        for name in ["a", "b", "c"] {
            tasks.extend(gateway.agent(name).tasks().await);
        }
        (tasks.len() >= 9 && tasks.iter().all(Task::is_settled)).then_some(tasks)
    })
    .await;
    let count = |outcome| tasks.iter().filter(|task| task.outcome() == outcome).count();
    assert_eq!((count("ok"), count("hop-cap")), (4, 5));
}

#[tokio::test]
async fn a_held_task_survives_a_restart_and_hops_reset_launches_it() {
    let World { mut gateway, forge } =
        World::start(&(CAP_OF_ONE.to_owned() + &shell("a") + &shell("b"))).await;
    let issue = forge.open_issue("alice", "Three steps", "@a echo \"@b echo '@a echo released'\"").await;
    let held = held_task(&gateway.agent("a")).await;
    issue.gains_label("needs-human").await;

    gateway.restart().await;
    for thread in [issue.reference(), held.context().to_owned()] {
        let shown = gateway.cli(&["hops", "show", &thread]).await.ok();
        assert!(shown.contains(held.id()), "{shown}");
    }
    assert_eq!(gateway.agent("a").get(held.id()).await.outcome(), "hop-cap");

    gateway.cli(&["hops", "reset", &issue.reference()]).await.ok();
    assert_eq!(gateway.agent("a").reaches(held.id(), "completed").await.answer(), "released");
    issue.loses_label("needs-human").await;
}

#[tokio::test]
async fn a_held_task_blocks_nothing() {
    let gateway =
        Gateway::start(&(CAP_OF_ONE.to_owned() + "max_running = 1\n" + &shell("a") + &shell("b"))).await;
    let a = gateway.agent("a");
    let first = a.send("echo \"@b echo '@a echo held'\"").await;
    let held = held_task(&a).await;

    assert_eq!(a.send(Message::new("echo overtaken").after(&first)).await.answer(), "overtaken");
    assert_eq!(a.get(held.id()).await.outcome(), "hop-cap");
}

#[tokio::test]
async fn an_agent_client_counts_a_service_does_not_and_a_person_resets() {
    let clients =
        client("bot") + "kind = \"agent\"\nrepos = [\"{repo}\"]\n" + &client("ci") + "repos = [\"{repo}\"]\n";
    let World { gateway, forge } = World::start(&(CAP_OF_ONE.to_owned() + ECHO + &clients)).await;
    let issue = forge.open_issue("alice", "One count", "For every caller.").await;
    let here = || Message::new("hello").meta("repo", issue.repo.as_str()).meta("issue", issue.number);
    let person = gateway.agent("echo");
    let (bot, service) = (person.with_token(&token("bot")), person.with_token(&token("ci")));

    assert_eq!(service.send(here()).await.outcome(), "ok");
    assert_eq!(bot.send(here()).await.outcome(), "ok");
    assert_eq!(service.send(here()).await.outcome(), "ok");
    assert_eq!(bot.send(here()).await.outcome(), "hop-cap");
    assert_eq!(person.send(here()).await.outcome(), "ok");
    assert_eq!(bot.send(here()).await.outcome(), "ok");
}

#[tokio::test]
async fn both_doors_add_to_one_count() {
    let bot = client("bot") + "kind = \"agent\"\nrepos = [\"{repo}\"]\n";
    let config = CAP_OF_ONE.to_owned() + ECHO + &shell("claude") + &forge_token("claude") + &bot;
    let World { gateway, forge } = World::start(&config).await;
    let echo = gateway.agent("echo");
    let bot = echo.with_token(&token("bot"));
    let over_a2a = bot.send(Message::new("first hop").meta("repo", forge.repo.as_str())).await;
    assert_eq!(over_a2a.answer(), "first hop");
    let issue = forge.issue_of(&bot, over_a2a.id()).await;

    issue.comment("claude", "@echo second hop").await;
    assert_eq!(held_task(&echo).await.context(), over_a2a.context());
    issue.hears("gateway", "hop cap reached").await;
}

#[tokio::test]
async fn a_stated_hop_count_can_only_raise_ours() {
    let gateway =
        Gateway::start(&(CAP_OF_ONE.to_owned() + ECHO + &client("bot") + "kind = \"agent\"\n")).await;
    let bot = gateway.agent("echo").with_token(&token("bot"));

    assert_eq!(bot.send(Message::new("far along").meta("hop", 7)).await.outcome(), "hop-cap");

    let first = bot.send(Message::new("one").meta("hop", 0)).await;
    assert_eq!(first.outcome(), "ok");
    assert_eq!(bot.send(Message::new("two").meta("hop", 0).after(&first)).await.outcome(), "hop-cap");
}

#[tokio::test]
async fn a_failed_turn_summons_nobody() {
    let gateway = Gateway::start(&(shell("a") + ECHO)).await;
    let (a, echo) = (gateway.agent("a"), gateway.agent("echo"));

    let failed = a.send("echo '@echo from the failure'; exit 1").await;
    assert_eq!(failed.state(), "failed");
    let completed = a.send(Message::new("echo '@echo from the success'").after(&failed)).await;

    let hop = eventually("the hop", async || echo.tasks().await.into_iter().find(Task::is_settled)).await;
    assert_eq!(
        (hop.answer().as_str(), hop.meta("parent").as_str()),
        ("from the success", Some(completed.id()))
    );
    assert_eq!(echo.tasks().await.len(), 1);
}
