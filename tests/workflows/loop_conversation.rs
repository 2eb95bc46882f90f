//! The review loop as one of the team: in an issue, on its pull request, and from a teammate's clone.

use super::{
    crew::Crew,
    project::{Project, report_check, the_pull},
};
use crate::support::*;

fn crew() -> Crew {
    Crew::easy().with("fix", "case $prompt in *'Name the world.'*) echo 'hello, world' >greeting.txt;; esac")
}

#[tokio::test]
async fn a_loop_leaves_few_comments_closes_its_issue_and_takes_feedback_on_its_pull_request() {
    let ship = "[workflows.ship]\nkind = 'review-loop'\nmerge = true\nwait_for_checks = '1h'\n";
    let World { gateway, forge } = World::start(&(crew().config() + ship)).await;
    let issue = forge.open_issue("alice", "A greeting", "@ship Greet the world").await;
    let opened = the_pull(&forge).await;
    let pull = forge.issue(&forge.repo, opened["number"].as_u64().unwrap());
    assert!(
        opened["body"]
            .to_string()
            .contains(&format!("Closes #{}\\n\\n## Change\\n\\n> - Add a greeting", issue.number)),
        "{opened}"
    );
    report_check(&forge, &opened["head"]["sha"], "success").await;
    issue.hears("gateway", "is needed**").await;

    // Feedback ends the wait for the merge, and the same loop goes on without a new plan.
    pull.comment("alice", "@ship Name the world.").await;
    let head = eventually("the fix", async || {
        Some(the_pull(&forge).await["head"]["sha"].clone()).filter(|sha| *sha != opened["head"]["sha"])
    })
    .await;
    report_check(&forge, &head, "success").await;
    pull.hears("gateway", "is needed**").await;
    pull.comment("alice", "/hopgate approve").await;
    pull.hears("gateway", "in round 2. The pull request is merged").await;
    until("the issue to close", async || forge.get(&issue.path()).await["state"] == "closed").await;

    // Its steps are in the record, though they have no comments.
    let status = issue.hears("gateway", "as planner: completed").await;
    assert_eq!(status.body.matches(": completed").count(), 5, "{}", status.body);
    until("the steps' words", async || {
        issue.comments().await.iter().any(|it| it.json["assets"][0]["name"] == "steps.md")
    })
    .await;
    assert_eq!((issue.comments().await.len(), pull.comments_with("gateway", "").await.len()), (3, 3));
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_teammate_runs_and_resumes_a_loop_from_a_clone_and_goes_on_with_it_on_the_pull_request() {
    let (forge, token) = (Forge::start().await, "token-of-dana-0123456789abcdef0123456789");
    let dana = format!("[clients.dana]\nkind = 'person'\ntoken = {token:?}\nrepos = [{:?}]\n", forge.repo);
    let mut project = Project::on(&forge, &(crew().config() + &dana)).await;
    project.gateway.serve().await;
    forge.connect(&project.gateway).await;
    let as_dana = ["--url", &project.gateway.url, "--token", token];

    project
        .implement(&as_dana)
        .await
        .ends(0, &[&format!("the loop works on {}", forge.repo), "The pull request is open"]);
    project.run(&[&as_dana[..], &["--resume"]].concat()).await.ends(0, &["Resumed in the phase `done`"]);
    let pull = forge.issue(&forge.repo, the_pull(&forge).await["number"].as_u64().unwrap());
    pull.comment("alice", "@hopgate-loop Name the world.").await;
    pull.hears("gateway", "in round 2. The pull request is open").await;
}
