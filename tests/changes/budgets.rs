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
