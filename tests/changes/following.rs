//! A thread's branch while the base moves, people force-push, and its pull request is merged.

use super::{
    has_file,
    repo::{Repo, merge},
    the_pull_request,
};
use crate::support::*;

#[tokio::test]
async fn a_thread_with_no_change_of_its_own_follows_the_base() {
    let (repo, gateway) = (Repo::local("echo 1 > a").await, Gateway::start(&shell("coder")).await);
    let coder = gateway.agent("coder");
    let first = coder.send(repo.message("cat a; echo unfinished > draft; exit 1")).await;
    repo.sh("echo 2 > a; git commit -qam Second").await;
    assert_eq!(coder.send(Message::new("cat a draft").after(&first)).await.answer(), "2\nunfinished");
    repo.sh("echo 3 > a; git commit -qam Third").await;
    assert_eq!(
        coder.send(Message::new("cat a; git show origin/main:a").after(&first)).await.answer(),
        "2\n3"
    );
}

#[tokio::test]
async fn update_merges_the_base_in_and_calls_the_agent_only_for_a_conflict() {
    let fixer = "read -r request; case $request in
        Merge*) git status --porcelain | grep UU; echo turn >> ~/turns; [ $(wc -l < ~/turns) = 1 ] || echo both > a;;
        *) eval \"$request\";; esac";
    let World { gateway, forge } = World::start(&scripted("coder", fixer)).await;
    let (alice, coder) = (Repo::of(&forge, &forge.repo).await, gateway.agent("coder"));
    alice.push("main", "Start", "echo 0 > a").await;
    let issue = forge.open_issue("alice", "Change", "@coder echo mine > a").await;
    let pull = the_pull_request(&forge).await;
    let (review, branch) = (
        forge.issue(&forge.repo, pull["number"].as_u64().unwrap()),
        format!("hopgate/issue-{}", issue.number),
    );

    alice.push("main", "Elsewhere", "mkdir -p .gitea/workflows; echo ci > .gitea/workflows/ci.yml").await;
    review.comment("alice", "/hopgate update").await;
    review.hears("gateway", "Pushed").await;
    assert!(has_file(&forge, &branch, ".gitea/workflows/ci.yml").await);
    review.comment("alice", "/hopgate update").await;
    review.hears("gateway", "up to date").await;
    let merged = alice.look(&format!("git rev-parse origin/{branch}")).await;

    alice.push("main", "Conflict", "echo theirs > a; echo new > b").await;
    review.comment("alice", "/hopgate update").await;
    assert!(review.hears("gateway", "conflict markers are left").await.body.contains("UU a"));
    assert_eq!(alice.look(&format!("git rev-parse origin/{branch}")).await, merged);

    review.comment("alice", "/hopgate update").await;
    review.hears_times("gateway", "Pushed", 2).await;
    let look =
        format!("git show origin/{branch}:a origin/{branch}:b; git log -1 --format=%P origin/{branch}");
    assert_eq!(
        alice.look(&look).await,
        format!("both\nnew\n{merged} {}", alice.sh("git rev-parse main").await)
    );
    for task in coder.tasks().await {
        coder.settled(task.id()).await;
    }
    assert_eq!(gateway.cli(&["audit", "export"]).await.ok().matches("\"kind\":\"launch\"").count(), 3);
}

#[tokio::test]
async fn markers_in_an_earlier_commit_are_not_pushed_either() {
    let (repo, gateway) = (Repo::local("echo 0 > a").await, Gateway::start(&shell("coder")).await);
    let coder = gateway.agent("coder");
    let first = coder.send(repo.message("echo mine > a")).await;
    repo.sh("echo theirs > a; git commit -qam Theirs").await;
    let rebasing = coder.send(Message::new("git rebase origin/main; true").after(&first)).await;
    assert!(rebasing.status_text().contains("rebase is still under way"), "{rebasing:?}");
    let script = "git rebase --abort; git merge origin/main; git commit -qam Careless; echo both > a; git commit -qam Mended";
    coder.send(Message::new(script).after(&first)).await.answer();
    assert!(!repo.on_branch("git log -p -m $B").await.contains("<<<<<<<"));
    assert_eq!(repo.on_branch("git merge-base --is-ancestor main $B; git show $B:a").await, "both");
}

