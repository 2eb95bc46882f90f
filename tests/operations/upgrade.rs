//! A node of the release and a newer one never write to one ledger. The release is there as the rows that it writes.

use crate::support::*;

/// The statement with which the release takes and renews a lease.
fn lease(seconds: i64) -> String {
    let end = format!("(EXTRACT(EPOCH FROM clock_timestamp()) + {seconds}) * 1000");
    format!(
        "INSERT INTO nodes VALUES ('old', 'old-node', '[]', {end}) ON CONFLICT (id) DO UPDATE SET expires_at = {end}"
    )
}

#[tokio::test]
async fn an_upgrade_is_refused_beside_an_older_node_and_then_shuts_it_out() {
    let (database, mut node) = (Postgres::start(), Gateway::stopped());
    let fixture = tools::project("tests/operations/fixtures/release-1-postgres.sql");
    database.sql(&std::fs::read_to_string(fixture).unwrap());
    let format = || database.sql("SELECT value FROM settings WHERE name = 'format'");
    node.database = Some(database.clone());
    node.configure("[agents.echo]\n");

    // A renewal is what tells a running node from one that was killed.
    let renewing = until("the refusal", async || !database.sql(&lease(50)).is_empty());
    tokio::select! {
        started = node.try_serve(&[]) => assert!(started.is_err()),
        () = renewing => unreachable!("a renewal prints nothing"),
    }
    assert!(node.log().contains("as old-node; stop every older node"), "{}", node.log());
    assert_eq!(format(), "1");

    database.sql(&lease(2));
    node.serve().await;
    assert_eq!(node.agent("echo").send("hello").await.answer(), "hello");

    // It was only frozen. Its writes look for its lease first, and it cannot take another or start again.
    assert_eq!(database.sql("SELECT id FROM nodes WHERE id = 'old'"), "");
    database.sql(&format!(
        "DO $$ BEGIN {}; RAISE 'it has a lease'; EXCEPTION WHEN check_violation THEN END $$",
        lease(50)
    ));
    assert_ne!(format(), "1");
}
