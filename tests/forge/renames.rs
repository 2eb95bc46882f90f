//! A repository or its organisation gets a new name, and the config keeps the old one.

use super::*;

/// Asks for a change in a new issue, and waits for its pull request.
async fn gets_a_pull_request(forge: &Forge, author: &str, file: &str) -> Issue {
    let issue = forge.open_issue(author, "A change", &format!("@coder echo new >{file}")).await;
    issue.hears("gateway", "The change is in pull request").await;
    let files = forge.get(&format!("/repos/{}/pulls/{}/files", forge.repo, issue.number + 1)).await;
    assert_eq!(files[0]["filename"], file);
    issue
}

async fn rename(forge: &mut Forge) {
    let name = json!({"name": format!("renamed-{}", unique())});
    let renamed = forge.api("alice", "PATCH", &format!("/repos/{}", forge.repo), name).await;
    forge.repo = renamed["full_name"].as_str().unwrap().into();
}

#[tokio::test]
async fn a_renamed_repository_still_gets_pull_requests() {
    let World { gateway: _gateway, mut forge } = World::start(&shell("coder")).await;
    let old = gets_a_pull_request(&forge, "alice", "before").await;
    rename(&mut forge).await;
    gets_a_pull_request(&forge, "alice", "after").await;

    let old = forge.issue(&forge.repo, old.number);
    old.comment("alice", "@coder echo more >>before").await;
    let file = format!("/repos/{}/raw/before?ref=hopgate/issue-{}", forge.repo, old.number);
    until("the old thread's push", async || forge.get(&file).await == "new\nmore\n").await;
}

/// No webhook is set, so the poller has to find everything.
#[tokio::test]
async fn a_pattern_and_a_team_follow_a_renamed_organisation_and_threads_go_on() {
    let mut forge = Forge::start().await;
    let (old, new) = (format!("old-{}", unique()), format!("new-{}", unique()));
    forge.api("alice", "POST", "/orgs", json!({"username": old})).await;
    let repo = json!({"name": "app", "auto_init": true, "private": true});
    forge.api("alice", "POST", &format!("/orgs/{old}/repos"), repo).await;
    let units = json!({"repo.code": "write", "repo.issues": "write", "repo.pulls": "write"});
    let team =
        json!({"name": "crew", "permission": "write", "units_map": units, "includes_all_repositories": true});
    let team = forge.api("alice", "POST", &format!("/orgs/{old}/teams"), team).await;
    for member in ["carol", "gateway"] {
        forge.api("alice", "PUT", &format!("/teams/{}/members/{member}", team["id"]), Value::Null).await;
    }
    let table =
        forge.config().replace(&forge.repo, &format!("{old}/*")).replace("alice", &format!("{old}/crew"));
    let mut gateway = Gateway::start(&(shell("coder") + &table + "poll_interval = \"1s\"\n")).await;
    forge.repo = format!("{old}/app");
    let first = gets_a_pull_request(&forge, "carol", "before").await;

    forge.api("alice", "POST", &format!("/orgs/{old}/rename"), json!({"new_name": new})).await;
    forge.repo = format!("{new}/app");
    rename(&mut forge).await;
    // Nothing that it has cached may help.
    gateway.restart().await;
    gets_a_pull_request(&forge, "carol", "after").await;

    let first = forge.issue(&forge.repo, first.number);
    first.comment("carol", "@coder echo still-$(cat before)").await;
    first.hears("gateway", "still-new").await;
    let tasks = gateway.agent("coder").tasks().await;
    assert_eq!((tasks.len(), tasks[0].context()), (3, tasks[2].context()));
}
