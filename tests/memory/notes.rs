//! Notes from the command line, with no model.

use serde_json::json;

use super::*;

#[tokio::test]
async fn notes_are_added_found_exported_and_forgotten_with_no_gateway_running() {
    let mut gateway = Gateway::stopped();
    gateway.configure(WORDS_ONLY);
    let stored = memory(&gateway, &["add", "Deploys need a signed tag.", "--topic", "Release"]).await.ok();
    assert!(stored.starts_with("Stored as n1 in client:admin."), "{stored}");
    gateway.cli_with_input(&["memory", "add", "-"], "\u{feff}Tags are cut\r\non Mondays.\r\n").await.ok();

    let found = memory(&gateway, &["search", "How do I DEPLOY?"]).await.ok();
    assert!(found.starts_with("[n1] client:admin, topic \"release\", by admin on 20"), "{found}");
    assert!(
        found.ends_with(
            "\n> Deploys need a signed tag.\n\nSearch goes by words only: no sentence model is configured.\n"
        ),
        "{found}"
    );
    assert_eq!(each(&memory(&gateway, &["search", "tag", "--json"]).await.json(), "id").len(), 2);
    assert_eq!(
        each(&memory(&gateway, &["search", "tag", "--topic", "RELEASE", "--json"]).await.json(), "id"),
        ["n1"]
    );

    assert_eq!(memory(&gateway, &["forget", "n1"]).await.ok(), "Forgot n1.\n");
    assert_refused(memory(&gateway, &["forget", "n1"]).await, 2, "`n1` of `client:admin` was not found");
    assert!(memory(&gateway, &["search", "deploy"]).await.ok().starts_with("No note matches."));
    let exported = json_lines(memory(&gateway, &["export"]).await);
    assert_eq!(exported.len(), 1);
    assert_eq!(
        (&exported[0]["text"], &exported[0]["client"]),
        (&json!("Tags are cut\non Mondays."), &json!("admin"))
    );
}

#[tokio::test]
async fn a_repeat_is_stored_once_and_the_limits_hold() {
    let gateway = Gateway::start(&format!("{WORDS_ONLY}note_size = \"40B\"\nmax_notes = 2")).await;
    let adds = (0..8)
        .map(|spaces| post(&gateway, "add", json!({ "text": format!("Use{} tabs.", " ".repeat(spaces)) })));
    for answer in futures::future::join_all(adds).await {
        assert_eq!(each(&answer, "id"), ["n1"]);
    }
    assert_refused(memory(&gateway, &["add", &"é".repeat(21)]).await, 2, "has 42 bytes and may have 40");
    assert_refused(memory(&gateway, &["add", " \n"]).await, 2, "the note is empty");
    assert_refused(memory(&gateway, &["search", " "]).await, 2, "the query is empty");
    memory(&gateway, &["add", &"é".repeat(20)]).await.ok();
    assert_refused(memory(&gateway, &["add", "A third."]).await, 1, "is full at 2 notes");
    assert!(memory(&gateway, &["add", "Use tabs."]).await.ok().starts_with("Already stored as n1"));
    assert_eq!(json_lines(memory(&gateway, &["export"]).await).len(), 2);
}

#[tokio::test]
async fn a_query_is_text_and_never_syntax() {
    let gateway = Gateway::start(WORDS_ONLY).await;
    post(&gateway, "add", json!({ "text": "Run make -j2 in C++ builds\u{0}." })).await;
    for query in [
        "\"make",
        "make* OR (",
        "words:make",
        "NEAR(make",
        "'; DROP TABLE notes; -- make",
        "make\u{0}",
        "c++",
    ] {
        assert_eq!(each(&post(&gateway, "search", json!({ "query": query })).await, "id"), ["n1"], "{query}");
    }
    let long = "x".repeat(1 << 20);
    for query in ["*", "ma*", "\"\"", &long] {
        assert_eq!(each(&post(&gateway, "search", json!({ "query": query })).await, "id"), [""; 0]);
    }
}

#[tokio::test]
async fn writes_are_audited_and_no_secret_reaches_the_disk() {
    let mut gateway = Gateway::stopped();
    gateway.database = None;
    gateway.configure(&(client("ci") + WORDS_ONLY)).serve().await;
    let (configured, shaped) = (token("ci"), format!("ghp_{}", "q7".repeat(18)));
    memory(&gateway, &["add", &format!("Log in with {configured} or {shaped}"), "--topic", &shaped])
        .await
        .ok();
    memory(&gateway, &["fact", "add", "ci", "logs in with", &configured]).await.ok();
    assert_eq!(
        each(&post(&gateway, "search", json!({ "query": "log" })).await, "text"),
        ["Log in with [masked] or [masked]"]
    );
    memory(&gateway, &["fact", "end", "ci", "logs in with"]).await.ok();
    memory(&gateway, &["forget", "n1"]).await.ok();

    let audit = json_lines(gateway.cli(&["audit", "export"]).await);
    let changes =
        audit.iter().map(|entry| json!([entry["actor"], entry["detail"]["change"], entry["detail"]["id"]]));
    assert_eq!(
        Value::from_iter(changes),
        json!([
            ["admin", "add", "n1"],
            ["admin", "add", "f1"],
            ["admin", "end", "f1"],
            ["admin", "forget", "n1"]
        ])
    );
    assert!(gateway.cli(&["audit", "verify"]).await.ok().contains("Checked 4 entries"));

    gateway.kill().await;
    let ledger =
        ["ledger.db", "ledger.db-wal"].map(|name| std::fs::read(gateway.data_dir().join(name)).unwrap());
    let ledger = String::from_utf8_lossy(&ledger.concat()).into_owned();
    assert!(ledger.contains("logs in with") && !ledger.contains(&configured) && !ledger.contains("q7q7q7"));
}

#[tokio::test]
async fn an_export_longer_than_a_page_is_whole() {
    let gateway = Gateway::start(WORDS_ONLY).await;
    for tens in 0..51 {
        let adds = (0..10).map(|ones| post(&gateway, "add", json!({ "text": format!("Note {tens}{ones}") })));
        futures::future::join_all(adds).await;
    }
    memory(&gateway, &["fact", "add", "a", "b", "c"]).await.ok();
    let ids = Vec::from_iter(
        json_lines(memory(&gateway, &["export"]).await).iter().map(|entry| entry["id"].clone()),
    );
    assert_eq!(ids, Vec::from_iter((1..=510).map(|id| format!("n{id}")).chain(["f1".into()])));
}

#[tokio::test]
async fn a_wrong_memory_table_is_explained() {
    for (table, why) in [
        ("base_url = \"http://127.0.0.1:1\"", "name the endpoint's embedding model"),
        ("model = \"nomic\"", "`base_url`, which is not set"),
        ("model_dir = \"missing\"", "there is no folder"),
        ("model_dir = \"home\"\nbase_url = \"http://127.0.0.1:1\"", "not both"),
        ("min_similarity = nan", "from 0 to 1"),
        ("note_size = \"1MiB\"", "64KiB at most"),
        ("recall = 21", "20 at most"),
        ("flet = true", "fleet"),
    ] {
        let mut gateway = Gateway::stopped();
        gateway.configure(&format!("[memory]\n{table}"));
        assert_refused(gateway.cli(&["config", "check"]).await, 2, why);
    }
}
