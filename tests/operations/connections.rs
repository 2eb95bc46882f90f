//! How a node reaches PostgreSQL: whose certificate it takes, and which server after a failover.

use super::{is_ready, unreadiness};
use crate::support::*;

#[tokio::test]
async fn sslmode_and_sslrootcert_say_which_certificate_will_do() {
    let (database, mut node) = (Postgres::start(), Gateway::stopped());
    let (own, stranger) = (Postgres::certificate(), node.folder.join("stranger.pem"));
    let mut openssl = tools::command(which::which("openssl").unwrap());
    openssl.args(["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=postgres"]);
    Output::of(openssl.args(["-keyout", "/dev/null", "-out"]).arg(&stranger), "").await.ok();
    let (own, stranger) = (own.display(), stranger.display());

    // The certificate names only 127.0.0.1.
    for (host, options, refusal) in [
        ("127.0.0.1", format!("verify-full&sslrootcert={own}"), None),
        ("localhost", format!("verify-ca&sslrootcert={own}"), None),
        ("localhost", format!("verify-full&sslrootcert={own}"), Some("not valid for name")),
        ("127.0.0.1", format!("verify-ca&sslrootcert={stranger}"), Some("invalid peer certificate")),
        ("127.0.0.1", "verify-full".into(), Some("with `sslrootcert`")),
        ("127.0.0.1", "verify-full&sslrootcert=gone.pem".into(), Some("gone.pem")),
    ] {
        let url = format!("{}?sslmode={options}", database.url().replace("127.0.0.1", host));
        node.configure(&format!("database_url = {url:?}\n[agents.echo]\n"));
        let sent = node.cli(&["send", "echo", "hello"]).await;
        match refusal {
            None => assert_eq!(sent.ok(), "hello\n"),
            Some(cause) => assert!(sent.code != 0 && sent.stderr.contains(cause), "{url}: {sent:?}"),
        }
    }
}

#[tokio::test]
async fn after_a_failover_a_node_writes_reads_and_listens_on_the_new_primary() {
    let servers = Replicated::start();
    let Replicated { primary, standby, roots, .. } = &servers;
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", primary.port, standby.port);
    let url =
        format!("postgres://hopgate@{hosts}/postgres?sslmode=verify-full&sslrootcert={}", roots.display());
    let node =
        Gateway::start(&format!("database_url = {url:?}\n[node]\nlease = \"10m\"\n[agents.echo]\n")).await;
    let echo = node.agent("echo");
    let before = echo.send("before").await;

    // The old primary keeps its connections, and takes no more writes.
    primary.sql("ALTER SYSTEM SET default_transaction_read_only = on");
    primary.sql("SELECT pg_reload_conf()");
    until("the fence", async || unreadiness(&node).await.contains("does not allow writes")).await;
    let backup = node.folder.join("backup");
    node.cli(&["backup", backup.to_str().unwrap()]).await.ok();
    let replayed =
        format!("SELECT pg_last_wal_replay_lsn() >= '{}'", primary.sql("SELECT pg_current_wal_lsn()"));
    until("the standby to catch up", async || standby.sql(&replayed) == "t").await;
    standby.sql("SELECT pg_promote()");

    until("a write", async || is_ready(&node).await).await;
    let after = echo.send("after").await;
    assert_eq!(echo.get(after.id()).await.answer(), "after");
    assert_eq!(echo.get(before.id()).await.answer(), "before");
    assert_eq!([primary, standby].map(|server| server.sql("SELECT COUNT(*) FROM tasks")), ["1", "2"]);
    let listeners = "SELECT COUNT(*) FROM pg_stat_activity WHERE query = 'LISTEN hopgate'";
    until("the node to listen", async || standby.sql(listeners) == "1").await;
}
