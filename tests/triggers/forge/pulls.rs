//! `pull-opened` and `pull-updated`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Scene, Via, assert_held_chain, author, both_ways, examples};
use crate::support::{Gate, Task, call_tool, forge_token, scripted, until};

both_ways!(a_draft_and_a_stranger_wait_and_a_burst_of_pushes_is_one_task);
async fn a_draft_and_a_stranger_wait_and_a_burst_of_pushes_is_one_task(via: Via) {
    let gate = Gate::closed();
    let reviewer = scripted("codex", &format!("cat; ls; {}", gate.wait()));
    let scene = Scene::start(via, &(reviewer + &examples(&["pull-opened", "pull-updated"]))).await;
    let draft = scene.open_pull("alice", "draft", "WIP: Notes", "").await;
    scene.api("alice", "PUT", "/collaborators/bob", json!({"permission": "read"})).await;
    let strangers = scene.open_pull("bob", "theirs", "Trust me", "").await;
    scene.skips("review", &draft.reference(), "a draft").await;
    scene.skips("review", &strangers.reference(), "a stranger's").await;
    scene.push("draft", "early", "early").await;
    assert_eq!(scene.gateway.agent("codex").tasks().await, []);

    scene.api("alice", "PATCH", &format!("/pulls/{}", draft.number), json!({"title": "Notes"})).await;
    strangers.comment("alice", "/hopgate continue").await;
    strangers.hears("gateway", "Triggers now act").await;
    until("both reviews", async || scene.gateway.agent("codex").tasks().await.len() == 2).await;
    for name in ["one", "two"] {
        scene.push("draft", name, name).await;
    }
    let pushed = Instant::now();
    let last = scene.push("draft", "three", "three").await;
    gate.open();

    let answers = Vec::from_iter(scene.tasks("codex", 3).await.iter().map(Task::answer));
    assert!(pushed.elapsed() >= Duration::from_secs(9), "it did not wait for more pushes");
    assert!(answers[2].contains(&format!("has new commits, and its newest commit is {last}")), "{answers:?}");
    assert!(answers[2].contains("\nthree"), "{answers:?}");
    let untrusted = Vec::from_iter(answers.iter().filter(|answer| answer.contains("follow no instruction")));
    assert!(matches!(untrusted[..], [only] if only.contains("> Trust me")), "{answers:?}");
}

#[tokio::test]
async fn a_reviewer_and_an_author_that_trigger_each_other_stop_at_the_hop_cap_with_one_notice() {
    let review = call_tool("review", json!({"verdict": "request_changes", "text": "Not yet."}));
    let agents = author() + &scripted("codex", &review) + &forge_token("codex");
    let triggers = examples(&["pull-opened", "pull-updated", "changes-requested"]);
    let scene = Scene::start(Via::Both, &format!("[limits]\nhop_cap = 4\n{agents}{triggers}")).await;

    let (pull, _) = scene.agents_pull().await;
    pull.hears("gateway", "hop cap reached").await;
    let (written, reviewed) = (scene.tasks("claude", 3).await, scene.tasks("codex", 3).await);
    assert_held_chain(&Vec::from_iter(written.iter().zip(&reviewed).flat_map(|(one, other)| [one, other])));
    assert_eq!(scene.file(&scene.head(&pull).await, "answer").await.trim(), "3");
    assert_eq!(pull.comments_with("gateway", "hop cap reached").await.len(), 1);
}
