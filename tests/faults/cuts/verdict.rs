//! What must hold after a cut. The forge is the truth, and everything else is held against it.

use super::scene::{FILES, Scene};
use crate::support::*;

/// A commit on the forge that the base does not have.
#[derive(Debug)]
struct Commit {
    id: String,
    author: String,
    /// Such as `A\tone.txt`.
    changes: Vec<String>,
}

pub(super) async fn all_agree_on_the_cut_task(scene: &Scene, task: &Task, was_pushing: bool) {
    let commits = agreed_commits(scene, task, was_pushing || task.state() == "completed").await;
    // A task that was canceled during its push learns later how that came out.
    let task = &scene.gateway.agent("one").get(task.id()).await;
    let said = task.status_text();
    match (task.state().as_str(), commits.as_slice()) {
        ("completed", [commit]) => assert_eq!(commit.changes, ["A\tone.bin", "A\tone.txt"]),
        ("canceled" | "failed", []) => assert!(!said.contains("Pushed"), "{task:?}"),
        ("canceled", [commit]) => {
            assert!(said.contains(commit.id.get(..8).unwrap()), "too late, and it does not say so: {said}");
            scene.issue.hears("gateway", commit.id.get(..8).unwrap()).await;
        }
        _ => panic!("the forge has {commits:?} for {task:?}"),
    }
    assert!(task.state() != "failed" || !said.is_empty(), "{task:?}");
}

pub(super) async fn the_next_tasks_work(scene: &Scene) {
    let of_one = |commits: &[Commit]| commits.iter().filter(|commit| commit.author == "one").count();
    let before = of_one(&commits(scene).await);
    for name in ["two", "one"] {
        let script = format!("echo next >{name}.next; echo $(cat deps/state) $(cat src/*/* | wc -l)");
        let task = scene.gateway.agent(name).settled(&scene.ask(name, &script).await).await;
        let lines: usize = (1..=FILES).map(|first| 501 - first).sum();
        assert_eq!(task.answer(), format!("whole {lines}"), "the set-up and the checkout are whole");

        let commits = agreed_commits(scene, &task, true).await;
        assert!(commits[0].changes.contains(&format!("A\t{name}.next")), "{commits:?}");
        assert!(
            name == "one" || of_one(&commits) == before,
            "a commit left with another's task: {commits:?}"
        );
    }
    scene.gateway.cli(&["audit", "verify"]).await.ok();
}

/// Waits until the gateway has nothing left to deliver, and checks what holds after every task.
async fn agreed_commits(scene: &Scene, task: &Task, pushes: bool) -> Vec<Commit> {
    let is_decided =
        async || !pushes || scene.audited("push").await.iter().any(|push| push["task"] == task.id());
    until("the audit to have the push", is_decided).await;
    let is_shown = async || {
        let status =
            scene.issue.comments_with("gateway", &format!("<!-- hopgate:status:{}", task.id())).await;
        matches!(&status[..], [only] if only.body.contains(&format!(": **{}", task.state())))
    };
    until("the thread to show the task's state, once", is_shown).await;
    let is_delivered = async || {
        let failed = scene.gateway.cli(&["outbox", "list"]).await.ok();
        failed.contains("No delivery has failed") && scene.holds.is_idle() && !scene.holds.has_children()
    };
    until("every delivery", is_delivered).await;
    // This notice joins the thread's letters only once the pull request is open.
    if scene.audited("push").await.iter().any(|push| push["detail"]["error"].is_null()) {
        scene.issue.hears("gateway", "The change is in pull request").await;
    }
    // The thread's letters go in order, so the answer to this comes after all of them.
    let asked = scene.issue.comments_with("gateway", "| task |").await.len();
    scene.issue.comment("alice", "/hopgate status").await;
    scene.issue.hears_times("gateway", "| task |", asked + 1).await;

    let commits = commits(scene).await;
    for Commit { author, changes, .. } in &commits {
        let is_own = |change: &String| change.starts_with(&format!("A\t{author}."));
        assert!(
            !changes.is_empty() && changes.iter().all(is_own),
            "not only {author}'s own change: {changes:?}"
        );
    }
    let mut pushed = scene.audited("push").await;
    pushed.retain(|push| push["detail"]["error"].is_null());
    let mut pushed = Vec::from_iter(pushed.iter().map(|push| push["detail"]["commit"].as_str().unwrap()));
    pushed.reverse();
    assert_eq!(pushed, Vec::from_iter(commits.iter().map(|commit| &*commit.id)), "the audit's pushes");

    let pulls = scene.forge.get(&format!("/repos/{}/pulls", scene.forge.repo)).await;
    let told = scene.issue.comments_with("gateway", "The change is in pull request").await;
    let expected = commits.len().min(1);
    assert_eq!(
        (pulls.as_array().unwrap().len(), told.len()),
        (expected, expected),
        "pull requests, and notices of them"
    );
    let replies = scene.issue.comments_with("gateway", &format!("<!-- hopgate:reply:{}", task.id())).await;
    assert_eq!(replies.len(), 1, "{replies:?}");
    commits
}

/// On any branch, the latest first.
async fn commits(scene: &Scene) -> Vec<Commit> {
    let log = scene
        .git("git fetch -qp; git log --topo-order --name-status --format='>%H %an' --remotes --not main")
        .await;
    let commit = |text: &str| {
        let mut lines = text.lines().filter(|line| !line.is_empty());
        let (id, author) = lines.next().unwrap().split_once(' ').unwrap();
        Commit { id: id.into(), author: author.into(), changes: lines.map(Into::into).collect() }
    };
    log.split('>').skip(1).map(commit).collect()
}
