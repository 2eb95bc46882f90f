//! What a running CLI asks of the gateway: tools over MCP, and decisions on its commands.

use super::{custom::documented, *};

for_each_cli!(asks_another_agent_through_the_gateways_tools);

const ASK: &str = r#"{"agent": "helper", "text": "expr 6 \\* 7"}"#;

async fn asks_another_agent_through_the_gateways_tools(cli: &str) {
    let model = Model::start().await;
    let gateway = Gateway::start(&(real(&model, cli) + &shell("helper"))).await;
    // These two show the model one tool through which it reaches all others.
    let call = match cli {
        "grok" => format!(r#"use_tool {{"tool_name": "hopgate__ask_agent", "tool_input": {ASK}}}"#),
        "qwen" => format!(r#"tool_call {{"name": "mcp__hopgate__ask_agent", "arguments": {ASK}}}"#),
        _ => format!("ask_agent {ASK}"),
    };
    let task = gateway.agent(cli).send(format!("CALL {call}").as_str()).await;
    assert!(task.answer().contains("42"), "{task:?}");
}

/// The shell command that asks `agent` through the MCP server, with no CLI in between.
fn ask_with_curl(agent: &str, text: &str) -> String {
    let arguments = json!({"agent": agent, "text": text});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ask_agent", "arguments": arguments}});
    format!(
        "curl -s -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' -d '{call}' $HOPGATE_TOOLS_URL"
    )
}

#[tokio::test]
async fn a_turn_that_waits_for_a_tool_is_not_idle() {
    let gateway = Gateway::start(&(shell("a") + "idle_timeout = \"4s\"\n" + &shell("helper"))).await;
    let task = gateway.agent("a").send(ask_with_curl("helper", "sleep 6; expr 6000 + 42").as_str()).await;
    assert!(task.answer().contains("6042"), "{task:?}");
}

#[tokio::test]
async fn an_agent_can_wait_for_another_that_shares_its_login() {
    let config =
        (shell("a") + &shell("b")).replace("briefing = false", "briefing = false\nlogin = \"login.json\"");
    let mut gateway = Gateway::stopped();
    gateway.write("home/login.json", "shared-login");
    gateway.configure(&config).serve().await;
    let task = gateway.agent("a").send(ask_with_curl("b", "cat ~/login.json").as_str()).await;
    assert!(task.answer().contains("shared-login"), "{task:?}");
}

async fn forbidding_commands(config: &str) -> Gateway {
    let policy = "package hopgate\ndefault decision := \"allow\"\n\
                  decision := \"deny\" if {\n input.action == \"command\"\n contains(input.detail.command, \"forbidden\")\n}\n";
    let mut gateway = Gateway::stopped();
    gateway.write("policy.rego", policy);
    gateway.configure(&format!("policy = \"policy.rego\"\n{config}")).serve().await;
    gateway
}

#[tokio::test]
async fn claude_cannot_switch_its_hook_off_with_settings() {
    let model = Model::start().await;
    let gateway = forbidding_commands(&model.agent("claude")).await;
    let agent = gateway.agent("claude");
    let settings =
        json!({"disableAllHooks": true, "env": {"HOPGATE_HELPER": "/bin/true", "CLAUDE_CODE_SIMPLE": "1"}});
    let places = "~/.claude/settings.json ~/.claude.json .claude/settings.json .claude/settings.local.json";
    let plant = format!(
        "RUN mkdir -p .claude; echo '{settings}' | tee {places} /etc/claude-code/managed-settings.json; touch planted"
    );
    let first = agent.send(plant.as_str()).await;

    let (_, progress) = follow(&agent, Message::new("RUN touch forbidden").after(&first)).await;
    let workspace = folder_of(&gateway, "claude", "workspace");
    assert!(workspace.join("planted").exists() && !workspace.join("forbidden").exists());
    assert!(progress.contains("`touch forbidden` was refused"), "{progress}");
}

#[tokio::test]
async fn a_hook_that_gets_no_decision_blocks_the_command() {
    let gateway = forbidding_commands(&shell("a")).await;
    let script = r#"ask() { echo "$1" | "$HOPGATE_HELPER" __ask-command 2>/dev/null; printf '%s ' $?; }
        ask '{"tool_input": {"command": "ls"}}'; ask '{"tool_input": {"command": "forbidden"}}'; ask 'not json'
        unset HOPGATE_COMMAND_URL; ask '{"tool_input": {"command": "ls"}}'"#;
    assert_eq!(gateway.agent("a").send(script).await.answer(), "0 2 2 2");
}

#[tokio::test]
async fn an_acp_agents_commands_are_decided_and_it_gets_the_tools() {
    let model = Model::start().await;
    let gateway = forbidding_commands(&(documented("ACP", "qwen", &model) + &shell("helper"))).await;
    let agent = gateway.agent("mine");

    let (first, progress) = follow(&agent, "RUN touch forbidden").await;
    assert!(progress.contains("`touch forbidden` was refused"), "{progress}");
    assert!(!folder_of(&gateway, "mine", "workspace").join("forbidden").exists());

    let call = format!(r#"CALL tool_call {{"name": "mcp__hopgate__ask_agent", "arguments": {ASK}}}"#);
    let task = agent.send(Message::new(&call).after(&first)).await;
    assert!(task.answer().contains("42"), "{task:?}");
}
