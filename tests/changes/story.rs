//! The whole life of a change, as `docs/changes.md` tells it, with the real Claude Code.

use serde_json::{Value, json};

use super::{
    close, pull_from,
    repo::{Repo, merge},
};
use crate::support::*;

#[tokio::test]
async fn an_issue_goes_through_review_rejection_restart_merge_and_backport() {
    let model = Model::start().await;
    let World { gateway, forge } = World::start(&(model.agent("claude") + &forge_token("claude"))).await;
    let clone = Repo::of(&forge, &forge.repo).await;
    clone.push("release/2", "Cut the release", "echo 2 >version").await;
    clone.push("main", "Go on after it", "echo 3 >next").await;
    let changed = async |pull: &Value| {
        let (base, head) = (pull["base"]["ref"].as_str().unwrap(), pull["head"]["ref"].as_str().unwrap());
        clone.look(&format!("git log --format=%s origin/{base}..origin/{head}; git diff --name-only origin/{base}...origin/{head}")).await
    };

    // An issue, and a pull request that describes the change.
    model
        .on(
            "sort this out",
            "RUN echo 10 >timeout; echo 'Logins now expire.'; echo 'COMMIT_SUBJECT: Expire idle logins'",
        )
        .await;
    let issue = forge
        .open_issue("alice", "Sessions last for ever", "Found by the auditors.\n\n@claude sort this out")
        .await;
    let branch = format!("hopgate/issue-{}", issue.number);
    let first = pull_from(&issue, &forge, &branch).await;
    let (number, text) = (first["number"].as_u64().unwrap(), first["body"].as_str().unwrap());
    assert_eq!(first["title"], "Expire idle logins");
    assert!(
        text.contains(&format!("Closes #{}\n\nLogins now expire.", issue.number))
            && !text.contains("COMMIT_SUBJECT"),
        "{text}"
    );
    assert_eq!(first["requested_reviewers"][0]["login"], "alice");
    let briefing = model.last_request_with("sort this out").prompts().concat();
    assert!(
        briefing.contains(&format!("The repository is `{}`. The base of your branch is `main`.", forge.repo)),
        "{briefing}"
    );

    // Line comments. The limit that they ask for is written only on the issue.
    let fix = "RUN echo 45 >timeout; printf 'Done.\\n\\ntimeout:1: It is 45 now.\\n\\nCOMMIT_SUBJECT: Use the audited limit\\n'";
    model.on("The auditors allow 45 minutes", fix).await;
    issue.comment("alice", "The auditors allow 45 minutes.").await;
    let lines = json!([
        { "path": "timeout", "new_position": 1, "body": "@claude use the limit that we were given" },
        { "path": "README.md", "new_position": 1, "body": "@claude should this mention it?" },
    ]);
    let reviews = format!("/repos/{}/pulls/{number}/reviews", forge.repo);
    forge.api("alice", "POST", &reviews, json!({ "event": "COMMENT", "body": "", "comments": lines })).await;
    let pull = forge.issue(&forge.repo, number);
    pull.hears("claude", "It is 45 now.").await;
    assert_eq!(clone.look(&format!("git show origin/{branch}:timeout")).await, "45");
    let resumed = model.last_request_with("the limit that we were given");
    assert!(
        resumed.earlier_answers().concat().contains("Logins now expire")
            && resumed.prompts().concat().contains("Found by the auditors")
    );
    let all = forge.get(&reviews).await;
    let answer = all.as_array().unwrap().iter().find(|review| review["user"]["login"] == "claude").unwrap();
    let answers = forge.get(&format!("{reviews}/{}/comments", answer["id"])).await;
    let at = |path: &str| {
        answers.as_array().unwrap().iter().find(|it| it["path"] == path && it["position"] == 1).unwrap()["body"].to_string()
    };
    assert!(
        at("timeout").ends_with("-->\\nIt is 45 now.\"") && at("README.md").contains("Done."),
        "{answers}"
    );
    until("the text to follow the change", async || {
        let text = forge.get(&pull.path()).await["body"].to_string();
        text.contains("Logins now expire.")
            && text.contains("It is 45 now.")
            && text.contains("`Use the audited limit`")
    })
    .await;

    // A rejection and a restart. The second pull request has nothing of the first.
    close(&forge, number).await;
    issue.comment("alice", "/hopgate restart").await;
    issue.hears("gateway", "The thread starts over").await;
    issue.comment("alice", "@claude RUN echo on >idle-logout").await;
    let second = pull_from(&issue, &forge, &format!("{branch}-2")).await;
    assert_eq!(changed(&second).await, "Add idle-logout\nidle-logout");
    let cold = model.last_request_with("idle-logout");
    assert!(
        !cold.earlier_answers().concat().contains("Logins now expire")
            && cold.prompts().concat().contains("Logins now expire")
    );

    // A squash merge, which closes the issue, and a backport.
    let claude = gateway.agent("claude");
    claude.reaches(claude.tasks().await[0].id(), "completed").await;
    merge(&forge, &second, "squash").await;
    until("the issue to close", async || forge.get(&issue.path()).await["state"] == "closed").await;
    issue.comment("alice", "@claude base=release/2 RUN git cherry-pick origin/main").await;
    let third = pull_from(&issue, &forge, &format!("{branch}-3")).await;
    assert_eq!(third["base"]["ref"], "release/2");
    assert_eq!(changed(&third).await, format!("Add idle-logout (#{})\nidle-logout", second["number"]));

    let tasks = claude.tasks().await;
    assert_eq!(tasks.iter().filter(|task| task.context() == tasks[0].context()).count(), 4);
    gateway.cli(&["audit", "verify"]).await.ok();
}
