//! The client against the `emulate` package, a second opinion from other authors than our fake's.
//!
//! It has no git, no GraphQL, no commit statuses and no list of a repository's comments.

use hopgate_forge_mirror::{
    App, ForgeAccess, ForgeError, ForgeKind, MergeStyle, NewPull, RepoRef, Verdict,
    model::{Activity, IssueState, Label, MergeOutcome},
};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn an_app_takes_an_issue_and_a_pull_request_from_start_to_end() {
    let (_, key) = Host::without_repos(On::GitHub).await.app.unwrap();
    let (folder, port) = (tools::scratch("emulate"), free_port().to_string());
    let seed = json!({
        "tokens": {"alices-token": {"login": "alice", "scopes": ["repo", "user"]}},
        "github": {
            "users": [{"login": "alice"}],
            "repos": [{"owner": "alice", "name": "widgets", "auto_init": true}],
            "apps": [{
                "app_id": 7, "slug": "hopgate", "name": "hopgate", "private_key": key,
                "permissions": {"contents": "write", "issues": "write", "pull_requests": "write", "metadata": "read"},
                "installations": [{"installation_id": 100, "account": "alice", "repository_selection": "all"}],
            }],
        },
    });
    std::fs::write(folder.join("seed.json"), seed.to_string()).unwrap();
    let mut command = tools::command(tools::installed("emulate/node_modules/.bin/emulate"));
    command.args([
        "start",
        "--service",
        "github",
        "--host",
        "127.0.0.1",
        "--port",
        &port,
        "--seed",
        "seed.json",
    ]);
    let url = format!("http://127.0.0.1:{port}");
    command.args(["--base-url", &url]).current_dir(&folder).env("HOME", &folder);
    let _emulator = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    until("the emulator", async || http().get(&url).send().await.is_ok()).await;

    let mut access = ForgeAccess::new(ForgeKind::GitHub, url.parse().unwrap(), "".into());
    (access.api_url, access.app) = (Some(url.parse().unwrap()), Some(App::new(7, key.into())));
    let (forge, repo) = (hopgate_forge_mirror::connect(&access).unwrap(), RepoRef::stored("alice/widgets"));
    let alice = forge.as_account("alices-token".into());
    assert_eq!(
        [forge.whoami().await.unwrap().login, alice.whoami().await.unwrap().login],
        ["hopgate[bot]", "alice"]
    );
    assert!(
        forge.repo(&repo).await.unwrap().permissions.push && !forge.is_organisation("alice").await.unwrap()
    );
    forge.git_token(&repo).await.unwrap();

    let issue = alice.open_issue(&repo, "Grüße", "The body.").await.unwrap();
    let (item, since) = (&issue.item, issue.created_at);
    let comment = forge.comment(item, "Before.").await.unwrap();
    assert_eq!(comment.user.login, "hopgate[bot]");
    assert_eq!(forge.edit_comment(item, comment.id, "After.").await.unwrap().body, "After.");
    forge.set_label(item, Label::HELD, true).await.unwrap();
    assert!(forge.changed_since(&repo, since, &|_, _| true).await.unwrap().contains(item));
    let done = forge.activity(&issue, since, &|_, _| true).await.unwrap().activity;
    assert!(
        matches!(&done[..], [Activity::Opened(_), Activity::Commented(..), Activity::Labeled(_)]),
        "{done:?}"
    );
    forge.set_label(item, Label::HELD, false).await.unwrap();
    forge.delete_comment(item, comment.id).await.unwrap();
    assert!(matches!(forge.edit_comment(item, comment.id, "Gone.").await, Err(ForgeError::NotFound)));
    forge.close_issue(item, "Over.").await.unwrap();
    assert_eq!(forge.issue(item).await.unwrap().state, IssueState::Closed);

    let main = forge.branch_tip(&repo, "main").await.unwrap().unwrap();
    let file = json!({"message": "Add notes", "content": "b25lCnR3bwo=", "branch": "notes"});
    for (method, path, body) in [
        ("POST", "git/refs", json!({"ref": "refs/heads/notes", "sha": main})),
        ("PUT", "contents/notes.txt", file),
    ] {
        let request = http().request(method.parse().unwrap(), format!("{url}/repos/alice/widgets/{path}"));
        let answer = request.bearer_auth("alices-token").json(&body).send().await.unwrap();
        assert!(answer.status().is_success(), "{:?}", answer.json::<Value>().await);
    }
    let pull = forge.open_pull(&repo, NewPull::new("notes", "main", "Notes", "Two lines.")).await.unwrap();
    assert_eq!(forge.find_open_pull(&repo, "notes").await.unwrap().unwrap().item, pull.item);
    let review = alice.review(&pull, Verdict::RequestChanges, "Not yet.", &[]).await.unwrap();
    let reviews = forge.reviews(&pull.item).await.unwrap();
    assert!(matches!(&reviews[..], [it] if it.id == review.id && it.requests_changes), "{reviews:?}");
    let merge = async |head| forge.merge(&pull.item, head, MergeStyle::Squash, "Notes").await.unwrap();
    assert!(matches!(merge(&main).await, MergeOutcome::Refused(_)));
    assert_eq!(merge(&pull.head.sha).await, MergeOutcome::Merged);
    assert!(forge.pull(&pull.item).await.unwrap().is_merged());
}
