//! The MCP door, through the official Rust client.

use rmcp::{
    RoleClient, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde_json::{Value, json};

use super::{Answer, ECHO, approvals::asking_gateway, client, token};
use crate::support::*;

struct Editor(RunningService<RoleClient, ()>);

impl Editor {
    async fn connect(gateway: &Gateway, token: &str) -> Self {
        let config =
            StreamableHttpClientTransportConfig::with_uri(format!("{}/mcp", gateway.url)).auth_header(token);
        Self(
            in_time("the handshake", ().serve(StreamableHttpClientTransport::with_client(http(), config)))
                .await
                .unwrap(),
        )
    }

    async fn call(&self, tool: &'static str, arguments: Value) -> Result<Value, String> {
        let call = CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone());
        let result = in_time(tool, self.0.call_tool(call)).await.unwrap();
        result
            .structured_content
            .filter(|_| result.is_error != Some(true))
            .ok_or(format!("{:?}", result.content))
    }
}

#[tokio::test]
async fn an_editor_lists_agents_starts_a_task_and_follows_it() {
    let gateway = Gateway::start(&(shell("sh") + ECHO + &client("editor") + "agents = [\"sh\"]")).await;
    let (editor, gate) = (Editor::connect(&gateway, &token("editor")).await, Gate::closed());

    let tools = editor.0.list_all_tools().await.unwrap();
    assert_eq!(
        Vec::from_iter(tools.iter().map(|tool| &*tool.name)),
        ["list_agents", "send_task", "get_task", "cancel_task"]
    );
    let agents = editor.call("list_agents", json!({})).await.unwrap();
    assert!(agents["agents"][0]["name"] == "sh" && agents["agents"][1].is_null(), "{agents}");

    let text = format!("{}; echo plums | tee note", gate.wait());
    let started =
        editor.call("send_task", json!({ "agent": "sh", "text": text, "wait_seconds": 0 })).await.unwrap();
    assert_eq!(started["outcome"], Value::Null);
    gate.open();
    let done = editor.call("get_task", json!({ "id": started["id"], "wait_seconds": 600 })).await.unwrap();
    assert_eq!([&done["state"], &done["reply"]], ["completed", "plums\n"]);

    let again = json!({ "agent": "sh", "text": "cat note", "context": done["context"], "wait_seconds": 600 });
    assert_eq!(editor.call("send_task", again).await.unwrap()["reply"], "plums\n");
    let over_a2a = gateway.agent("sh").with_token(&token("editor")).get(done["id"].as_str().unwrap()).await;
    assert_eq!(over_a2a.answer(), "plums");
}

#[tokio::test]
async fn the_same_rules_hold_as_over_a2a() {
    let clients = client("editor") + "agents = [\"sh\"]" + &client("reader") + "scopes = [\"agent:read\"]";
    let gateway = Gateway::start(&(shell("sh") + ECHO + &clients)).await;
    let (editor, reader) = (
        Editor::connect(&gateway, &token("editor")).await,
        Editor::connect(&gateway, &token("reader")).await,
    );
    let wait =
        json!({ "agent": "sh", "text": Gate::closed().wait(), "wait_seconds": 0, "message_id": "once" });
    let task = json!({ "id": editor.call("send_task", wait.clone()).await.unwrap()["id"] });

    assert_eq!(editor.call("send_task", wait.clone()).await.unwrap()["id"], task["id"]);
    for (who, tool, arguments, cause) in [
        (&editor, "send_task", json!({ "agent": "echo", "text": "hello" }), "may not use"),
        (&editor, "send_task", json!({ "agent": "sh", "text": "ls", "repo": "acme/widgets" }), "repos"),
        (&editor, "send_task", json!({ "agent": "sh" }), "text"),
        (&reader, "send_task", wait, "agent:execute"),
        (&reader, "get_task", task.clone(), "not found"),
        (&reader, "cancel_task", task.clone(), "agent:write"),
    ] {
        let refusal = who.call(tool, arguments).await.unwrap_err();
        assert!(refusal.contains(cause), "{tool}: {refusal}");
    }
    assert_eq!(editor.call("cancel_task", task).await.unwrap()["state"], "canceled");
    assert_eq!(gateway.agent("sh").tasks().await.len(), 1);
}

#[tokio::test]
async fn progress_is_reported_while_a_call_waits() {
    let gateway = Gateway::start(ECHO).await;
    let arguments = json!({ "agent": "echo", "text": "hello", "wait_seconds": 600 });
    let params = json!({ "name": "send_task", "arguments": arguments, "_meta": { "progressToken": "mine" } });
    gateway.cli(&["pause"]).await.ok();
    let request = http().post(format!("{}/mcp", gateway.url)).bearer_auth(gateway.admin_token());
    let request = request
        .header("Accept", "application/json, text/event-stream")
        .header("MCP-Protocol-Version", "2025-06-18");

    let resume = async {
        until("the task", async || !gateway.agent("echo").tasks().await.is_empty()).await;
        gateway.cli(&["resume"]).await.ok();
    };
    let call = request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }));
    let events = tokio::join!(Answer::to(call), resume).0.events();

    assert_eq!(
        [&events[0]["params"]["progressToken"], &events[0]["params"]["message"]],
        ["mine", "working"],
        "{events:?}"
    );
    assert_eq!(events.last().unwrap()["result"]["structuredContent"]["reply"], "hello");
}

#[tokio::test]
async fn a_model_cannot_approve_even_with_a_persons_token() {
    let gateway = asking_gateway("").await;
    let editor = Editor::connect(&gateway, &gateway.admin_token()).await;
    let held = editor.call("send_task", json!({ "agent": "echo", "text": "hello" })).await.unwrap();

    let refusal =
        editor.call("send_task", json!({ "agent": "echo", "text": "approve", "task": held["id"] })).await;

    assert!(refusal.unwrap_err().contains("hopgate approvals"));
    assert_eq!(gateway.agent("echo").get(held["id"].as_str().unwrap()).await.outcome(), "approval");
}
