//! Tasks that the index has not seen settle: those of the release, of a copy, and of a long history.

use std::fs;

use super::{get, ids, list, stopped};
use crate::support::*;

/// With no gateway running, so each command has to bring the index up to date by itself.
#[tokio::test]
async fn the_releases_tasks_are_found_after_an_upgrade_a_backup_and_a_copy() {
    let fixtures = tools::project("tests/operations/fixtures");
    let config = fs::read_to_string(fixtures.join("released.toml")).unwrap();
    let search = ["--search", "no issue yet", "--client", "admin", "--outcome", "ok"];
    let database = Postgres::start();
    database.sql(&fs::read_to_string(fixtures.join("release-1-postgres.sql")).unwrap());
    let mut gateway = stopped(Some(database), &config);
    let task = list(&gateway, &search).await;
    assert_eq!(task.len(), 1);

    // From PostgreSQL to SQLite, from there to SQLite, and back.
    for database in [None, None, Some(Postgres::start())] {
        let restored = stopped(database, &config);
        gateway.cli(&["backup", restored.data_dir().to_str().unwrap()]).await.ok();
        if restored.database.is_some() {
            restored.cli(&["copy-ledger"]).await.ok();
        }
        assert_eq!(list(&restored, &search).await, task);
        gateway = restored;
    }
}

/// Ids rise with `n`, and a hundred tasks share each time, which falls. The last fifty are another agent's.
const COPIES: &str = "
    CREATE TABLE numbers AS
        WITH RECURSIVE up (n) AS (SELECT 100000 UNION ALL SELECT n + 1 FROM up WHERE n < 110099) SELECT n FROM up;
    INSERT INTO tasks (id, thread, agent, worker, author, door, chain, hop, state, outcome, note, live, canceling, spent,
                       terms, next, audit_seq, created_at, updated_at, settled_at)
        SELECT CAST(n AS TEXT), thread, CASE WHEN n < 110050 THEN 'many' ELSE 'few' END, worker, author, door, chain, hop,
               state, outcome, note, live, canceling, spent, terms, next, audit_seq, 0, 5000 - n / 100, 5000 - n / 100
        FROM tasks, numbers;
    INSERT INTO search_backlog SELECT CAST(n AS TEXT), 0 FROM numbers;
    DROP TABLE numbers";

async fn a_long_history_is_paged(database: Option<Postgres>) {
    let mut gateway = stopped(database, "[agents.echo]\n");
    gateway.serve().await;
    gateway.agent("echo").send("the original").await;
    gateway.stop().await;
    gateway.run_sql(COPIES).await;
    gateway.serve().await;

    let many = gateway
        .cli(&["tasks", "list", "--json", "--agent", "many", "--outcome", "ok", "--limit", "130"])
        .await;
    let expected = (100_000..100_100).rev().chain((100_170..100_200).rev());
    let many = many.json();
    assert_eq!(ids(&many), Vec::from_iter(expected.map(|id| id.to_string())));
    assert_eq!((&many["totalSize"], &many["isTotalCapped"]), (&10_000.into(), &true.into()));

    let query = [("agent", "many"), ("pageSize", "2"), ("pageToken", "3950_105001")];
    assert_eq!(ids(&get(&gateway, &gateway.admin_token(), &query).await.1), ["105000", "105199"]);
    let (_, few) = get(&gateway, &gateway.admin_token(), &[("agent", "few")]).await;
    assert_eq!((&few["totalSize"], &few["nextPageToken"]), (&50.into(), &"".into()));
}

#[tokio::test]
async fn more_matches_than_are_counted_still_page_in_order_on_sqlite() {
    a_long_history_is_paged(None).await;
}

#[tokio::test]
async fn more_matches_than_are_counted_still_page_in_order_on_postgres() {
    a_long_history_is_paged(Some(Postgres::start())).await;
}
