//! What release 0.1.0 left in the middle of its work carries on: a held hop, an open approval with its commit,
//! comments that the forge had not taken, and a stored webhook. `scripts/record_fixture.py` made the fixtures.

use std::{collections::HashSet, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    tools::project("tests/operations/fixtures").join(name)
}

/// A program of this machine, such as `tar`.
fn system_command(program: &str) -> tokio::process::Command {
    let mut command = tools::command(program);
    command.env("PATH", format!("{}:/usr/bin:/bin", tools::path()));
    command
}

/// The forge as the release last saw it, and SQL that gives the stored webhook this Gitea's id of the repository.
/// The SQL also dates the threads after that repository, or they would count as a former one's.
async fn forge_of(name: &str) -> (Forge, String) {
    let forge = Forge::with_repos(format!("acme/{name}"), format!("acme/{name}-audit"));
    let repo = forge.api("alice", "POST", "/orgs/acme/repos", json!({"name": name})).await;
    forge
        .api("alice", "POST", "/orgs/acme/repos", json!({"name": format!("{name}-audit"), "private": true}))
        .await;
    let url = forge.url.replace("://", &format!("://alice:{}@", forge.token("alice")));
    let mut push = system_command("sh");
    Output::of(push.arg(fixture("first-commit.sh")).arg(format!("{url}/{}.git", forge.repo)), "").await.ok();
    for issue in serde_json::from_slice::<Vec<Value>>(&fs::read(fixture("issues.json")).unwrap()).unwrap() {
        forge.api("alice", "POST", &format!("/repos/{}/issues", forge.repo), issue).await;
    }
    let id = &repo["id"];
    let sql = format!(
        r#"UPDATE outbox SET lane = 'inbox:{id}#3', body = replace(body, '"repo":{{"id":1,', '"repo":{{"id":{id},')
           WHERE lane = 'inbox:1#3';
           UPDATE threads SET created_at = created_at + 10000000000000"#
    );
    (forge, sql)
}

async fn carries_on(mut gateway: Gateway, forge: Forge) {
    // With no poller and no webhook, only the stored webhook can tell of the third issue.
    let config =
        fs::read_to_string(fixture("released.toml")).unwrap() + &forge.config() + "poll_interval = \"0\"\n";
    gateway.configure(&config).serve().await;
    let [held, asking, stored] = [1, 2, 3].map(|number| forge.issue(&forge.repo, number));
    let (shell, other, echo) = (gateway.agent("shell"), gateway.agent("other"), gateway.agent("echo"));
    let unmirrored = echo.tasks().await.into_iter().find(|task| task.reply() == "with no issue yet").unwrap();

    held.hears("gateway", "hop cap reached").await;
    held.gains_label("needs-human").await;
    let [hop] = <[Task; 1]>::try_from(other.tasks().await).unwrap();
    gateway.cli(&["hops", "reset", &held.reference()]).await.ok();
    assert_eq!(other.reaches(hop.id(), "completed").await.answer(), "the first file");
    held.loses_label("needs-human").await;

    let waiting = shell.tasks().await.into_iter().find(|task| task.outcome() == "approval").unwrap();
    let approval = waiting.meta("approval").as_str().unwrap();
    asking.hears("gateway", &format!("/hopgate approve {approval}")).await;
    gateway.cli(&["approvals", "approve", approval]).await.ok();
    shell.reaches(waiting.id(), "completed").await;
    asking.hears("gateway", "The change is in pull request").await;
    let pushed = forge.get(&format!("/repos/{}/raw/Jenkinsfile?ref=hopgate/issue-2", forge.repo)).await;
    assert_eq!(pushed, "from-the-release\n");

    let opened = forge.issue_of(&echo, unmirrored.id()).await;
    assert_eq!(opened.reference(), format!("{}#1", forge.audit_repo));
    let replies =
        [(&held, "shell"), (&held, "other"), (&asking, "shell"), (&stored, "echo"), (&opened, "echo")];
    for (issue, agent) in replies {
        issue.hears("gateway", &format!("**{agent}** says")).await;
    }
    // A stop empties the outbox, and the next start must find nothing to do again.
    gateway.restart().await;
    for (issue, agent) in replies {
        assert_eq!(issue.comments_with("gateway", &format!("**{agent}** says")).await.len(), 1);
        let comments = issue.comments().await;
        let markers = HashSet::<_>::from_iter(comments.iter().map(|comment| comment.body.lines().next()));
        assert_eq!(markers.len(), comments.len(), "{comments:#?}");
    }
    assert_eq!([shell.tasks().await.len(), other.tasks().await.len(), echo.tasks().await.len()], [2, 1, 2]);
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_data_folder_of_the_release_carries_on() {
    let ((forge, sql), mut gateway) = (forge_of("release-1-sqlite").await, Gateway::stopped());
    gateway.database = None;
    fs::create_dir(gateway.data_dir()).unwrap();
    let mut unpack = system_command("tar");
    Output::of(
        unpack.arg("-xzf").arg(fixture("release-1-sqlite.tar.gz")).current_dir(gateway.data_dir()),
        "",
    )
    .await
    .ok();
    gateway.run_sqlite(&sql).await;
    carries_on(gateway, forge).await;
}

/// The node is a new one, so the unpushed commit can only come from the ledger.
#[tokio::test]
async fn a_postgres_ledger_of_the_release_carries_on() {
    let ((forge, sql), mut gateway) = (forge_of("release-1-postgres").await, Gateway::stopped());
    let database = gateway.database.insert(Postgres::start());
    database.sql(&fs::read_to_string(fixture("release-1-postgres.sql")).unwrap());
    database.sql(&sql);
    carries_on(gateway, forge).await;
}
