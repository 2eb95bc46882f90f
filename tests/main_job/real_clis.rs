//! The makers' Claude Code and Codex, in the sandbox, against the model stand-in.

use crate::support::*;

async fn remembers_across_a_restart(cli: &str) {
    let model = Model::start().await;
    let mut gateway = Gateway::start(&model.agent(cli)).await;
    let agent = gateway.agent(cli);

    let first = agent.send("REMEMBER BANANA").await;
    assert_eq!(first.answer(), "OK");
    gateway.restart().await;
    assert_eq!(agent.send(Message::new("RECALL").after(&first)).await.answer(), "BANANA");

    let resumed = model.last_request_with("RECALL");
    assert!(resumed.earlier_answers().concat().contains("OK"), "the session was not resumed");
    let told = resumed.prompts().concat().matches("REMEMBER BANANA").count();
    assert_eq!(told, 1, "the resumed session was briefed with what it already knew");

    assert_eq!(agent.send("RECALL").await.answer(), "NOTHING");
}

#[tokio::test]
async fn claude_remembers_across_a_restart_and_only_in_its_thread() {
    remembers_across_a_restart("claude").await;
}

#[tokio::test]
async fn codex_remembers_across_a_restart_and_only_in_its_thread() {
    remembers_across_a_restart("codex").await;
}

/// Claude and Codex, each under its own account, scripted to pass a baton back and forth.
async fn relay_team() -> (Model, World) {
    let model = Model::start().await;
    model.on("run leg one", "SAY Leg one is done.\n\n@codex run leg two").await;
    model.on("run leg two", "SAY Leg two is done.\n\n@claude run leg three").await;
    model.on("run leg three", "SAY Leg three is done.\n\n@codex run leg four").await;
    model.on("run leg four", "SAY Leg four is done.\n\n@claude run leg five").await;
    model.on("run leg five", "SAY The race is over.").await;
    let agents = ["claude", "codex"].map(|cli| model.agent(cli) + &forge_token(cli));
    let world = World::start(&agents.concat()).await;
    (model, world)
}

async fn relay_stops_at_the_cap_until_a_person_continues(model: &Model, world: &World, issue: &Issue) {
    issue.hears("claude", "Leg one is done.").await;
    issue.hears("codex", "Leg two is done.").await;
    issue.hears("claude", "Leg three is done.").await;
    issue.hears("codex", "Leg four is done.").await;
    issue.hears("gateway", "hop cap reached").await;
    issue.gains_label("needs-human").await;

    let mut to_claude = model.requests().into_iter().filter(|request| request.path.contains("/messages"));
    let third_leg = to_claude.find(|request| request.prompts().concat().contains("run leg three")).unwrap();
    assert!(third_leg.earlier_answers().concat().contains("Leg one is done."), "claude did not resume");

    let tasks = world.gateway.agent("claude").tasks().await;
    let held = tasks.iter().find(|task| task.state() == "auth-required").expect("a held task");
    assert_eq!((held.outcome(), held.meta("hop").as_u64()), ("hop-cap", Some(4)));
    assert!(!model.requests().iter().any(|request| request.body.to_string().contains("run leg five")));

    issue.comment("alice", "/hopgate continue").await;
    issue.hears("claude", "The race is over.").await;
    issue.loses_label("needs-human").await;
    assert_eq!(world.gateway.agent("claude").get(held.id()).await.answer(), "The race is over.");
    assert_eq!(issue.comments_with("gateway", "hop cap reached").await.len(), 1);
}

#[tokio::test]
async fn a_relay_begun_by_a_mention_is_held_at_the_fourth_hop() {
    let (model, world) = relay_team().await;
    let issue = world.forge.open_issue("alice", "A relay", "@claude run leg one").await;
    relay_stops_at_the_cap_until_a_person_continues(&model, &world, &issue).await;
}

#[tokio::test]
async fn a_relay_begun_over_a2a_is_held_at_the_fourth_hop() {
    let (model, world) = relay_team().await;
    let claude = world.gateway.agent("claude");
    let issue = world.forge.issue_of(&claude, claude.start("run leg one").await.id()).await;
    relay_stops_at_the_cap_until_a_person_continues(&model, &world, &issue).await;
}
