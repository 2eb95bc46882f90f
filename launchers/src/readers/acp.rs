//! Takes one turn with an agent that speaks the Agent Client Protocol on its standard input and output.
//!
//! The gateway offers it no files and no terminal: the agent uses its own, inside the sandbox.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, Lines, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            ContentBlock, ImageContent, InitializeRequest, LoadSessionRequest, McpServer, McpServerHttp,
            NewSessionRequest, PermissionOptionKind, PromptRequest, RequestPermissionOutcome,
            RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionId,
            SessionNotification, SessionUpdate, StopReason, TextContent, ToolCallContent, ToolCallStatus,
            ToolCallUpdate, ToolKind,
        },
    },
};
use futures::StreamExt;
use serde_json::Value;
use tokio::{io::AsyncWriteExt, net::unix::pipe, sync::mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{Fields, Outcome, Reader, Report};
use crate::{Usage, Verdict, proxy::Asker, trouble::Trouble};

/// What to ask of the agent.
pub(crate) struct Visit {
    pub(crate) prompt: String,
    /// Each one's media type, and its bytes as Base64.
    pub(crate) pictures: Vec<(&'static str, String)>,
    pub(crate) session: Option<String>,
    pub(crate) workspace: PathBuf,
    pub(crate) tools_url: Option<String>,
    /// Whether to refuse what would change the workspace, as no sandbox prevents that.
    pub(crate) deny_writes: bool,
}

/// Passes the agent's lines on, once their length has been checked.
struct LineForwarder(mpsc::UnboundedSender<String>);

impl Reader for LineForwarder {
    fn read(&mut self, event: &Value, _report: &Report) {
        let _ = self.0.send(event.to_string());
    }
}

/// The reader for the agent's output, and the conversation, which ends when the reader is dropped.
pub(crate) fn connect(
    visit: Visit,
    stdin: pipe::Sender,
    asker: Asker,
) -> (Box<dyn Reader>, impl Future<Output = ()>) {
    let (line_sender, incoming) = mpsc::unbounded_channel();
    let outgoing = futures::sink::unfold(stdin, |mut stdin, line: String| async move {
        stdin.write_all(format!("{line}\n").as_bytes()).await.map(|()| stdin)
    });
    let transport =
        Lines::new(Box::pin(outgoing), UnboundedReceiverStream::new(incoming).map(Ok::<_, io::Error>));
    let report = asker.report.clone();
    // Loading a session replays its history, which is not this turn's answer.
    let prompted = Arc::new(AtomicBool::new(false));
    let deny_writes = visit.deny_writes;

    let conversation = async move {
        let (listener, live) = (report.clone(), prompted.clone());
        let ended = Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _connection| {
                    if live.load(Ordering::Acquire) {
                        update(notification.update, &listener);
                    }
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _connection| {
                    responder
                        .respond(RequestPermissionResponse::new(permit(request, deny_writes, &asker).await))
                },
                on_receive_request!(),
            )
            .connect_with(transport, async |agent: ConnectionTo<Agent>| {
                match take_turn(&agent, visit, &prompted, &report).await {
                    Ok(outcome) => report.end(outcome),
                    Err(error) => report_error(&error, &report),
                }
                Ok(())
            })
            .await;
        if let Err(error) = ended {
            tracing::debug!(%error, "an ACP connection ended early");
        }
    };
    (Box::new(LineForwarder(line_sender)), conversation)
}

async fn take_turn(
    agent: &ConnectionTo<Agent>,
    visit: Visit,
    prompted: &AtomicBool,
    report: &Report,
) -> Result<Outcome, Error> {
    let able = agent
        .send_request(InitializeRequest::new(ProtocolVersion::V1))
        .block_task()
        .await?
        .agent_capabilities;
    let tools = visit.tools_url.filter(|_| able.mcp_capabilities.http);
    let servers: Vec<_> =
        tools.map(|url| McpServer::Http(McpServerHttp::new("hopgate", url))).into_iter().collect();

    let session = match visit.session.map(SessionId::new) {
        Some(session) => {
            let load = LoadSessionRequest::new(session.clone(), visit.workspace).mcp_servers(servers);
            if !able.load_session || agent.send_request(load).block_task().await.is_err() {
                return Ok(Outcome::SessionGone);
            }
            session
        }
        None => {
            agent
                .send_request(NewSessionRequest::new(visit.workspace).mcp_servers(servers))
                .block_task()
                .await?
                .session_id
        }
    };
    if able.load_session {
        report.session(Some(&session.0));
    }

    prompted.store(true, Ordering::Release);
    let mut blocks = vec![ContentBlock::Text(TextContent::new(visit.prompt))];
    if able.prompt_capabilities.image {
        let pictures = visit.pictures.into_iter();
        blocks.extend(
            pictures.map(|(media_type, data)| ContentBlock::Image(ImageContent::new(data, media_type))),
        );
    }
    let prompt = PromptRequest::new(session, blocks);
    let answer = agent.send_request(prompt).block_task().await?;
    // Usage is not yet a stable part of the protocol's types.
    if let Some(usage) = serde_json::to_value(&answer).unwrap_or_default().get("usage") {
        report.usage(Usage {
            input_tokens: usage.count("/inputTokens"),
            cached_tokens: usage.count("/cachedReadTokens"),
            output_tokens: usage.count("/outputTokens"),
            cost_usd: None,
        });
    }
    let reason = answer.stop_reason;
    if !matches!(reason, StopReason::EndTurn) {
        return Ok(Outcome::Failed(Trouble::plain(&format!("the agent stopped early: {reason:?}"))));
    }
    // Some agents print a refused model call as text and end normally.
    Ok(report.watch.only_refusal().map_or(Outcome::Done, Outcome::Failed))
}

fn report_error(error: &Error, report: &Report) {
    // An agent that has gone is better explained by its exit code and standard error.
    if !agent_client_protocol::is_incoming_transport_closed(error) {
        let details = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
        report.fail(
            (error.code == ErrorCode::AUTH_REQUIRED).then_some(401),
            &format!("{}{details}", error.message),
        );
    }
}

fn update(update: SessionUpdate, report: &Report) {
    #[expect(
        clippy::wildcard_enum_match_arm,
        reason = "the protocol adds kinds of update that a turn does not report"
    )]
    match update {
        SessionUpdate::AgentMessageChunk(chunk) => report.text(text_of(&chunk.content)),
        SessionUpdate::ToolCall(call) => {
            report.tool_started(
                &call.tool_call_id.0,
                &call.title,
                call.raw_input.as_ref().unwrap_or(&Value::Null),
            );
            tool_progress(call.into(), report);
        }
        SessionUpdate::ToolCallUpdate(call) => tool_progress(call, report),
        _ => {}
    }
}

