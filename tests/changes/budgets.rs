//! Caps per chain, client and agent. The stand-in reports 100 tokens in and 10 out for each call.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_agents_budget_counts_both_doors_and_survives_a_restart() {
    let World { mut gateway, forge } = World::start(&(shell("coder") + "budget = { turns = 2 }\n")).await;
    let issue = forge.open_issue("alice", "Work", "@coder echo $((6 * 7))").await;
    issue.hears("gateway", "42").await;
    gateway.agent("coder").send("true").await.answer();
    gateway.restart().await;
    let third = gateway.agent("coder").send("echo ran").await;
    assert_eq!((&*third.state(), third.outcome(), &*third.reply()), ("rejected", "budget", ""));
    issue.comment("alice", "@coder echo ran").await;
    issue.hears("gateway", "The budget of agent coder is used up: 2 of 2 turns").await;
}

#[tokio::test]
async fn a_hop_spends_its_first_callers_budget_and_its_chains() {
    let (token, agents) =
        ("ci-token-0123456789abcdef", scripted("a", "echo @b go") + &scripted("b", "echo @a go"));
    let config = format!(
        "[limits]\nchain_budget = {{ turns = 3 }}\n{agents}\n[clients.ci]\ntoken = {token:?}\nbudget = {{ turns = 1 }}\n"
    );
    let gateway = Gateway::start(&config).await;
    let refused = async |first: &Task| {
        let in_chain = |task: &Task| task.context() == first.context() && task.state() == "rejected";
        eventually("the refusal", async || gateway.agent("b").tasks().await.into_iter().find(in_chain)).await
    };
    let by_client = refused(&gateway.agent("a").with_token(token).send("go").await).await;
    assert!(by_client.status_text().contains("client ci") && by_client.meta("hop") == 1, "{by_client:?}");
    let by_chain = refused(&gateway.agent("a").send("go").await).await;
    assert!(by_chain.status_text().contains("budget of chain") && by_chain.meta("hop") == 3, "{by_chain:?}");
}

#[tokio::test]
async fn a_running_turn_is_stopped_once_it_passes_a_cap() {
    let model = Model::start().await;
    let gateway = Gateway::start(&(model.agent("claude") + "budget = { tokens = 50 }\n")).await;
    let task = gateway.agent("claude").send("RUN sleep 100").await;
    assert_eq!((task.outcome(), &task.meta("usage")["inputTokens"]), ("budget", &json!(100)));
}

#[tokio::test]
async fn a_cost_that_the_cli_does_not_report_is_priced_or_unknown() {
    let model = Model::start().await;
    let priced = model.agent_named("priced", "codex")
        + "prices = { input = 10000, output = 50000 }\nbudget = { cost_usd = 1.5 }\n";
    let gateway = Gateway::start(&(model.agent("codex") + &priced)).await;
    let unknown = gateway.agent("codex").send("SAY hi").await;
    assert_eq!(
        (&unknown.meta("usage")["outputTokens"], &unknown.meta("usage")["costUsd"]),
        (&json!(10), &json!(null))
    );
    let task = gateway.agent("priced").send("SAY hi").await;
    assert_eq!((&*task.answer(), &task.meta("usage")["costUsd"]), ("hi", &json!(1.5)));
    assert_eq!(gateway.agent("priced").send("SAY hi").await.outcome(), "budget");
}

#[tokio::test]
async fn timing_out_again_and_again_does_not_escape_a_budget_in_dollars() {
    // A recording of Claude Code up to its first command, as the real one may take all of the time to start.
    let recorded =
        std::fs::read_to_string(tools::project("launchers/transcripts/claude-tool-call.jsonl")).unwrap();
    let begun = Vec::from_iter(recorded.lines().take(8)).join("\n");
    let cli = fake_cli("claude", &format!("cat <<'END'\n{begun}\nEND\nsleep 600"));
    let config = format!(
        "[agents.claude]\nprogram = {cli:?}\nbudget = {{ cost_usd = 0.0005 }}\nturn_timeout = '6s'\n"
    );
    let gateway = Gateway::start(&config).await;
    let checked = gateway.cli(&["config", "check"]).await;
    assert!(checked.stderr.contains("`claude` reports no cost for a turn that times out"), "{checked:?}");

    let agent = gateway.agent("claude");
    let first = agent.send("RUN sleep 60").await;
    assert_eq!((first.outcome(), &first.meta("usage")["costUsd"]), ("timeout", &json!(null)));
    assert!(first.meta("usage")["estimatedUsd"].as_f64() > Some(0.0005), "{first:?}");
    assert!(first.status_text().contains("could not be priced"), "{first:?}");
    let second = agent.send("RUN sleep 60").await;
    assert_eq!((&*second.state(), second.outcome()), ("rejected", "budget"));
    assert!(second.status_text().contains("estimates"), "{second:?}");
}

#[tokio::test]
async fn a_turn_that_the_gateway_died_in_counts_and_one_that_gave_its_cost_counts_only_that() {
    let model = Model::start().await;
    let mut gateway = Gateway::start(&(model.agent("claude") + "budget = { cost_usd = 0.003 }\n")).await;
    let agent = gateway.agent("claude");
    let whole = agent.send("SAY hi").await;
    assert!(
        whole.meta("usage")["costUsd"].is_f64() && whole.meta("usage")["estimatedUsd"].is_null(),
        "{whole:?}"
    );

    for _ in 0..2 {
        let cut = agent.start("RUN sleep 600").await;
        until("its usage", async || agent.get(cut.id()).await.meta("usage")["outputTokens"] == 10).await;
        gateway.kill().await;
        gateway.serve().await;
        let cut = agent.settled(cut.id()).await;
        assert_eq!((cut.outcome(), &cut.meta("usage")["estimatedUsd"]), ("interrupted", &json!(0.0015)));
    }
    assert_eq!(agent.send("SAY hi").await.outcome(), "budget");
}

#[tokio::test]
async fn a_turn_that_times_out_before_it_shows_any_usage_counts_too() {
    // The gateway names Copilot's session itself, so nothing has to be printed before the time is up.
    let cli = fake_cli("copilot", "sleep 600");
    let config = format!(
        "[limits]\nturn_timeout = \"3s\"\n[agents.copilot]\nprogram = {cli:?}\nbudget = {{ cost_usd = 1 }}\n"
    );
    let gateway = Gateway::start(&config).await;
    let first = gateway.agent("copilot").send("think").await;
    assert_eq!((first.outcome(), &first.meta("usage")["estimatedUsd"]), ("timeout", &json!(1.0)));
    assert_eq!(gateway.agent("copilot").send("think").await.outcome(), "budget");
}
