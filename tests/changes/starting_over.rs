//! Restarts, other bases, canceled edits and closed issues.

use serde_json::json;

use super::{
    close, has_file, pull_from,
    repo::{Repo, merge},
};
use crate::support::*;

/// Waits for the agent's `count`th task, and gives it.
async fn nth_task(agent: &Agent, count: usize) -> Task {
    eventually("the task", async || {
        let tasks = agent.tasks().await;
        tasks.iter().max_by_key(|task| task.id()).filter(|_| tasks.len() == count).cloned()
    })
    .await
}

#[tokio::test]
async fn a_canceled_turns_edits_are_named_stay_out_of_later_pushes_and_come_back_with_a_retry() {
    let (mut gateway, gate, repo) =
        (Gateway::start(&shell("coder")).await, Gate::closed(), Repo::local("echo 1 >old").await);
    let coder = gateway.agent("coder");
    let script = format!(
        "test -e черновик && {{ git log -1 --format=%s; cat черновик; exit; }}\n\
         echo a >first; git add first; git commit -qm 'A first step'; echo b >черновик; echo waiting; echo; {}",
        gate.wait()
    );
    let canceled = coder.start(repo.message(&script)).await;
    coder.has_said(canceled.id(), "waiting").await;
    let status = coder.cancel(canceled.id()).await.unwrap().status_text();
    assert!(status.contains("edits to `first`, `черновик` are set aside"), "{status}");

    assert_eq!(coder.send(Message::new("ls; echo 2 >later").after(&canceled)).await.answer(), "old");
    assert_eq!(repo.on_branch("git ls-tree --name-only $B").await, "later\nold");

    gateway.restart().await;
    gateway.cli(&["tasks", "retry", canceled.id()]).await.ok();
    let coder = gateway.agent("coder");
    assert_eq!(coder.settled(nth_task(&coder, 3).await.id()).await.answer(), "A first step\nb");
    assert_eq!(
        repo.on_branch("git log --format=%s $B").await,
        "Add черновик\nA first step\nAdd later\nFirst"
    );
}

#[tokio::test]
async fn edits_of_a_task_that_is_canceled_between_turns_are_set_aside_by_the_next() {
    let (mut gateway, repo) = (Gateway::start(&shell("coder")).await, Repo::local("echo 1 >old").await);
    let script = format!("echo a >draft; {}", call_tool("ask_caller", json!({ "text": "Go on?" })));
    let asking = gateway.agent("coder").send(repo.message(&script)).await;
    gateway.kill().await;
    gateway.serve().await;
    let coder = gateway.agent("coder");
    coder.cancel(asking.id()).await.unwrap();

    let question = coder.send(Message::new("ls").after(&asking)).await;
    assert_eq!(question.answer(), "old");
    assert!(
        question.artifact("patch").is_none()
            && question.meta("notes").to_string().contains("`draft` are set aside"),
        "{question:?}"
    );
}

#[tokio::test]
async fn closing_an_issue_cancels_its_tasks_unless_a_merge_or_a_stranger_does_it() {
    let (World { gateway, forge }, gate) = (World::start(&shell("coder")).await, Gate::closed());
    let coder = gateway.agent("coder");
    let issue = forge.open_issue("alice", "Work", "@coder echo 1 >one").await;
    let pull = pull_from(&issue, &forge, &format!("hopgate/issue-{}", issue.number)).await;
    issue.comment("alice", &format!("@coder {}", gate.wait())).await;
    let running = nth_task(&coder, 2).await;
    let set_state =
        async |by: &str, state: &str| forge.api(by, "PATCH", &issue.path(), json!({ "state": state })).await;
    let is_open_after = async |count: usize| {
        issue.comment("alice", "/hopgate status").await;
        issue.hears_times("gateway", "Hops since", count).await;
        assert!(
            !coder.get(running.id()).await.is_settled()
                && issue.comments_with("gateway", "are canceled").await.is_empty()
        );
    };

    set_state("codex", "closed").await;
    is_open_after(1).await;
    set_state("alice", "open").await;
    merge(&forge, &pull, "squash").await;
    until("the issue to close", async || forge.get(&issue.path()).await["state"] == "closed").await;
    is_open_after(2).await;

    let other = forge.open_issue("alice", "More", &format!("@coder {}", gate.wait())).await;
    let unwanted = nth_task(&coder, 3).await;
    close(&forge, other.number).await;
    other.hears("gateway", "alice closed this, so its 1 open task(s) are canceled.").await;
    coder.reaches(unwanted.id(), "canceled").await;
    gate.open();
    coder.reaches(running.id(), "completed").await;
}

