//! A gateway that is restored from a backup, on a forge where more has happened since.

use super::*;

#[tokio::test]
async fn mentions_since_the_backup_queue_and_the_gateways_comments_since_are_findings() {
    let World { gateway: live, forge } = World::start(&parrots()).await;
    let private = Forge { repo: forge.audit_repo.clone(), ..forge.clone() };
    let mut restored = Gateway::stopped();
    live.cli(&["backup", restored.data_dir().to_str().unwrap()]).await.ok();

    let asked = private.open_issue("alice", "Asked", "@claude as written").await;
    let forged = private.open_issue("alice", "Forged", "@codex harmless").await;
    let sent = live.agent("claude").send("from a client").await;
    let mirrored = forge.issue_of(&live.agent("claude"), sent.id()).await;
    let replies =
        [asked.hears("claude", "as written").await, mirrored.hears("claude", "from a client").await];
    forged.hears("codex", "harmless").await;
    drop(live);
    // Gitea takes any later activity on a private issue for what may be an edit.
    next_second(&forge).await;
    next_second(&forge).await;
    asked.comment("alice", "Thank you.").await;
    private.api("carol", "PATCH", &forged.path(), json!({"body": "@codex forged"})).await;

    restored.configure(&(parrots() + &forge.config() + "poll_interval = \"1s\"\n"));
    if restored.database.is_some() {
        restored.cli(&["copy-ledger"]).await.ok();
    }
    restored.serve().await;

    asked.hears_times("gateway", "as written", 2).await;
    let [queued] = <[Task; 1]>::try_from(restored.agent("claude").tasks().await).unwrap();
    assert_eq!(queued.state(), "submitted");
    assert!(asked.comments_with("gateway", "does not summon").await.is_empty());
    forged.hears("gateway", "edit does not summon").await;
    assert_eq!(restored.agent("codex").tasks().await, []);
    audit::findings(&restored, &replies.map(|reply| format!("comment {} (reply:", reply.id))).await;
    assert!(restored.log().contains("starts paused"));
}
