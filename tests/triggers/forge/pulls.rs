//! `pull-opened` and `pull-updated`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Scene, Via, assert_held_chain, author, both_ways, examples};
use crate::support::{Gate, Message, Task, call_tool, forge_token, scripted, until};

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
    let agents = author() + &critic();
    let triggers = examples(&["pull-opened", "pull-updated", "changes-requested"]);
    let scene = Scene::start(Via::Both, &format!("[limits]\nhop_cap = 4\n{agents}{triggers}")).await;

    let (pull, _) = scene.agents_pull().await;
    // One wait for all five turns would be too short on a busy machine.
    pull.hears("claude", "turn 2").await;
    pull.hears("claude", "turn 3").await;
    pull.hears("gateway", "hop cap reached").await;
    let (written, reviewed) = (scene.tasks("claude", 3).await, scene.tasks("codex", 3).await);
    assert_held_chain(&Vec::from_iter(written.iter().zip(&reviewed).flat_map(|(one, other)| [one, other])));
    assert_eq!(scene.file(&scene.head(&pull).await, "answer").await.trim(), "3");
    assert_eq!(pull.comments_with("gateway", "hop cap reached").await.len(), 1);

    // The second review remembers the first, and the author hears of what is left.
    for part in ["You last reviewed", "Finding 1 is open already"] {
        let has = |task: &Task| task.answer().contains(part);
        assert!(!has(&reviewed[0]) && has(&reviewed[1]), "{part:?} in {reviewed:#?}");
    }
    assert!(written[2].answer().contains("Still open"), "{written:#?}");
}

#[tokio::test]
async fn a_review_gets_a_write_from_the_authors_session_only_if_its_caller_could_ask_for_one() {
    const TOKEN: &str = "reader-token-0123456789abcdef";
    let skills =
        ["claude", "codex"].map(|agent| format!("[agents.{agent}.skills.review]\nread_only = true\n"));
    let reader =
        format!("[clients.reader]\ntoken = {TOKEN:?}\nskills = [\"review\"]\nrepos = [\"acme/*\"]\n");
    let config = [author(), critic(), skills.concat(), reader, examples(&["changes-requested"])];
    let scene = Scene::start(Via::Both, &config.concat()).await;
    let ((pull, _), codex) = (scene.agents_pull().await, scene.gateway.agent("codex"));
    let review = || {
        Message::new("Review it.")
            .meta("repo", pull.repo.as_str())
            .meta("issue", pull.number)
            .meta("skill", "review")
    };

    // A client's task runs in the pull request's own thread, and the author's session is in the issue's.
    for (caller, turn, answer) in [(&codex.with_token(TOKEN), 2, "41"), (&codex, 3, "3")] {
        caller.send(review()).await;
        let said = scene.tasks("claude", turn).await[turn - 1].answer();
        assert!(said.contains(&format!("turn {turn}")), "{said}");
        assert_eq!(scene.file(&scene.head(&pull).await, "answer").await.trim(), answer);
    }
}

/// The agent `codex`. It says whether it was told of an earlier review, and always asks for the same change.
fn critic() -> String {
    let comments = json!([{"path": "answer", "line": 1, "text": "A wrong number."}]);
    let review =
        call_tool("review", json!({"verdict": "request_changes", "text": "Not yet.", "comments": comments}));
    let agent = scripted("codex", &format!("grep -o 'You last reviewed'; {review}"));
    agent.replace("briefing = false", "briefing = true") + &forge_token("codex")
}
