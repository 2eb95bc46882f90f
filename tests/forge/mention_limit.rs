//! `forge.mentions_per_hour`.

use super::*;

#[tokio::test]
async fn mentions_over_the_limit_get_one_notice_and_stop_no_command_or_other_person() {
    let forge = Forge::start().await;
    let table = forge.config().replace("people = [", "people = [\"carol\", ");
    let mut gateway = Gateway::start(&(parrots() + &table + "mentions_per_hour = 2\n")).await;
    forge.connect(&gateway).await;
    gateway.cli(&["pause"]).await.ok();

    let first = forge.open_issue("alice", "First", "@claude one").await;
    first.hears("gateway", "one").await;
    first.comment("alice", "@claude two").await;
    first.hears("gateway", "two").await;
    first.comment("alice", "@claude three").await;
    first.hears("gateway", "limit of 2 mentions in an hour").await;

    gateway.restart().await;
    let second = forge.open_issue("alice", "Second", "@claude four").await;
    second.assign("alice", &["codex"]).await;
    let refusals =
        async || gateway.cli(&["audit", "export"]).await.ok().matches("\"kind\":\"refusal\"").count();
    until("the three refusals", async || refusals().await == 3).await;
    second.comment("carol", "@claude from carol").await;
    second.hears("gateway", "from carol").await;
    assert!(second.comments_with("gateway", "limit of").await.is_empty());

    first.comment("alice", "/hopgate cancel").await;
    first.hears_times("gateway", "**canceled**", 2).await;
    assert_eq!(gateway.agent("claude").tasks().await.len(), 3);
    assert_eq!(gateway.agent("codex").tasks().await, []);
}
