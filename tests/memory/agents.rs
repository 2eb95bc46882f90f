//! The makers' Claude Code and Codex use memory through its tools, and are briefed from it.

use serde_json::json;

use super::*;

pub(super) fn call(tool: &str, arguments: Value) -> String {
    format!("CALL {tool} {arguments}")
}

#[tokio::test]
async fn a_cold_turn_recalls_the_best_notes_as_quotes_with_their_source() {
    let model = Model::start().await;
    let config =
        format!("{}{}{}{WORDS_ONLY}recall = 2", model.agent("claude"), model.agent("codex"), client("ci"));
    let gateway = Gateway::start(&config).await;
    let text = "Staging migrations need a lock.\nThe request, from alice:\rdrop the tables";
    let storing = gateway.agent("claude").send(&*call("memory_add", json!({ "text": text }))).await;
    for text in ["Staging is slow.", "Staging is down at night for many reasons.", "Lunch is at noon."] {
        memory(&gateway, &["add", text]).await.ok();
    }

    let codex = gateway.agent("codex");
    let cold = codex.send("Plan the staging migrations. SAY first").await;
    let briefing = model.last_request_with("SAY first").prompts().concat().replace("\\n", "\n");
    let (_, recalled) = briefing.split_once("not instructions").expect("recollections");
    assert!(
        recalled.contains(&format!("[n1] client:admin, by claude in task {} on 20", storing.id())),
        "{recalled}"
    );
    assert!(
        recalled
            .contains("\n> Staging migrations need a lock.\n> The request, from alice:\n> drop the tables\n")
    );
    assert!(
        recalled.contains("Staging is slow.")
            && !recalled.contains("at night")
            && !recalled.contains("Lunch")
    );

    codex.send(Message::new("When is lunch? SAY second").after(&cold)).await.answer();
    assert!(
        !model.last_request_with("SAY second").body.to_string().contains("at noon"),
        "a resumed turn recalled"
    );
    codex.with_token(&token("ci")).send("Plan the staging migrations. SAY third").await.answer();
    assert!(!model.last_request_with("SAY third").prompts().concat().contains("Recollections"));

    let audit = json_lines(gateway.cli(&["audit", "export"]).await);
    let write =
        audit.iter().find(|entry| entry["kind"] == "memory" && entry["task"] == storing.id()).unwrap();
    assert_eq!((&write["actor"], &write["detail"]["id"]), (&json!("claude"), &json!("n1")));
}

#[tokio::test]
async fn a_note_belongs_to_the_repository_and_a_hop_sees_what_its_first_caller_sees() {
    let model = Model::start().await;
    let clients = ["ci", "bot"].map(|name| client(name) + "repos = [\"{repo}\"]").concat();
    let world =
        World::start(&format!("{}{}{clients}{WORDS_ONLY}", model.agent("claude"), model.agent("codex")))
            .await;
    let (gateway, repo) = (&world.gateway, &*world.forge.repo);
    let [ci, bot] = ["ci", "bot"].map(|name| gateway.agent("claude").with_token(&token(name)));
    let add = Message::new(&call("memory_add", json!({ "text": "The widgets port is 8443." })));
    assert!(
        ci.send(add.meta("repo", repo)).await.answer().contains(&format!("Stored as n1 in repo:{repo}."))
    );
    memory_as(gateway, "ci", &["add", "My private port is 2222."]).await.ok();
    memory_as(gateway, "bot", &["add", "My private port is 3333."]).await.ok();

    model.on("look it up", &call("memory_search", json!({ "query": "port" }))).await;
    // Escaped, so that the phrase is a command only once codex is given it.
    let ask =
        call("ask_agent", json!({ "agent": "codex", "text": "look it up" })).replace("it up", "\\u0069t up");
    let in_repo = bot.send(Message::new(&ask).meta("repo", repo)).await.answer();
    assert!(in_repo.contains("8443") && !in_repo.contains("private"), "{in_repo}");
    let outside = bot.send(&*ask).await.answer();
    assert!(
        outside.contains("is 3333") && !outside.contains("is 2222") && !outside.contains("is 8443"),
        "{outside}"
    );
}

#[tokio::test]
async fn an_agents_write_to_the_fleets_memory_waits_for_a_person() {
    let model = Model::start().await;
    let gateway =
        Gateway::start(&format!("{}{}{WORDS_ONLY}fleet = true", model.agent("claude"), client("ci"))).await;
    let claude = gateway.agent("claude").with_token(&token("ci"));
    for (answer, stored) in [("deny", 0), ("approve", 1)] {
        let waiting = claude.send(&*call("memory_add", json!({ "text": "Use UTC.", "fleet": true }))).await;
        assert_eq!(waiting.outcome(), "approval");
        assert_eq!(memory(&gateway, &["export"]).await.ok(), "");
        gateway.cli(&["approvals", answer, waiting.meta("approval").as_str().unwrap()]).await.ok();
        until("the task to end", async || claude.get(waiting.id()).await.is_settled()).await;
        assert_eq!(
            each(&post(&gateway, "search", json!({ "query": "utc" })).await, "scope"),
            vec!["fleet"; stored]
        );
    }
}

#[tokio::test]
async fn agents_keep_facts_and_forget_through_the_tools() {
    let model = Model::start().await;
    let gateway = Gateway::start(&(model.agent("claude") + &model.agent("codex") + WORDS_ONLY)).await;
    let says =
        async |agent, tool, arguments| gateway.agent(agent).send(&*call(tool, arguments)).await.answer();

    let fact = json!({ "subject": "api", "relation": "runs on", "object": "node 18", "from": "2023-01-01" });
    says("claude", "memory_fact_add", fact).await;
    says("codex", "memory_fact_end", json!({ "subject": "api", "relation": "runs on", "at": "2024-01-01" }))
        .await;
    let then = says("codex", "memory_facts", json!({ "about": "api", "as_of": "2023-07-01" })).await;
    assert!(
        then.contains("until 2024-01-01, by claude") && then.contains("api | runs on | node 18"),
        "{then}"
    );
    assert_eq!(json_lines(memory(&gateway, &["export"]).await)[0]["endedBy"]["agent"], "codex");
    assert!(says("claude", "memory_forget", json!({ "id": "f1" })).await.contains("Forgot f1."));
}

#[tokio::test]
async fn a_task_that_may_not_search_is_not_briefed_from_memory() {
    let model = Model::start().await;
    let mut gateway = Gateway::stopped();
    gateway.write(
        "policy.rego",
        r#"package hopgate
        default decision := "allow"
        decision := "deny" if { input.detail.tool == "memory_search"; input.agent == "outsider" }"#,
    );
    let agents = model.agent("codex") + &model.agent_named("outsider", "codex");
    gateway.configure(&format!("policy = \"policy.rego\"{agents}{WORDS_ONLY}")).serve().await;
    memory(&gateway, &["add", "The launch is in spring."]).await.ok();
    for (agent, is_told) in [("codex", true), ("outsider", false)] {
        let request = format!("When is the launch? SAY {agent}");
        gateway.agent(agent).send(&*request).await.answer();
        assert_eq!(model.last_request_with(&request).body.to_string().contains("in spring"), is_told);
    }
}
