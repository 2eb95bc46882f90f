//! `hopgate audit verify` against the forge: ledger and thread vouch for each other.

use super::*;

/// Waits until `audit verify` fails and says each of these, and gives all that it says.
pub(super) async fn findings(gateway: &Gateway, expected: &[String]) -> String {
    eventually(&format!("the findings {expected:?}"), async || {
        let Output { code, stdout, stderr } = gateway.cli(&["audit", "verify"]).await;
        Some(stdout + &stderr).filter(|said| code == 1 && expected.iter().all(|part| said.contains(part)))
    })
    .await
}

#[tokio::test]
async fn each_edited_or_deleted_comment_is_named_and_no_other() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let pull = open_pull(&forge, "alice", "").await;
    let strangers = pull.comment("bob", "Not on record.").await;
    review(&forge, &pull, "alice", "Fine.", &[(1, "A line comment.")]).await;
    let request = pull.comment("alice", "@claude @codex on record").await;
    let (edited, deleted) = (pull.hears("claude", "on record").await, pull.hears("codex", "on record").await);
    edit(&forge, "bob", &strangers, "Still not.").await;
    let chat = forge.open_issue("alice", "No agent here", "").await;
    edit(&forge, "alice", &chat.comment("alice", "A tpyo.").await, "A typo.").await;
    drain(&pull).await;
    gateway.cli(&["audit", "verify"]).await.ok();

    edit(&forge, "carol", &request, "@claude @codex something else").await;
    edit(&forge, "carol", &edited, &edited.body.replace("on record", "forged")).await;
    forge
        .api("carol", "DELETE", &format!("/repos/{}/issues/comments/{}", forge.repo, deleted.id), Value::Null)
        .await;
    let planted = pull.comment("claude", "<!-- hopgate:reply:made-up -->\nAll tests pass.").await;

    let marker = |comment: &Comment| comment.body.split([' ']).nth(1).unwrap().replace("hopgate:", "");
    let expected = [
        format!("comment {} (alice's) was edited by carol", request.id),
        format!("comment {} ({}) was edited by carol", edited.id, marker(&edited)),
        format!("comment {} ({}) was deleted by carol", deleted.id, marker(&deleted)),
        format!("comment {} (reply:made-up) is not in the audit", planted.id),
    ];
    let said = findings(&gateway, &expected).await;
    assert_eq!(said.lines().filter(|line| line.contains(&pull.reference())).count(), 4, "{said}");
}

#[tokio::test]
async fn a_status_comment_gives_away_a_chain_that_was_cut_short_with_care() {
    let (forge, mut gateway) = (Forge::start().await, Gateway::stopped());
    // The ledger is rolled back by copying its file.
    gateway.database = None;
    gateway.configure(&(parrots() + &forge.config())).serve().await;
    let claude = gateway.agent("claude");
    let first = claude.send("kept").await;
    let issue = forge.issue_of(&claude, first.id()).await;
    issue.hears("claude", "kept").await;
    let delivered =
        async || gateway.cli(&["audit", "export"]).await.ok().matches("\"did\":\"wrote\"").count() >= 2;
    until("the reply's entry", delivered).await;
    gateway.stop().await;
    let backup = tools::scratch("backup");
    copy_files(&gateway.data_dir(), &backup);

    gateway.serve().await;
    claude.send(Message::new("to be hushed up").after(&first)).await;
    issue.hears("claude", "hushed up").await;
    let status = issue.hears("gateway", "hushed up").await;
    gateway.stop().await;
    // An older ledger is a whole chain in itself, so only the forge can tell.
    std::fs::remove_dir_all(gateway.data_dir()).unwrap();
    copy_files(&backup, &gateway.data_dir());
    gateway.serve().await;

    findings(&gateway, &[format!("is not the one that comment {} vouches for", status.id)]).await;
}

fn copy_files(from: &std::path::Path, to: &std::path::Path) {
    std::fs::create_dir_all(to).unwrap();
    for file in std::fs::read_dir(from).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

#[tokio::test]
async fn a_persons_own_change_is_a_note_and_an_acknowledgement_covers_one_change() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let issue = forge.open_issue("alice", "Typos", "").await;
    let (typo, regret) = (issue.comment("alice", "A tpyo.").await, issue.comment("alice", "Rash.").await);
    let agents = issue.comment("codex", "An agent's words.").await;
    drain(&issue).await;

    edit(&forge, "alice", &typo, "A typo.").await;
    let path = format!("/repos/{}/issues/comments/{}", forge.repo, regret.id);
    forge.api("alice", "DELETE", &path, Value::Null).await;
    let said = gateway.cli(&["audit", "verify"]).await.ok();
    for (comment, how) in [(&typo, "edited"), (&regret, "deleted")] {
        let note = format!("note: {}: comment {} (alice's) was {how}", issue.reference(), comment.id);
        assert!(said.contains(&note), "{said}");
    }

    edit(&forge, "codex", &agents, "Other words.").await;
    let finding = [format!("comment {} (codex's) was edited by codex [", agents.id)];
    let said = findings(&gateway, &finding).await;
    let id = said.split(['[', ']']).nth(1).unwrap();
    let accept = ["audit", "verify", "--acknowledge", id, "--name", "Alice", "--reason", "It was a test."];
    gateway.cli(&accept).await.ok();
    assert!(gateway.cli(&["audit", "verify"]).await.ok().contains("Acknowledged by Alice: It was a test."));

    edit(&forge, "codex", &agents, "Yet other words.").await;
    findings(&gateway, &finding).await;
}
