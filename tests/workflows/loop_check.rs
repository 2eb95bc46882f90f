//! The repository's own check in the review loop and in a pipeline.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{
    crew::{Crew, PLAN},
    project::{Project, the_pull},
};
use crate::support::*;

/// Gives the project a check that wants the whole greeting.
async fn add_check(project: &Project) {
    let check = "[check]\ncommand = 'test ! -e greeting.txt || grep world greeting.txt'\n";
    std::fs::write(project.checkout.join(".hopgate.toml"), check).unwrap();
    project.git(&["add", "."]).await;
    project.git(&["commit", "-m", "Add a check"]).await;
}

#[tokio::test]
async fn the_loop_runs_the_repositorys_check_and_merges_on_it_unless_it_is_given_another() {
    let forge = Forge::start().await;
    let project = Project::on(&forge, &Crew::easy().config()).await;
    add_check(&project).await;
    let remote = forge.url.replace("://", &format!("://alice:{}@", forge.token("alice")));
    project.git(&["push", &format!("{remote}/{}.git", forge.repo), "main"]).await;

    let given = project.implement(&["--check", "test -s greeting.txt", "--branch", "given"]).await;
    given.ends(0, &["Round 1: the check passed"]);
    let pull = the_pull(&forge).await;
    assert!(pull["body"].as_str().unwrap().contains("The command is `test -s greeting.txt`"), "{pull}");
    // The receipt has the review, which came after the check.
    let envelope = crate::changes::receipts::attached(&forge, &pull).await;
    let envelope: serde_json::Value = serde_json::from_slice(&envelope).unwrap();
    let said = STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap();
    let said: serde_json::Value = serde_json::from_slice(&said).unwrap();
    assert_eq!(said["subject"][0]["digest"]["gitCommit"], pull["head"]["sha"]);
    assert_eq!(said["predicate"]["agents"].as_array().unwrap().len(), 2, "{said}");
    let path = format!("/repos/{}/pulls/{}", forge.repo, pull["number"]);
    forge.api("alice", "PATCH", &path, json!({ "state": "closed" })).await;

    let own = project.implement(&["--merge"]).await;
    own.ends(0, &["Round 1: the check failed", "Round 2: the check passed", "is merged"]);
    project.git(&["pull"]).await;
    assert_eq!(project.git(&["show", "HEAD:greeting.txt"]).await, "hello, world");
}

#[tokio::test]
async fn a_pipelines_step_is_checked_and_sent_back() {
    let writer =
        scripted("writer", "test -e greeting.txt && echo world >greeting.txt || echo hello >greeting.txt");
    let flow = "[workflows.flow]\nkind = 'pipeline'\n\
        steps = [{ name = 'write', agent = 'writer' }, { name = 'read', agent = 'reader', needs = ['write'] }]\n";
    let rude = scripted("boor", "echo go away >greeting.txt")
        + "[workflows.rude]\nkind = 'parallel'\nagents = ['boor']\n";
    let project = Project::local(&(writer + &rude + &scripted("reader", "cat greeting.txt") + flow)).await;
    add_check(&project).await;
    let Project { mut gateway, checkout } = project;
    gateway.serve().await;

    let task =
        gateway.agent("flow").send(Message::new("Greet").meta("repo", checkout.to_str().unwrap())).await;
    assert!(task.answer().contains("world"), "{task:?}");
    let step = gateway.agent("writer").tasks().await.remove(0);
    assert_eq!((&step.meta("check")["head"], &step.meta("usage")["turns"]), (&json!("passed"), &json!(2)));

    let stubborn = Message::new("Be rude").meta("repo", checkout.to_str().unwrap());
    assert!(
        gateway.agent("rude").send(stubborn).await.answer().contains("The gateway adds: The check failed")
    );
}

#[tokio::test]
async fn a_plain_clients_check_decides_its_rounds_but_neither_the_status_nor_the_merge() {
    let token = "token-of-app-0123456789abcdef0123456789";
    let client = format!("[clients.app]\ntoken = {token:?}\nrepos = ['{{repo}}']\n");
    let World { gateway, forge } = World::start(&(Crew::easy().config() + &client)).await;
    let file = json!({ "content": STANDARD.encode("[check]\ncommand = 'test ! -e greeting.txt'\n") });
    forge.api("alice", "POST", &format!("/repos/{}/contents/.hopgate.toml", forge.repo), file).await;

    let options = json!({ "check": "true", "plan": PLAN, "skip_plan_review": true, "merge": true });
    let order = Message::new("Greet").meta("repo", &*forge.repo).meta("options", options);
    let task = gateway.agent("hopgate-loop").with_token(token).send(order).await;
    assert!(task.status_text().contains("The check has not passed on this head"), "{task:?}");
    let pull = the_pull(&forge).await;
    assert!(pull["body"].as_str().unwrap().contains("The command is `test ! -e greeting.txt`"), "{pull}");
    let path = format!("/repos/{}/commits/{}/status", forge.repo, pull["head"]["sha"].as_str().unwrap());
    assert_eq!((&forge.get(&path).await["state"], &pull["draft"]), (&json!("failure"), &json!(true)));
}