#[tokio::test]
async fn after_a_merge_the_next_mention_there_or_in_the_issue_opens_a_new_pull_request() {
    let World { gateway: _gateway, forge } = World::start(&shell("coder")).await;
    let alice = Repo::of(&forge, &forge.repo).await;
    let issue = forge.open_issue("alice", "Change", "@coder echo 1 > one").await;
    let mut pull = the_pull_request(&forge).await;
    let review = forge.issue(&forge.repo, pull["number"].as_u64().unwrap());
    review.comment("alice", "@coder echo 2 > one").await;
    review.hears("gateway", "Pushed").await;

    for (place, style, file) in
        [(&issue, "squash", "two"), (&review, "merge", "three"), (&review, "rebase", "four")]
    {
        merge(&forge, &pull, style).await;
        if style == "squash" {
            alice.sh(&format!("git push -q origin :{}", pull["head"]["ref"].as_str().unwrap())).await;
        }
        alice.push("main", "Later", &format!("echo later > later-{file}")).await;
        place.comment("alice", &format!("@coder cp later-{file} {file}")).await;
        pull = the_pull_request(&forge).await;
        let head = pull["head"]["ref"].as_str().unwrap();
        let look = format!(
            "git rev-list --count origin/main..origin/{head}; git diff --name-only origin/main origin/{head}"
        );
        assert_eq!(alice.look(&look).await, format!("1\n{file}"));
    }
}

#[tokio::test]
async fn a_commit_that_is_forced_away_during_a_turn_never_returns() {
    let World { gateway, forge } = World::start(&shell("coder")).await;
    let (alice, coder) = (Repo::of(&forge, &forge.repo).await, gateway.agent("coder"));
    alice.push("feature", "Draft", "echo draft > draft").await;
    let pull = serde_json::json!({ "head": "feature", "base": "main", "title": "Draft" });
    let pull = forge.api("alice", "POST", &format!("/repos/{}/pulls", forge.repo), pull).await;

    // In the second round the change depends on what is removed.
    for (edit, ending) in [("echo mine > mine", "Pushed"), ("echo more >> secret", "not pushed")] {
        alice.push("feature", "Oops", "echo password > secret").await;
        let gate = Gate::closed();
        let message = Message::new(&format!("{edit}; echo begun; {}", gate.wait()));
        let task =
            coder.start(message.meta("repo", &*forge.repo).meta("issue", pull["number"].clone())).await;
        coder.has_said(task.id(), "begun").await;
        alice.sh("git push -qf origin HEAD^:feature").await;
        gate.open();
        let task = coder.reaches(task.id(), "completed").await;
        assert!(task.status_text().contains(ending), "{task:?}");
        assert!(!alice.look("git log -p --remotes").await.contains("password"));
        assert_eq!(alice.look("git diff --name-only origin/main origin/feature | xargs").await, "draft mine");
    }
}

#[tokio::test]
async fn nor_does_one_that_is_forced_away_while_a_push_waits_for_approval() {
    let (repo, gateway) = (Repo::local("echo 0 > a").await, Gateway::start(&shell("coder")).await);
    let coder = gateway.agent("coder");
    let first = coder.send(repo.message("echo 1 > b")).await;
    repo.on_branch(
        "git checkout -q $B; echo password > secret; git add -A; git commit -qm Oops; git checkout -q main",
    )
    .await;
    let held = coder.send(Message::new("echo ci > Jenkinsfile").after(&first)).await;
    repo.on_branch("git branch -f $B $B^").await;
    coder.send(Message::new("approve").with("taskId", held.id())).await.answer();
    assert_eq!(repo.on_branch("git diff --name-only main $B | xargs").await, "Jenkinsfile b");
    assert!(!repo.sh("git log -p --branches").await.contains("password"));
}

#[tokio::test]
async fn a_branch_named_hopgate_is_not_in_the_way() {
    let World { gateway: _gateway, forge } = World::start(&shell("coder")).await;
    Repo::of(&forge, &forge.repo).await.sh("git push -q origin main:refs/heads/hopgate").await;
    let issue = forge.open_issue("alice", "Change", "@coder echo 1 > one").await;
    assert_eq!(the_pull_request(&forge).await["head"]["ref"], format!("hopgate-issue-{}", issue.number));
}
