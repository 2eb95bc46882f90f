//! Memory on PostgreSQL: with and without pgvector, on two nodes, and through a copy and a backup.

use serde_json::json;

use super::{
    endpoint::{Endpoint, search},
    *,
};

async fn node(database: &Postgres, config: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.database = Some(database.clone());
    gateway.configure(config).serve().await;
    gateway
}

async fn ids(gateway: &Gateway, query: &str) -> String {
    each(&search(gateway, query).await, "id").join(" ")
}

async fn each_node_sees_what_the_other_writes(database: &Postgres, config: &str) {
    let (a, b) = (node(database, config).await, node(database, config).await);
    post(&a, "add", json!({ "text": "The car is parked by src/main.rs.", "topic": "Garage" })).await;
    post(&a, "add", json!({ "text": "Nothing that the model knows." })).await;
    assert_eq!(ids(&b, "automobile").await, "n1");
    assert_eq!(ids(&b, "PARKING").await, "n1");
    assert_eq!(ids(&b, "main.rs'); & !(").await, "n1");

    let adds = [&a, &b].map(|node| post(node, "add", json!({ "text": "A second car." })));
    assert!(futures::future::join_all(adds).await.iter().all(|answer| each(answer, "id") == ["n3"]));
    for node in [&a, &b] {
        assert_eq!(ids(node, "automobile").await, "n3 n1");
        assert_eq!(ids(node, "parked automobile").await, "n1 n3");
        let filed = post(node, "search", json!({ "query": "automobile", "topic": "garage" })).await;
        assert_eq!((each(&filed, "id"), &filed["notice"]), (vec!["n1"], &Value::Null));
    }
    memory(&a, &["add", "Another client's car.", "--client", "ci"]).await.ok();
    post(&a, "forget", json!({ "id": "n3" })).await;
    assert_eq!(ids(&b, "second automobile").await, "n1");

    let fact = |object, from| json!({ "subject": "Api", "relation": "runs on", "object": object, "from": from, "replace": true });
    post(&a, "fact_add", fact("old", "2020-01-01")).await;
    post(&b, "fact_add", fact("new", "2021-01-01")).await;
    assert_eq!(
        each(&post(&a, "facts", json!({ "about": "api", "as_of": "2020-06-01" })).await, "object"),
        ["old"]
    );
    assert_eq!(each(&post(&a, "facts", json!({ "timeline": true })).await, "object"), ["old", "new"]);
    assert_eq!(json_lines(memory(&b, &["export"]).await).len(), 5);
    assert!(memory(&b, &["index"]).await.ok().ends_with("3 of 3.\n"));
    b.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn two_nodes_share_memory_through_pgvector() {
    let (database, endpoint) = (Postgres::start(), Endpoint::start().await);
    each_node_sees_what_the_other_writes(&database, &endpoint.config("first")).await;
    assert_eq!(
        database.sql("SELECT note, embedding FROM note_pgvectors ORDER BY 1"),
        "1|[1,0,0]\n2|[0,0,0]\n4|[1,0,0]"
    );

    database.sql("UPDATE note_pgvectors SET embedding = '[0,1,0]' WHERE note = 2");
    assert_eq!(
        ids(&node(&database, &endpoint.config("first")).await, "hound").await,
        "n2",
        "pgvector was not asked"
    );
    assert_eq!(ids(&node(&database, &endpoint.config("second")).await, "automobile").await, "n1");
}

#[tokio::test]
async fn two_nodes_share_memory_where_pgvector_cannot_be_created() {
    let (database, endpoint, user) =
        (Postgres::start(), Endpoint::start().await, format!("plain_{}", unique()));
    database.sql(&format!("CREATE ROLE {user} LOGIN; GRANT ALL ON SCHEMA public TO {user}"));
    let url = database.url().replace("hopgate@", &format!("{user}@"));
    each_node_sees_what_the_other_writes(
        &database,
        &format!("database_url = {url:?}{}", endpoint.config("first")),
    )
    .await;
    assert_eq!(database.sql("SELECT to_regclass('note_pgvectors')"), "");
}

#[tokio::test]
async fn notes_are_found_after_a_move_to_postgresql_and_in_its_backup() {
    let (database, endpoint) = (Postgres::start(), Endpoint::start().await);
    let (mut live, mut restored, config) = (Gateway::stopped(), Gateway::stopped(), endpoint.config("first"));
    (live.database, restored.database) = (None, None);
    live.configure(&config);
    memory(&live, &["add", "The dog is elsewhere.", "--client", "ci"]).await.ok();
    memory(&live, &["add", "The dog barks.", "--topic", "pets"]).await.ok();

    live.database = Some(database.clone());
    live.configure(&config).cli(&["copy-ledger"]).await.ok();
    assert_eq!(database.sql("SELECT count(*) FROM note_pgvectors"), "2");
    live.serve().await;
    live.cli(&["backup", &restored.data_dir().display().to_string()]).await.ok();
    restored.configure(&config).serve().await;
    for gateway in [&live, &restored] {
        for query in ["hound", "barking", "pets"] {
            assert_eq!(ids(gateway, query).await, "n2", "{query}");
        }
        post(gateway, "forget", json!({ "id": "n2" })).await;
        assert_eq!(each(&post(gateway, "add", json!({ "text": "A sofa." })).await, "id"), ["n3"]);
        assert_eq!(ids(gateway, "barking hound").await, "");
    }
}