#[tokio::test]
async fn a_mention_after_a_rejection_starts_over_and_a_pull_request_that_a_restart_left_keeps_its_branch() {
    let World { gateway: _gateway, forge } = World::start(&shell("coder")).await;
    let issue = forge.open_issue("alice", "Work", "@coder echo 1 >one; echo kept >~/memo").await;
    let branch = format!("hopgate/issue-{}", issue.number);
    let first = pull_from(&issue, &forge, &branch).await;

    // A title that a person has changed stays, and the text goes on following the change.
    let path = format!("/repos/{}/pulls/{}", forge.repo, first["number"]);
    forge.api("alice", "PATCH", &path, json!({ "title": "Mine" })).await;
    issue.comment("alice", "@coder echo 2 >more; echo 'PULL_TITLE: Theirs'").await;
    until("the new text", async || forge.get(&path).await["body"].to_string().contains("Add more")).await;
    assert_eq!(forge.get(&path).await["title"], "Mine");

    close(&forge, &first["number"]).await;
    issue.comment("alice", "@coder test ! -e ~/memo && echo 2 >two").await;
    issue.hears("gateway", "was closed without a merge. The thread starts over").await;
    let second = pull_from(&issue, &forge, &format!("{branch}-2")).await;
    assert_eq!((&second["changed_files"], &second["title"]), (&json!(1), &json!("Add two")));

    issue.comment("alice", "/hopgate restart\n\n@coder echo 3 >three").await;
    assert_eq!(pull_from(&issue, &forge, &format!("{branch}-3")).await["changed_files"], 1);
    forge.issue(&forge.repo, second["number"].as_u64().unwrap()).comment("alice", "@coder cp two copy").await;
    until("the push", async || has_file(&forge, &format!("{branch}-2"), "copy").await).await;
}

#[tokio::test]
async fn a_mention_chooses_its_skill_and_base_and_an_issues_branch_is_its_base() {
    let skills = "[agents.coder.skills.review]\nread_only = true\n";
    let World { gateway, forge } = World::start(&(shell("coder") + skills)).await;
    let (coder, clone) = (gateway.agent("coder"), Repo::of(&forge, &forge.repo).await);
    clone.push("release/2", "Cut the release", "echo second-release >version").await;
    let opening = json!({ "title": "Work", "body": "@coder cp version copy", "ref": "refs/heads/release/2" });
    let opened = forge.api("alice", "POST", &format!("/repos/{}/issues", forge.repo), opening).await;
    let issue = forge.issue(&forge.repo, opened["number"].as_u64().unwrap());
    let branch = format!("hopgate/issue-{}", issue.number);
    let pull = pull_from(&issue, &forge, &branch).await;
    assert_eq!((&pull["base"]["ref"], &pull["changed_files"]), (&json!("release/2"), &json!(1)));

    // A look at another base, a wrong base and a wrong skill all leave the thread's work alone.
    issue.comment("alice", "@coder Skill=review base=`main` model=big touch stray 2>/dev/null; ls").await;
    let looked = coder.settled(nth_task(&coder, 2).await.id()).await;
    assert_eq!(looked.answer(), "README.md");
    assert!(looked.artifact("patch").is_none() && !has_file(&forge, &branch, "stray").await);
    issue.comment("alice", "@coder base=relaese/2 true").await;
    issue.hears("gateway", "has no branch `relaese/2`").await;
    issue.comment("alice", "@coder base=main skill=none true").await;
    issue.hears("gateway", "has no skill named `none`").await;
    forge
        .issue(&forge.repo, pull["number"].as_u64().unwrap())
        .comment("alice", "@coder base=main true")
        .await;
    forge
        .issue(&forge.repo, pull["number"].as_u64().unwrap())
        .hears("gateway", "this pull request is for `release/2`")
        .await;

    issue.comment("alice", "@coder x=1 base=main; cat copy; echo $x $base").await;
    assert_eq!(coder.settled(nth_task(&coder, 4).await.id()).await.answer(), "second-release\n1 main");
    assert!(issue.comments_with("gateway", "starts over").await.is_empty());
}

