//! The MCP door: an editor or an interactive CLI lists agents, starts a task and follows it.
//!
//! There are no sessions. Every request carries its own token and passes the same checks as an A2A call.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request as HttpRequest,
    http::request::Parts,
    response::{IntoResponse, Response},
    routing::any,
};
use futures::StreamExt;
use hopgate_dispatch::{Door, Event, Outcome, Request, Snapshot};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
        Tool, ToolAnnotations,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::{a2a, auth::Identity, body, error::ApiError, sse::KEEP_ALIVE, state::Gateway, telemetry};

/// Under the minute after which many clients give up on a call.
const DEFAULT_WAIT: u64 = 45;
const LONGEST_WAIT: u64 = 600;
/// The answer goes into a model's context.
const REPLY_SIZE: usize = 100_000;

pub(crate) fn routes(gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    // A token is needed in any case, so a rebound DNS name gains nothing, and a proxy may pass any `Host`.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_sse_keep_alive(Some(KEEP_ALIVE))
        .with_max_request_body_bytes(gateway.limits.request_size)
        .with_cancellation_token(gateway.closing.child_token());
    let (tools, limits) = (Tools(Arc::clone(gateway)), gateway.limits);
    let service = StreamableHttpService::new(
        move || Ok(tools.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let handle =
        async move |who: Result<Identity, ApiError>, request: HttpRequest| -> Result<Response, ApiError> {
            let (mut head, body) = request.into_parts();
            // A client refuses metadata whose `resource` is not the URL that it called.
            let who = who.map_err(|refusal| refusal.for_resource(head.uri.path()))?;
            let body = body::read(&head.headers, body, limits).await?;
            body::json(&body)?;
            head.extensions.insert(who);
            Ok(service.handle(HttpRequest::from_parts(head, Body::from(body))).await.into_response())
        };
    Router::new().route("/mcp", any(handle.clone())).route("/mcp/", any(handle))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SendTask {
    agent: String,
    text: String,
    context: Option<String>,
    task: Option<String>,
    repo: Option<String>,
    issue: Option<u64>,
    skill: Option<String>,
    message_id: Option<String>,
    wait_seconds: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedTask {
    id: String,
    wait_seconds: Option<u64>,
}

#[derive(Clone)]
struct Tools(Arc<Gateway>);

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hopgate", env!("CARGO_PKG_VERSION")))
            .with_instructions("Hands tasks to coding agents. Call list_agents, then send_task. While a task is submitted or working, call get_task.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalogue()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let who = context.extensions.get::<Parts>().and_then(|head| head.extensions.get::<Identity>());
        let who = who.ok_or_else(|| ErrorData::internal_error("the request was not authenticated", None))?;
        let arguments = Value::from(call.arguments.unwrap_or_default());
        let answer = match call.name.as_ref() {
            "list_agents" => Ok(self.list_agents(who)),
            "send_task" => self.send_task(who, arguments, &context).await,
            "get_task" => self.get_task(who, arguments, &context).await,
            "cancel_task" => self.cancel_task(who, arguments).await,
            other => {
                return Err(ErrorData::invalid_params(format!("there is no tool named `{other:.80}`"), None));
            }
        };
        Ok(answer
            .map_or_else(
                |error| CallToolResult::error(vec![ContentBlock::text(error.message)]),
                CallToolResult::structured,
            )
            .into())
    }
}

impl Tools {
    fn list_agents(&self, who: &Identity) -> Value {
        let agents = self.0.directory.usable_by(&who.caller).map(|card| {
            let skills =
                card.skills.iter().map(|skill| json!({ "name": skill.id, "description": skill.description }));
            json!({ "name": card.name, "description": card.description, "skills": Value::from_iter(skills) })
        });
        json!({ "agents": Value::from_iter(agents) })
    }

    async fn send_task(
        &self,
        who: &Identity,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value, ApiError> {
        let (Self(gateway), send) = (self, read::<SendTask>(arguments)?);
        let (agent, _slot) =
            (gateway.directory.find(send.agent.trim_start_matches('@'))?, who.open_stream()?);
        if let Some(id) = &send.task {
            // A model makes this call, whoever's token it holds. So it can answer a question or steer, and no more.
            let waiting =
                gateway.dispatcher.task(&who.caller, id).await.map_err(|error| gateway.refusal(error))?;
            if !matches!(waiting.task.outcome, None | Some(Outcome::Question)) {
                return Err(ApiError::invalid(
                    "this task has asked no question; a person answers approvals in the thread or with `hopgate approvals`",
                ));
            }
        }
        let mut request = Request::new(&agent.card.name, send.text);
        (request.door, request.message_id, request.context, request.task) =
            (Door::Mcp, send.message_id, send.context, send.task);
        (request.repo, request.issue) = (send.repo, send.issue);
        if let Some(Parts { headers, .. }) = context.extensions.get() {
            (request.traceparent, request.tracestate) =
                (telemetry::traceparent(headers), telemetry::tracestate(headers));
        }
        request.skill = send.skill.filter(|skill| !agent.is_general(skill));
        let snapshot =
            gateway.dispatcher.submit(&who.caller, request).await.map_err(|error| gateway.refusal(error))?;
        Ok(self.follow(who, snapshot, send.wait_seconds, context).await)
    }

    async fn get_task(
        &self,
        who: &Identity,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value, ApiError> {
        let (NamedTask { id, wait_seconds }, _slot) = (read(arguments)?, who.open_stream()?);
        let snapshot =
            self.0.dispatcher.task(&who.caller, &id).await.map_err(|error| self.0.refusal(error))?;
        Ok(self.follow(who, snapshot, wait_seconds, context).await)
    }

    async fn cancel_task(&self, who: &Identity, arguments: Value) -> Result<Value, ApiError> {
        let NamedTask { id, .. } = read(arguments)?;
        self.0.dispatcher.cancel(&who.caller, &id).await.map(summary).map_err(|error| self.0.refusal(error))
    }

    /// Waits for the task to end or to need someone, and reports its progress meanwhile.
    async fn follow(
        &self,
        who: &Identity,
        snapshot: Snapshot,
        seconds: Option<u64>,
        context: &RequestContext<RoleServer>,
    ) -> Value {
        let dispatcher = &self.0.dispatcher;
        let wait = Duration::from_secs(seconds.unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT))
            .min(who.time_left().unwrap_or(Duration::MAX));
        let (deadline, token) = (Instant::now() + wait, context.meta.get_progress_token());
        let (mut updates, mut state) = (dispatcher.follow(&snapshot), snapshot.task.state);
        // Each notification is sent to its end, so that none can come after the result.
        while !state.is_settled()
            && !state.is_waiting()
            && let Ok(Some(Some(update))) =
                timeout_at(deadline, context.ct.run_until_cancelled(updates.next())).await
        {
            let message = match &update.event {
                Event::Tool(call) => a2a::describe(call),
                Event::Note(text) | Event::Refused(text) => text.clone(),
                Event::Status(status) => {
                    state = status.state;
                    state.to_string()
                }
                Event::Asked(_) | Event::Text(_) | Event::Artifact(_) | _ => continue,
            };
            if let Some(token) = token.clone() {
                let mut progress = ProgressNotificationParam::new(token, update.seq as f64);
                progress.message = Some(message);
                let _ = timeout_at(deadline, context.peer.notify_progress(progress)).await;
            }
        }
        summary(dispatcher.task(&who.caller, &snapshot.task.id).await.unwrap_or(snapshot))
    }
}

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| ApiError::invalid(format!("the arguments are wrong: {:.300}", error.to_string())))
}

fn summary(snapshot: Snapshot) -> Value {
    let status = snapshot.status_message();
    let Snapshot { task, thread, mut reply, artifacts, pull, .. } = snapshot;
    if reply.len() > REPLY_SIZE {
        reply.truncate(reply.floor_char_boundary(REPLY_SIZE));
        reply.push_str(&format!(
            "\n[The answer is cut here. `hopgate tasks show {}` has all of it.]",
            task.id
        ));
    }
    json!({
        "id": task.id,
        "agent": task.agent,
        "context": thread.context,
        "state": task.state,
        "outcome": task.outcome,
        "status": status,
        "notes": Value::from_iter(task.next.notes.into_iter().map(|note| note.text)),
        "reply": reply,
        "artifacts": Value::from_iter(artifacts.into_iter().map(|file| file.name)),
        "issueUrl": thread.issue_url,
        "pull": pull,
    })
}

fn catalogue() -> Vec<Tool> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let wait = json!({
        "type": "integer", "minimum": 0, "maximum": LONGEST_WAIT, "default": DEFAULT_WAIT,
        "description": "How long to wait for the task to end. It goes on either way.",
    });
    let tool = |name, description, read_only, properties, required: &[&str]| {
        let tool = hopgate_launchers::Tool::with_arguments(name, description, required, properties);
        Tool::new(tool.name, tool.description, tool.schema)
            .with_annotations(ToolAnnotations::new().read_only(read_only))
    };
    let send = json!({
        "agent": text("A name from list_agents."),
        "text": text("The request. The agent does not see this conversation, so say all that it needs."),
        "context": text("An earlier task's context, to continue its thread."),
        "task": text("The id of a task in input-required, to answer its question, or of a working one, to steer it."),
        "repo": text("The repository to work in, as owner/name, or as forge:owner/name on a named forge."),
        "issue": { "type": "integer", "description": "The issue of that repository whose thread to join." },
        "skill": text("One of the agent's skills."),
        "message_id": text("Makes a repeat of this call return the first task instead of running again."),
        "wait_seconds": wait,
    });
    let id = text("The task's id, a unique prefix of it, or its issue as owner/name#12.");
    vec![
        tool(
            "list_agents",
            "Lists the agents that you may give tasks, with their skills.",
            true,
            json!({}),
            &[],
        ),
        tool(
            "send_task",
            "Gives an agent a task and waits a while for its reply.",
            false,
            send,
            &["agent", "text"],
        ),
        tool(
            "get_task",
            "Waits a while for a task to end, and gives its state and reply.",
            true,
            json!({ "id": id, "wait_seconds": wait }),
            &["id"],
        ),
        tool("cancel_task", "Cancels a task.", false, json!({ "id": id }), &["id"]),
    ]
}
