//! The agent of `../echo.py`, on the official Rust SDK with its store in memory.

use std::{sync::Arc, time::Duration};

use a2a::*;
use a2a_server::{AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore};
use axum::serve::ListenerExt;
use futures::{StreamExt, stream, stream::BoxStream};
use tokio::{sync::watch, time::Instant};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo {
    released: watch::Sender<bool>,
}

impl Echo {
    fn answer(&self, request: String) -> BoxStream<'static, String> {
        match request.split(' ').collect::<Vec<_>>()[..] {
            ["chunks", count, pause] => {
                let (count, pause) = (count.parse().unwrap_or(0), pause.parse().unwrap_or(0));
                let start = Instant::now();
                let chunk = move |index: u64| async move {
                    match pause {
                        // The SDK fails a stream that falls 32 events behind.
                        0 => tokio::task::yield_now().await,
                        _ => tokio::time::sleep_until(start + Duration::from_millis(pause * index)).await,
                    }
                    format!("{index:063} ")
                };
                stream::iter(0..count).then(chunk).boxed()
            }
            ["hold", ..] => {
                let mut released = self.released.subscribe();
                stream::once(async move {
                    let _ = released.wait_for(|released| *released).await;
                    request
                })
                .boxed()
            }
            ["release"] => {
                self.released.send_replace(true);
                stream::iter([request]).boxed()
            }
            _ => stream::iter([request]).boxed(),
        }
    }
}

impl AgentExecutor for Echo {
    fn execute(&self, context: ExecutorContext) -> Events {
        let (task_id, context_id) = context.task_info();
        let request = context.message.as_ref().and_then(Message::text).unwrap_or_default().to_owned();
        let status = |state| TaskStatus { state, message: None, timestamp: None };
        let working = StreamResponse::Task(Task {
            id: task_id.clone(),
            context_id: context_id.clone(),
            status: status(TaskState::Working),
            artifacts: None,
            history: context.message.map(|message| vec![message]),
            metadata: None,
        });
        let completed = StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id: task_id.clone(),
            context_id: context_id.clone(),
            status: status(TaskState::Completed),
            metadata: None,
        });
        let chunks = self.answer(request).enumerate().map(move |(index, text)| {
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id: task_id.clone(),
                context_id: context_id.clone(),
                artifact: Artifact {
                    artifact_id: "reply".into(),
                    name: None,
                    description: None,
                    parts: vec![Part::text(text)],
                    metadata: None,
                    extensions: None,
                },
                append: Some(index > 0),
                last_chunk: None,
                metadata: None,
            })
        });
        stream::iter([working]).chain(chunks).chain(stream::iter([completed])).map(Ok).boxed()
    }

    fn cancel(&self, _: ExecutorContext) -> Events {
        stream::iter([Err(A2AError::unsupported_operation("this agent cancels nothing"))]).boxed()
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let echo = Echo { released: watch::Sender::new(false) };
    let capabilities = AgentCapabilities { streaming: Some(true), ..Default::default() };
    let handler = DefaultRequestHandler::new(echo, InMemoryTaskStore::new()).with_capabilities(capabilities);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    axum::serve(listener, a2a_server::jsonrpc::jsonrpc_router(Arc::new(handler))).await
}
