//! One thread through both doors, and what people can do from its issue.

use super::{client, token};
use crate::support::*;

/// A shell under claude's account, so that its replies are told from the gateway's comments by their author.
fn claude() -> String {
    shell("claude") + &forge_token("claude")
}

async fn only_task(agent: &Agent) -> Task {
    let mut tasks =
        eventually("a task", async || Some(agent.tasks().await).filter(|all| !all.is_empty())).await;
    assert_eq!(tasks.len(), 1, "{tasks:?}");
    tasks.remove(0)
}

#[tokio::test]
async fn a_task_begun_over_a2a_is_continued_by_a_mention_in_its_issue() {
    let World { gateway, forge } = World::start(&claude()).await;
    let claude = gateway.agent("claude");

    let task = claude.send("echo plums >note; echo written").await;
    let issue = forge.issue_of(&claude, task.id()).await;
    assert_eq!(issue.repo, forge.audit_repo);
    issue.hears("claude", "written").await;
    let status = issue.hears("gateway", "completed").await;
    assert!(status.body.contains(task.id()) && status.body.contains("echo plums >note"), "{}", status.body);

    issue.comment("alice", "@claude cat note").await;
    issue.hears("claude", "plums").await;
    let tasks = claude.tasks().await;
    assert_eq!(tasks.iter().map(Task::context).collect::<Vec<_>>(), [task.context(); 2]);
}

#[tokio::test]
async fn a_client_that_joins_an_issue_streams_a_task_begun_by_a_mention() {
    let config = claude() + super::ECHO + &client("ci") + "repos = [\"{repo}\"]\n";
    let World { gateway, forge } = World::start(&config).await;
    let gate = Gate::closed();
    let issue =
        forge.open_issue("alice", "Slow work", &format!("@claude {}; echo finished", gate.wait())).await;
    let task = only_task(&gateway.agent("claude")).await;
    let claude = gateway.agent("claude").with_token(&token("ci"));
    assert_eq!(claude.subscribe(task.id()).await.err().unwrap().code, -32001);

    let joining = Message::new("I am here too").meta("repo", issue.repo.as_str()).meta("issue", issue.number);
    let joined = gateway.agent("echo").with_token(&token("ci")).send(joining).await;
    assert_eq!(joined.context(), task.context());
    let stream = claude.subscribe(task.id()).await.unwrap();
    gate.open();

    assert_eq!(stream.finish().await.reply(), "finished");
    issue.hears("claude", "finished").await;
}

#[tokio::test]
async fn a_stranger_neither_starts_a_task_nor_disturbs_one() {
    let World { gateway, forge } = World::start(&claude()).await;
    let (claude, gate) = (gateway.agent("claude"), Gate::closed());
    let issue =
        forge.open_issue("alice", "Slow work", &format!("@claude {}; echo finished", gate.wait())).await;
    let task = claude.reaches(only_task(&claude).await.id(), "working").await;

    issue.comment("bob", "@claude echo intruder").await;
    issue.comment("bob", "/hopgate cancel").await;
    issue.comment("alice", "@claude echo second").await;
    until("alice's second task", async || claude.tasks().await.len() > 1).await;
    gate.open();

    issue.hears("claude", "second").await;
    assert_eq!(claude.get(task.id()).await.answer(), "finished");
    assert_eq!(claude.tasks().await.len(), 2);
    let comments = issue.comments().await;
    let authors = |name| comments.iter().filter(|comment| comment.author == name).count();
    assert_eq!((authors("gateway"), authors("claude")), (2, 2), "{comments:#?}");
}

#[tokio::test]
async fn people_and_agents_are_known_by_the_config_alone() {
    let World { gateway, forge } = World::start(&(claude() + &shell("codex") + &forge_token("codex"))).await;
    let issue = forge.open_issue("alice", "Who may ask", "Nobody yet.").await;

    // Carol may write to the repository, but is not in `forge.people`.
    issue.comment("carol", "@claude echo for carol").await;
    issue.comment("alice", "@claude echo for alice").await;
    issue.hears("claude", "for alice").await;
    issue.comment("codex", "@claude echo for codex").await;
    issue.hears("claude", "for codex").await;

    let tasks = gateway.agent("claude").tasks().await;
    let asked: Vec<_> =
        tasks.iter().map(|task| (task.answer(), task.meta("hop").as_u64().unwrap())).collect();
    assert_eq!(asked, [("for codex".into(), 1), ("for alice".into(), 0)]);
}

#[tokio::test]
async fn a_person_asks_for_the_status_cancels_and_retries_from_the_thread() {
    let World { gateway, forge } = World::start(&claude()).await;
    let (claude, gate) = (gateway.agent("claude"), Gate::closed());
    let issue =
        forge.open_issue("alice", "Slow work", &format!("@claude {}; echo finished", gate.wait())).await;
    let task = claude.reaches(only_task(&claude).await.id(), "working").await;

    issue.comment("alice", "/hopgate status").await;
    issue.hears_times("gateway", task.id(), 2).await;

    issue.comment("alice", "/hopgate cancel").await;
    claude.reaches(task.id(), "canceled").await;

    gate.open();
    issue.comment("alice", "/hopgate retry").await;
    issue.hears("claude", "finished").await;
    assert_eq!(claude.get(task.id()).await.state(), "canceled");
}
