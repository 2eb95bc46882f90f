//! A workflow as the author of a pull request, and as a trigger's agent.

use serde_json::json;

use super::{Scene, Via, author, examples};
use crate::{
    support::{scripted, until},
    workflows::crew::{CLOSEOUT, Crew},
};

#[tokio::test]
async fn the_entry_that_a_contest_kept_repairs_its_change() {
    let contest = "[workflows.best]\nkind = \"contest\"\nagents = [\"claude\", \"rival\"]\n";
    let agents = author() + &scripted("rival", "seq 9 > answer") + contest;
    let scene = Scene::start(Via::Both, &(agents + &examples(&["check-failed"]))).await;
    let issue = scene.forge.open_issue("alice", "The answer", "@best echo 41 > answer").await;
    issue.hears("gateway", "The change is in pull request").await;
    let pull = scene.forge.issue(&scene.forge.repo, issue.number + 1);

    scene.fail(&scene.head(&pull).await, "unit", "").await;
    pull.hears("claude", "turn 2").await;
    let (contest, repair) =
        (scene.tasks("best", 1).await.remove(0), scene.tasks("claude", 2).await.remove(1));
    assert_eq!((repair.meta("hop"), repair.meta("parent")), (&json!(1), &json!(contest.id())));
    assert_eq!(scene.file(&scene.head(&pull).await, "answer").await.trim(), "2");
    scene.tasks("rival", 1).await;
}

#[tokio::test]
async fn a_review_loop_gets_its_red_check_and_its_coder_the_conflict() {
    let crew = Crew::easy().with("fix", &format!("echo repaired >greeting.txt; {CLOSEOUT}")).with(
        "review",
        "case $prompt in Merge*) echo merged >greeting.txt;; *) echo 'MERGE_DECISION: APPROVE';; esac",
    );
    let ship = "[workflows.ship]\nkind = \"review-loop\"\nskip_plan_review = true\n";
    let scene =
        Scene::start(Via::Both, &(crew.config() + ship + &examples(&["check-failed", "conflict"]))).await;
    let issue = scene.forge.open_issue("alice", "Greet", "@ship Greet the world").await;
    let first = scene.tasks("ship", 1).await.remove(0);
    let pull = scene.forge.issue(&scene.forge.repo, issue.number + 1);

    scene.fail(&scene.head(&pull).await, "unit", "").await;
    let repair = scene.tasks("ship", 2).await.remove(1);
    assert_eq!((repair.outcome(), repair.meta("parent")), ("ok", &json!(first.id())), "{repair:?}");
    assert_eq!(scene.file(&scene.head(&pull).await, "greeting.txt").await, "repaired\n");

    scene.push("main", "greeting.txt", "theirs\n").await;
    until("the merge", async || scene.file(&scene.head(&pull).await, "greeting.txt").await == "merged\n")
        .await;
    scene.tasks("ship", 2).await;
}

#[tokio::test]
async fn a_workflow_is_not_triggered_by_the_push_of_its_own_step() {
    let tidy = "[workflows.tidy]\nkind = \"pipeline\"\nsteps = [{ name = \"edit\", agent = \"claude\" }]\n\
                [triggers.tidy-up]\non = \"pull-updated\"\nagent = \"tidy\"\nprompt = \"Make it tidy.\"\n";
    let scene = Scene::start(Via::Both, &(author() + tidy)).await;
    let (pull, _) = scene.agents_pull().await;

    pull.comment("alice", "@claude echo 40 > answer").await;
    scene.skips("tidy-up", "", "the trigger's own task pushed it").await;
    assert_eq!(scene.tasks("tidy", 1).await[0].outcome(), "ok");
    assert_eq!(scene.file(&scene.head(&pull).await, "answer").await.trim(), "1");
}

#[tokio::test]
async fn after_a_contest_an_update_goes_to_the_entry_that_was_kept() {
    let contest = "[workflows.best]\nkind = \"contest\"\nagents = [\"claude\", \"rival\"]\n";
    let scene = Scene::start(Via::Both, &(author() + &scripted("rival", "seq 9 > answer") + contest)).await;
    let issue = scene.forge.open_issue("alice", "The answer", "@best echo 41 > answer").await;
    issue.hears("gateway", "The change is in pull request").await;
    scene.tasks("best", 1).await;
    issue.comment("alice", "/hopgate update").await;
    assert!(issue.hears("gateway", "Merge the base into").await.body.contains("**claude**"));
}
