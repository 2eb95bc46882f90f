//! Backup and restore, and the move from SQLite to PostgreSQL.

use super::{KEEPER, on_database, on_sqlite};
use crate::support::*;

async fn backs_up_and_restores(live: Gateway, to: Option<Postgres>) {
    let done = live.agent("keeper").send(Message::new("echo kept > file").with("messageId", "first")).await;
    let running = live.agent("shell").start("echo begun; sleep 600").await;
    live.agent("shell").has_said(running.id(), "begun").await;
    let queued = live.agent("shell").start(Message::new("echo queued").after(&running)).await;

    let mut restored = Gateway::stopped();
    let folder = restored.data_dir().display().to_string();
    live.cli(&["backup", &folder]).await.ok();
    assert_eq!(live.cli(&["backup", &folder]).await.code, 2);
    assert_eq!(live.agent("shell").get(running.id()).await.state(), "working");
    drop(live);

    restored.database = to;
    restored.configure(&(shell("shell") + KEEPER));
    if restored.database.is_some() {
        restored.cli(&["copy-ledger"]).await.ok();
    }
    restored.serve().await;
    assert!(restored.log().contains("starts paused"));
    let (keeper, shell) = (restored.agent("keeper"), restored.agent("shell"));
    assert_eq!(
        keeper.send(Message::new("echo kept > file").with("messageId", "first")).await.id(),
        done.id()
    );
    assert_eq!(shell.get(running.id()).await.outcome(), "interrupted");
    assert_eq!(shell.get(queued.id()).await.state(), "submitted");
    restored.cli(&["resume"]).await.ok();
    assert_eq!(shell.reaches(queued.id(), "completed").await.answer(), "queued");
    assert_eq!(keeper.send(Message::new("cat file").after(&done)).await.answer(), "resumed kept");
    restored.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_live_sqlite_gateway_is_backed_up_and_restored() {
    backs_up_and_restores(on_sqlite(&(shell("shell") + KEEPER)).await, None).await;
}

#[tokio::test]
async fn a_live_postgres_gateway_is_backed_up_and_restored() {
    backs_up_and_restores(
        on_database(&Postgres::start(), &(shell("shell") + KEEPER)).await,
        Some(Postgres::start()),
    )
    .await;
}

#[tokio::test]
async fn one_command_moves_a_ledger_to_postgres() {
    let (forge, database) = (Forge::start().await, Postgres::start());
    let config = format!("{KEEPER}{}", forge.config());
    let mut gateway = on_sqlite(&config).await;
    let keeper = gateway.agent("keeper");
    let first = keeper.send("echo kept > file; echo one # \0").await;
    let issue = forge.issue_of(&keeper, first.id()).await;
    issue.hears("gateway", "cold one").await;
    let before = keeper.get(first.id()).await;

    gateway.database = Some(database.clone());
    gateway.configure(&config);
    assert!(gateway.cli(&["copy-ledger"]).await.stderr.contains("another gateway is using"));
    gateway.stop().await;
    assert!(gateway.cli(&["serve"]).await.stderr.contains("run `hopgate copy-ledger`"));
    gateway.cli(&["copy-ledger"]).await.ok();
    let (file, kept) = (gateway.data_dir().join("ledger.db"), gateway.data_dir().join("ledger.db.copied"));
    std::fs::rename(kept, &file).unwrap();
    assert!(gateway.cli(&["copy-ledger"]).await.stderr.contains("holds a ledger already"));
    std::fs::remove_file(file).unwrap();

    gateway.serve().await;
    assert_eq!(keeper.get(first.id()).await.0, before.0);
    assert_eq!(keeper.send(Message::new("cat file").after(&first)).await.answer(), "resumed kept");
    issue.hears("gateway", "resumed kept").await;
    assert_eq!(database.sql("SELECT COUNT(*) FROM tasks"), "2");
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_newer_or_unreachable_database_is_named_without_its_password() {
    let database = Postgres::start();
    let mut gateway = on_database(&database, &shell("shell")).await;
    gateway.stop().await;
    database.sql("UPDATE settings SET value = '99' WHERE name = 'format'");
    assert!(gateway.cli(&["serve"]).await.stderr.contains("format 99"));
    for url in [
        format!("postgres://me:open-sesame@127.0.0.1:{}/db", free_port()),
        "mysql://me:open-sesame@127.0.0.1/db".into(),
    ] {
        let refused = gateway.configure(&format!("database_url = {url:?}\n")).cli(&["serve"]).await;
        assert!(
            refused.stderr.contains("`database_url`") && !refused.stderr.contains("sesame"),
            "{}",
            refused.stderr
        );
    }
}
