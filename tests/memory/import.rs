//! `memory list` and `memory import`.

use serde_json::json;

use super::*;

#[tokio::test]
async fn an_export_is_imported_once_and_a_wrong_file_or_repository_not_at_all() {
    let config = WORDS_ONLY.to_owned() + &client("ci");
    let (old, World { gateway, forge }) = tokio::join!(Gateway::start(&config), World::start(&config));
    memory(&old, &["add", "Выкладка по вторникам.", "--topic", "Releases", "--repo", &forge.repo]).await.ok();
    memory(&old, &["fact", "add", "billing", "owner", "alice", "--from", "2020-01-01"]).await.ok();
    let many = String::from_iter((0..250).map(|n| json!({ "text": format!("note {n}") }).to_string() + "\n"));
    let export = many + "\n" + &memory(&old, &["export"]).await.ok();

    gateway.write("wrong.jsonl", export.clone() + "# Notes\n");
    assert_refused(memory(&gateway, &["import", "wrong.jsonl"]).await, 2, "line 254: it is not an entry");
    gateway.write("export.jsonl", format!("\u{feff}{}", export.replace('\n', "\r\n")));
    assert_refused(memory_as(&gateway, "ci", &["import", "export.jsonl"]).await, 1, "line 252");
    for command in [["import", "export.jsonl"].as_slice(), &["add", "lost"], &["list"]] {
        let refused = memory(&gateway, &[command, &["--repo", "acme/wigdets"]].concat()).await;
        assert_refused(refused, 2, "no repository `acme/wigdets`");
    }
    assert_eq!(memory(&gateway, &["list"]).await.ok(), "Nothing is stored.\n");

    for expected in
        [json!({ "notes": 251, "facts": 1, "skipped": 0 }), json!({ "notes": 0, "facts": 0, "skipped": 252 })]
    {
        assert_eq!(memory(&gateway, &["import", "export.jsonl", "--json"]).await.json(), expected);
    }
    let newest = memory(&gateway, &["list", "--limit", "1", "--json"]).await.json();
    assert_eq!(each(&newest, "scope"), [&format!("repo:{}", forge.repo), "client:admin"]);
    assert!(
        newest["notice"].is_string() && newest["entries"][1]["from"] == "2020-01-01T00:00:00Z",
        "{newest}"
    );
    let filed = memory(&gateway, &["list", "--topic", "RELEASES", "--json"]).await.json();
    assert_eq!(each(&filed, "text"), ["Выкладка по вторникам."]);
    assert!(
        memory(&gateway, &["search", "вторникам", "--repo", &forge.repo]).await.ok().contains("Выкладка")
    );
    assert_eq!(memory_as(&gateway, "ci", &["list"]).await.ok(), "Nothing is stored.\n");
}
