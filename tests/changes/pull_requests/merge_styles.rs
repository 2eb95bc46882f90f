//! `merge_style`, and what holds without it.

use serde_json::{Value, json};

use super::{open_approval, the_pull_request};
use crate::support::*;

/// Makes a pull request of two commits in a repository with these `settings`, and asks for its merge.
async fn ask_for_merge(keys: &str, settings: Value) -> (World, Task) {
    let world = World::start(&format!("{}\n[repos.\"{{repo}}\"]\n{keys}\n", shell("coder"))).await;
    let (forge, coder) = (&world.forge, world.gateway.agent("coder"));
    forge.api("alice", "PATCH", &format!("/repos/{}", forge.repo), settings).await;
    let first = coder.send(Message::new("echo 1 >one").meta("repo", &*forge.repo)).await;
    the_pull_request(forge).await;
    let request_merge = call_tool("request_merge", json!({}));
    let task = coder.send(Message::new(&format!("echo 2 >two; {request_merge}")).after(&first)).await;
    (world, task)
}

/// Approves, and gives how many commits the base then has, and how many parents the last.
async fn approve(World { gateway, forge }: &World) -> (usize, usize) {
    let (task, approval) = open_approval(gateway, "coder").await;
    gateway.cli(&["approvals", "approve", &approval]).await.ok();
    gateway.agent("coder").reaches(task.id(), "completed").await;
    let commits = forge.get(&format!("/repos/{}/commits?sha=main", forge.repo)).await;
    (commits.as_array().unwrap().len(), commits[0]["parents"].as_array().unwrap().len())
}

#[tokio::test]
async fn the_configured_style_is_shown_for_approval_and_used() {
    for (style, words, shape) in
        [("Merge", "with a merge commit", (4, 2)), ("rebase", "Rebase-merge pull", (3, 1))]
    {
        let (world, task) = ask_for_merge(&format!("merge_style = {style:?}"), json!({})).await;
        assert!(task.status_text().contains(words), "{task:?}");
        assert_eq!(approve(&world).await, shape, "{style}");
    }
}

#[tokio::test]
async fn without_a_style_one_that_the_repository_allows_is_used() {
    let settings =
        json!({"has_pull_requests": true, "allow_squash_merge": false, "default_merge_style": "rebase"});
    let (world, task) = ask_for_merge("", settings).await;
    assert!(task.status_text().contains("Rebase-merge pull"), "{task:?}");
    assert_eq!(approve(&world).await, (3, 1));
}

#[tokio::test]
async fn a_style_that_the_repository_forbids_is_refused_before_anyone_is_asked() {
    let settings = json!({"has_pull_requests": true, "allow_squash_merge": false});
    let (_world, task) = ask_for_merge("merge_style = \"squash\"", settings).await;
    assert_eq!(task.state(), "failed");
    assert!(task.status_text().contains("allows only merge, rebase"), "{task:?}");
}