#[tokio::test]
async fn a_mentions_options_pass_the_policy_and_one_open_approval_needs_no_id() {
    let forge = Forge::start().await;
    let rules = "decision := \"ask\" if { input.action == \"task\"; input.detail.model == \"big\" }";
    let config = shell("coder")
        + "[agents.coder.skills.work]\n[agents.coder.skills.secret]\n[clients.forge]\nskills = ['work']\n";
    let gateway = super::gateway_with_policy(rules, &(config + &forge.config())).await;
    forge.connect(&gateway).await;
    let issue = forge.open_issue("alice", "Work", "@coder skill=secret true").await;
    issue.hears("gateway", "may not use the skill `secret`").await;
    issue.comment("alice", "/hopgate approve").await;
    issue.hears("gateway", "had no open approval").await;

    issue.comment("alice", "@coder model=big echo $((6 * 7))-first").await;
    issue.comment("alice", "@coder model=big echo $((6 * 7))-second").await;
    let asked = issue.hears_times("gateway", "is needed**", 2).await;
    issue.comment("alice", "/hopgate approve").await;
    issue.hears("gateway", "several approvals are open").await;
    let first = asked.iter().find(|it| it.body.contains("-first")).unwrap();
    issue
        .comment(
            "alice",
            &format!(
                "/hopgate deny {}",
                first
                    .body
                    .split(' ')
                    .find(|word| word.len() == 12 && word.chars().all(|c| c.is_ascii_hexdigit()))
                    .unwrap()
            ),
        )
        .await;
    issue.hears("gateway", "denied this task").await;
    issue.comment("alice", "/hopgate approve").await;
    issue.hears("gateway", "42-second").await;
}

#[tokio::test]
async fn a_rejected_change_can_be_asked_about_and_returns_through_no_door() {
    let World { gateway, forge } =
        World::start(&(shell("coder") + "[agents.coder.skills.review]\nread_only = true\n")).await;
    let (coder, issue) = (
        gateway.agent("coder"),
        forge.open_issue("alice", "Work", "@coder echo $((6 * 7))-no >rejected").await,
    );
    let branch = format!("hopgate/issue-{}", issue.number);
    let first = pull_from(&issue, &forge, &branch).await;
    close(&forge, &first["number"]).await;
    issue.comment("alice", "@coder skill=review cat rejected").await;
    issue.hears("gateway", "42-no").await;

    coder.send(Message::new("echo 2 >two").with("contextId", issue.reference())).await.answer();
    let second = pull_from(&issue, &forge, &format!("{branch}-2")).await;
    assert_eq!((&second["changed_files"], &second["title"]), (&json!(1), &json!("Add two")));
    // The first pull request's number still stands for the thread.
    assert!(
        gateway
            .cli(&["tasks", "show", &format!("{}#{}", forge.repo, first["number"])])
            .await
            .ok()
            .contains("echo 2")
    );

    // Options would be lost on an answer.
    issue.comment("alice", &format!("@coder {}", call_tool("ask_caller", json!({ "text": "Go on?" })))).await;
    issue.hears("gateway", "**Question:** Go on?").await;
    issue.comment("alice", "@coder skill=review just look").await;
    issue.hears("gateway", "waits for an answer, which takes no options").await;
}

#[tokio::test]
async fn what_was_written_on_an_issue_and_its_pull_request_while_the_gateway_was_down_runs_in_order() {
    let forge = Forge::start().await;
    let mut gateway = Gateway::start(&(shell("coder") + &forge.config() + "poll_interval = '1s'\n")).await;
    let issue = forge.open_issue("alice", "Work", "@coder echo 1 >one").await;
    let pull = pull_from(&issue, &forge, &format!("hopgate/issue-{}", issue.number)).await;
    let pull = forge.issue(&forge.repo, pull["number"].as_u64().unwrap());
    gateway.stop().await;
    for (place, word) in [(&pull, "a"), (&issue, "b"), (&pull, "c"), (&issue, "d")] {
        place.comment("alice", &format!("@coder printf {word} >>~/order; echo order-$(cat ~/order)")).await;
    }
    gateway.serve().await;
    issue.hears("gateway", "order-abcd").await;
}
