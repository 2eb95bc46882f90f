//! Serves the [`Host`](crate::Host)'s tools to the CLI, as the MCP server `hopgate`.

use std::{sync::Arc, time::Duration};

use http_body_util::BodyExt;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Asker, Request, Response};
use crate::Tool;

/// A call may wait for hours, and HTTP clients give up on a silent answer.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const MAX_CALLS: usize = 64;

pub(crate) struct Tools(StreamableHttpService<Server, NeverSessionManager>);

#[derive(Clone)]
struct Server {
    tools: Arc<[rmcp::model::Tool]>,
    asker: Asker,
    calls: Arc<Semaphore>,
    stop: CancellationToken,
}

impl Tools {
    pub(crate) fn new(tools: Vec<Tool>, asker: Asker, stop: &CancellationToken) -> Self {
        let tools =
            tools.into_iter().map(|tool| rmcp::model::Tool::new(tool.name, tool.description, tool.schema));
        let server = Server {
            tools: tools.collect(),
            asker,
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            stop: stop.clone(),
        };
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_sse_keep_alive(Some(KEEP_ALIVE))
            .with_cancellation_token(stop.child_token());
        Self(StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), config))
    }

    pub(super) async fn answer(&self, request: Request) -> Response {
        self.0.handle(request).await.map(|body| body.map_err(Into::into).boxed_unsync())
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hopgate", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = self.asker.host.call_tool(&request.name, request.arguments.unwrap_or_default());
        let reply = match self.calls.try_acquire() {
            Err(_) => Err(format!("at most {MAX_CALLS} tool calls may be under way at once")),
            Ok(_counted) => tokio::select! {
                reply = self.asker.wait_for(call) => reply,
                () = context.ct.cancelled() => Err("the call was canceled".into()),
                () = self.stop.cancelled() => Err("the turn is over".into()),
            },
        };
        Ok(match reply {
            Ok(text) => success(text),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }
        .into())
    }
}

/// Gemini CLI takes a text that parses as JSON for structured content, and then fails unless that is an object.
fn success(text: String) -> CallToolResult {
    let is_other_json = serde_json::from_str(&text).is_ok_and(|json: Value| !json.is_object());
    let structured = is_other_json.then(|| json!({ "text": text }));
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = structured;
    result
}
