//! The operator's MCP servers for one turn. They run outside the sandbox, and only their tools reach into it.

use std::{process::Stdio, time::Duration};

use hopgate_launchers::{Tool, ToolReply};
use hopgate_tasks::text;
use rmcp::{
    RoleClient, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use tokio::{process::Command, sync::OnceCell, time::timeout};

use crate::{live_turn::LiveTurn, settings::McpServer};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_mins(10);
const LONGEST_REPLY: usize = 1 << 20;

/// Started at the first use, and ended with the turn.
#[derive(Default)]
pub(super) struct Servers(OnceCell<Vec<Server>>);

struct Server {
    client: RunningService<RoleClient, ()>,
    /// Each as the agent sees it, named `SERVER_TOOL`, and by the server's own name for it.
    tools: Vec<(Tool, String)>,
}

impl Servers {
    pub(super) async fn tools(&self, turn: &LiveTurn) -> Vec<Tool> {
        self.started(turn)
            .await
            .iter()
            .flat_map(|server| &server.tools)
            .map(|(tool, _)| tool.clone())
            .collect()
    }

    pub(super) async fn call(&self, turn: &LiveTurn, name: &str, arguments: Map<String, Value>) -> ToolReply {
        let found = self.started(turn).await.iter().find_map(|server| {
            server.tools.iter().find(|(tool, _)| tool.name == name).map(|(_, own_name)| (server, own_name))
        });
        let (server, own_name) = found.ok_or("There is no such tool.")?;
        let call =
            server.client.call_tool(CallToolRequestParams::new(own_name.clone()).with_arguments(arguments));
        let result =
            timeout(CALL_TIMEOUT, call).await.map_err(|_| "The tool did not answer within 10 minutes.")?;
        let result = result.map_err(|error| format!("The tool's server failed: {error}"))?;
        let parts = result
            .content
            .iter()
            .map(|part| part.as_text().map_or("(a part that is not text)", |part| &part.text));
        let reply = match (parts.collect::<Vec<_>>().join("\n"), &result.structured_content) {
            (text, Some(data)) if text.is_empty() => data.to_string(),
            (text, _) => text,
        };
        let reply = text::cut(&reply, LONGEST_REPLY);
        if result.is_error == Some(true) { Err(reply) } else { Ok(reply) }
    }

    async fn started(&self, turn: &LiveTurn) -> &[Server] {
        self.0.get_or_init(|| start_all(turn)).await
    }
}

async fn start_all(turn: &LiveTurn) -> Vec<Server> {
    let mut servers = Vec::new();
    let Ok(agent) = turn.store.config().agent(&turn.task.worker) else { return servers };
    for (name, server) in &agent.mcp_servers {
        match timeout(START_TIMEOUT, start(name, server))
            .await
            .unwrap_or_else(|_| Err("no answer in 30 s".into()))
        {
            Ok(started) => servers.push(started),
            Err(error) => {
                tracing::warn!(
                    server = name,
                    error = turn.store.mask(&error.to_string()),
                    "an MCP server did not start"
                );
                turn.note(format!("The MCP server `{name}` did not start; the gateway's log has the cause."))
                    .await;
            }
        }
    }
    servers
}

async fn start(name: &str, server: &McpServer) -> Result<Server, Box<dyn std::error::Error + Send + Sync>> {
    let client = match server {
        McpServer::Command { command, env } => {
            let (program, arguments) = command.split_first().ok_or("its `command` is empty")?;
            let mut process = Command::new(program);
            process.args(arguments).env_clear().kill_on_drop(true);
            process
                .envs(["PATH", "HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            process.envs(env.iter().map(|(name, value)| (name, value.expose_secret())));
            ().serve(TokioChildProcess::builder(process).stderr(Stdio::null()).spawn()?.0).await?
        }
        McpServer::Http { url, token } => {
            let mut config = StreamableHttpClientTransportConfig::with_uri(&**url);
            if let Some(token) = token {
                config = config.auth_header(token.expose_secret());
            }
            ().serve(StreamableHttpClientTransport::from_config(config)).await?
        }
    };
    let rename = |tool: rmcp::model::Tool| {
        let about = tool.description.unwrap_or_default().into_owned();
        (
            Tool::new(format!("{name}_{}", tool.name), about, (*tool.input_schema).clone()),
            tool.name.into_owned(),
        )
    };
    let tools = client.list_all_tools().await?.into_iter().map(rename).collect();
    Ok(Server { client, tools })
}
