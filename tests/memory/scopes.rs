//! Who reads and writes what, over the routes.

use serde_json::json;

use super::*;

async fn finds(gateway: &Gateway, client: &str, more: &[&str]) -> String {
    let answer = memory_as(gateway, client, &[&["search", "note", "--json"], more].concat()).await.json();
    each(&answer, "text").join(", ")
}

#[tokio::test]
async fn a_client_reaches_its_own_memory_and_that_of_its_repositories() {
    let config = [
        client("ci") + "repos = [\"acme/*\"]",
        client("bot") + "repos = [\"acme/widgets\"]",
        client("reader") + "repos = [\"acme/*\"]\nscopes = [\"agent:read\"]",
    ];
    let gateway = Gateway::start(&(config.concat() + WORDS_ONLY)).await;
    memory_as(&gateway, "ci", &["add", "own note"]).await.ok();
    memory_as(&gateway, "ci", &["add", "widgets note", "--repo", "Acme/Widgets.git"]).await.ok();
    memory_as(&gateway, "ci", &["add", "vault note", "--repo", "acme/vault"]).await.ok();
    memory_as(&gateway, "ci", &["fact", "add", "own", "is", "private"]).await.ok();

    assert_eq!(finds(&gateway, "ci", &[]).await, "own note");
    assert_eq!(finds(&gateway, "bot", &[]).await, "");
    assert_eq!(finds(&gateway, "bot", &["--repo", "acme/widgets/"]).await, "widgets note");
    assert_eq!(finds(&gateway, "reader", &["--repo", "acme/vault"]).await, "vault note");
    assert_eq!(memory_as(&gateway, "bot", &["facts"]).await.ok(), "No fact matches.\n");
    assert_eq!(memory_as(&gateway, "bot", &["export"]).await.ok(), "");
    for (client, arguments, code, why) in [
        ("bot", &["search", "note", "--repo", "acme/vault"][..], 1, "may not use the repository"),
        ("bot", &["export", "--repo", "acme/vault"], 1, "may not use the repository"),
        ("bot", &["search", "note", "--client", "ci"], 1, "agent:admin"),
        ("bot", &["index"], 1, "agent:admin"),
        ("bot", &["forget", "n1"], 2, "not found"),
        ("bot", &["forget", "f1"], 2, "not found"),
        ("bot", &["forget", "n3", "--repo", "acme/widgets"], 2, "not found"),
        ("reader", &["forget", "n3", "--repo", "acme/vault"], 1, "agent:write"),
        ("ci", &["add", "for all", "--fleet"], 2, "there is no fleet-wide memory"),
    ] {
        assert_refused(memory_as(&gateway, client, arguments).await, code, why);
    }
    assert_eq!(http().get(format!("{}/memory/export", gateway.url)).send().await.unwrap().status(), 401);
    assert_eq!(json_lines(memory(&gateway, &["export"]).await).len(), 4);
    assert_eq!(json_lines(memory(&gateway, &["export", "--client", "ci"]).await).len(), 2);
}

#[tokio::test]
async fn the_built_in_policy_leaves_the_fleets_memory_to_a_person() {
    let mut gateway = Gateway::start(&format!("{}{WORDS_ONLY}fleet = true", client("ci"))).await;
    memory(&gateway, &["add", "fleet note", "--fleet"]).await.ok();
    assert_eq!(finds(&gateway, "ci", &[]).await, "fleet note");
    for write in
        [&["add", "mine"][..], &["forget", "n1"], &["fact", "add", "a", "b", "c"], &["fact", "end", "a", "b"]]
    {
        assert_refused(
            memory_as(&gateway, "ci", &[write, &["--fleet"]].concat()).await,
            1,
            "leaves this to a person",
        );
    }
    assert_refused(memory_as(&gateway, "ci", &["forget", "n1"]).await, 2, "not found");
    for (key, value) in
        [("fleet", json!("true")), ("fleet", json!(1)), ("Fleet", json!(true)), ("scope", json!("fleet"))]
    {
        let request = http().post(format!("{}/memory/add", gateway.url)).bearer_auth(token("ci"));
        assert_eq!(request.json(&json!({ "text": "mine", key: value })).send().await.unwrap().status(), 400);
    }
    assert_eq!(json_lines(memory(&gateway, &["export"]).await).len(), 1);

    gateway.configure(&(client("ci") + WORDS_ONLY)).restart().await;
    assert_eq!(finds(&gateway, "ci", &[]).await, "");
}

#[tokio::test]
async fn a_policy_chooses_who_writes_to_the_fleets_memory() {
    let mut gateway = Gateway::stopped();
    gateway.write(
        "policy.rego",
        r#"package hopgate
        default decision := "allow"
        decision := "deny" if { input.detail.arguments.fleet; input.client != "librarian" }"#,
    );
    let config =
        format!("policy = \"policy.rego\"{}{}{WORDS_ONLY}fleet = true", client("ci"), client("librarian"));
    gateway.configure(&config).serve().await;

    memory_as(&gateway, "librarian", &["add", "shared note", "--fleet"]).await.ok();
    assert_refused(memory_as(&gateway, "ci", &["add", "my note", "--fleet"]).await, 1, "Policy denies");
    assert_refused(memory(&gateway, &["add", "my note", "--fleet"]).await, 1, "Policy denies");
    assert_eq!(finds(&gateway, "ci", &[]).await, "shared note");
}
