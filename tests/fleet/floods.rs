//! A turn that prints without end harms nothing but itself.

use super::*;

#[tokio::test]
async fn floods_end_at_their_limit_or_a_cancel_and_cost_no_lease() {
    let mut gateway = Gateway::stopped();
    gateway.database = Some(Postgres::start());
    let config = "[node]\nlease = \"5s\"\n".to_owned() + &shell("sh") + &fake_claude("events", "yes");
    // With one thread, a turn that never yields stops everything else.
    gateway.env("TOKIO_WORKER_THREADS", "1").configure(&config).serve().await;
    let (sh, events, gate) = (gateway.agent("sh"), gateway.agent("events"), Gate::closed());
    let bystander = sh.start(format!("echo begun; {}", gate.wait())).await;
    sh.has_said(bystander.id(), "begun").await;

    assert_failed(&sh.send("yes >&2").await, "limit", "`output_size`");

    let no_events = events.start("go").await;
    until("the third turn", async || gateway.log().matches("a turn began").count() == 3).await;
    assert_failed(
        &sh.send("yes | head -n 50000 >&2; echo the cause >&2; exit 3").await,
        "error",
        "the cause",
    );
    events.cancel(no_events.id()).await.unwrap();
    assert_eq!(events.settled(no_events.id()).await.outcome(), "canceled");

    gate.open();
    assert_eq!(sh.settled(bystander.id()).await.answer(), "begun");
}

#[tokio::test]
async fn a_long_reply_is_audited_whole_and_summons_from_its_last_line() {
    let gateway = Gateway::start(&(shell("sh") + "[agents.echo]\nlauncher = \"echo\"\n")).await;
    let (sh, echo) = (gateway.agent("sh"), gateway.agent("echo"));

    assert_eq!(sh.send("seq 100000").await.answer().lines().count(), 100_000);
    sh.send("seq 100000; echo; echo @echo the end").await.answer();
    let [hop] = &echo.tasks().await[..] else { panic!("there is not one hop") };
    assert_eq!(echo.settled(hop.id()).await.answer(), "the end");
    gateway.cli(&["audit", "verify"]).await.ok();
}