fn tool_progress(call: ToolCallUpdate, report: &Report) {
    if let Some(status @ (ToolCallStatus::Completed | ToolCallStatus::Failed)) = call.fields.status {
        let parts = call.fields.content.iter().flatten().filter_map(|part| {
            let ToolCallContent::Content(part) = part else { return None };
            Some(text_of(&part.content))
        });
        report.tool_ended(
            &call.tool_call_id.0,
            &parts.collect::<String>().into(),
            status == ToolCallStatus::Failed,
        );
    }
}

fn text_of(block: &ContentBlock) -> &str {
    if let ContentBlock::Text(block) = block { &block.text } else { "" }
}

/// The sandbox bounds what a tool can do, so the gateway is asked only about commands.
async fn permit(
    request: RequestPermissionRequest,
    deny_writes: bool,
    asker: &Asker,
) -> RequestPermissionOutcome {
    let ToolCallUpdate { tool_call_id, fields, .. } = request.tool_call;
    let (title, input) = (fields.title.unwrap_or_default(), fields.raw_input.unwrap_or_default());
    asker.report.tool_started(&tool_call_id.0, &title, &input);
    let harmless =
        matches!(fields.kind, Some(ToolKind::Read | ToolKind::Search | ToolKind::Think | ToolKind::Fetch));
    let command = input.text("/command").or((fields.kind == Some(ToolKind::Execute)).then_some(&title));
    let allowed = match command {
        _ if deny_writes && !harmless => {
            asker.report.denied(&title, &input);
            false
        }
        Some(command) if asker.host.decides_commands() => asker.command(command).await == Verdict::Allow,
        _ => true,
    };
    // Never "always", which would keep later commands from being asked about.
    let wanted = if allowed { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
    match request.options.into_iter().find(|option| option.kind == wanted) {
        Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id)),
        None => RequestPermissionOutcome::Cancelled,
    }
}
