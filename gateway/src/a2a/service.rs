//! The A2A operations, with the types of 1.0. Every binding and both versions end up here.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use hopgate_agent_cards::{
    Method, Version,
    v1::{
        A2AError, CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse, SendMessageRequest,
        SubscribeToTaskRequest, Task,
    },
};
use hopgate_dispatch::{Scope, Snapshot, TaskFilter};
use serde_json::{Value, json};

use super::{
    call::Call,
    params::read,
    parts,
    push::DEFAULT_ID,
    stream::{Items, Reader},
    wire,
};
use crate::{error::ApiError, telemetry};

/// How long a 0.3 send waits if it does not say whether to. That version leaves the default open:
/// some clients expect a quick task's answer, others a long task's id.
const UNDECIDED_WAIT: Duration = Duration::from_secs(1);
const PAGE_SIZES: std::ops::RangeInclusive<i32> = 1..=100;
const DEFAULT_PAGE_SIZE: i32 = 50;

pub(super) enum Answer {
    One(Value),
    /// The usual answer to a send. It is written with no [`Value`] in between.
    Sent(Box<Sent>),
    Stream(Items),
}

#[derive(serde::Serialize)]
pub(super) struct Sent {
    task: Task,
}

impl Call<'_> {
    pub(super) async fn perform(&self, method: Method, params: Value) -> Result<Answer, ApiError> {
        let (dispatcher, caller) = (&self.gateway.dispatcher, &self.identity.caller);
        Ok(Answer::One(match method {
            Method::Send => return self.send(read(params)?).await,
            Method::Stream => {
                let slot = self.identity.open_stream()?;
                let (snapshot, history_length) = self.submit(read(params)?).await?;
                return Ok(Answer::Stream(self.stream(snapshot, Reader::Sender, history_length, slot)));
            }
            Method::Subscribe => return self.subscribe(read(params)?).await.map(Answer::Stream),
            Method::GetTask => {
                let GetTaskRequest { id, history_length, .. } = read(params)?;
                let history_length = length(history_length)?;
                json!(wire::task(self.checked(dispatcher.task(caller, &id).await)?, history_length))
            }
            Method::Cancel => {
                let CancelTaskRequest { id, .. } = read(params)?;
                json!(wire::task(self.checked(dispatcher.cancel(caller, &id).await)?, None))
            }
            Method::ListTasks => json!(self.list(read(params)?).await?),
            Method::CreatePush => Box::pin(self.create_push(read(params)?)).await?,
            Method::GetPush => self.get_push(read(params)?).await?,
            Method::ListPush => self.list_push(read(params)?).await?,
            Method::DeletePush => self.delete_push(read(params)?).await?,
            Method::ExtendedCard => self.gateway.directory.extended(self.agent()?, caller, self.version)?,
        }))
    }

    pub(super) async fn retry(&self, id: &str) -> Result<Task, ApiError> {
        Ok(wire::task(self.checked(self.gateway.dispatcher.retry(&self.identity.caller, id).await)?, None))
    }

    pub(super) async fn steer(
        &self,
        id: &str,
        text: &str,
        message_id: Option<&str>,
    ) -> Result<Task, ApiError> {
        let steered =
            self.gateway.dispatcher.steer(&self.identity.caller, id, text, message_id.map(Into::into)).await;
        Ok(wire::task(self.checked(steered)?, None))
    }

    pub(super) async fn hand_over(&self, id: &str, agent: &str) -> Result<Task, ApiError> {
        let handed = self.gateway.dispatcher.hand_over(&self.identity.caller, id, agent).await;
        Ok(wire::task(self.checked(handed)?, None))
    }

    async fn send(&self, request: SendMessageRequest) -> Result<Answer, ApiError> {
        let at_once =
            request.configuration.as_ref().and_then(|configuration| configuration.return_immediately);
        let (admitted, history_length) = self.submit(request).await?;
        let dispatcher = &self.gateway.dispatcher;
        let snapshot = match (at_once, self.version) {
            (Some(true), _) => admitted,
            (None, Version::V03) => {
                match tokio::time::timeout(UNDECIDED_WAIT, dispatcher.finished(admitted.clone())).await {
                    Ok(Ok(finished)) => finished,
                    _ => dispatcher.task(&self.identity.caller, &admitted.task.id).await.unwrap_or(admitted),
                }
            }
            _ => self.checked(dispatcher.finished(admitted).await)?,
        };
        Ok(match wire::bare_message(&snapshot) {
            Some(message) => Answer::One(json!({ "message": message })),
            None => Answer::Sent(Box::new(Sent { task: wire::task(snapshot, history_length) })),
        })
    }

    async fn submit(&self, send: SendMessageRequest) -> Result<(Snapshot, Option<usize>), ApiError> {
        // Dispatch checks this too, but only after we would have fetched the message's links.
        self.require(Scope::Execute)?;
        let (history_length, webhook) = send.configuration.map_or((None, None), |configuration| {
            (configuration.history_length, configuration.task_push_notification_config)
        });
        let history_length = length(history_length)?;
        let mut request = parts::request(self.gateway, self.agent()?, send.message).await?;
        request.traceparent = telemetry::traceparent(self.headers);
        request.tracestate = telemetry::tracestate(self.headers);
        if let Some(webhook) = webhook {
            request.push = Some(Box::pin(self.vetted_push(webhook, DEFAULT_ID)).await?.0);
        }
        Ok((
            self.checked(self.gateway.dispatcher.submit(&self.identity.caller, request).await)?,
            history_length,
        ))
    }

    async fn subscribe(&self, request: SubscribeToTaskRequest) -> Result<Items, ApiError> {
        let slot = self.identity.open_stream()?;
        let snapshot =
            self.checked(self.gateway.dispatcher.task_to_follow(&self.identity.caller, &request.id).await)?;
        let state = snapshot.task.state;
        if state.is_settled() {
            return Err(A2AError::unsupported_operation(format!(
                "the task is already {state}, so it has no stream; get it instead"
            ))
            .into());
        }
        Ok(self.stream(snapshot, Reader::Subscriber, None, slot))
    }

    async fn list(&self, request: ListTasksRequest) -> Result<ListTasksResponse, ApiError> {
        let (page_size, history_length) =
            (request.page_size.unwrap_or(DEFAULT_PAGE_SIZE), length(request.history_length)?);
        if !PAGE_SIZES.contains(&page_size) {
            return Err(ApiError::invalid(format!(
                "`pageSize` must be from {} to {}",
                PAGE_SIZES.start(),
                PAGE_SIZES.end()
            )));
        }
        let mut filter = TaskFilter::default();
        filter.agent = self.agent.map(|agent| agent.card.name.clone());
        filter.context = request.context_id.filter(|id| !id.is_empty());
        filter.state =
            wire::STATES.into_iter().find(|pair| Some(&pair.1) == request.status.as_ref()).map(|pair| pair.0);
        filter.updated_since =
            request.status_timestamp_after.map(|at| (at.timestamp_micros() + 999).div_euclid(1000));
        filter.after =
            request.page_token.filter(|token| !token.is_empty()).map(|token| cursor(&token)).transpose()?;
        filter.limit = page_size.unsigned_abs();
        let page = self.gateway.dispatcher.list_briefly(
            &self.identity.caller,
            filter,
            request.include_artifacts == Some(true),
            history_length.unwrap_or(usize::MAX),
        );
        let page = self.checked(page.await)?;
        Ok(ListTasksResponse {
            tasks: page.tasks.into_iter().map(|snapshot| wire::task(snapshot, history_length)).collect(),
            next_page_token: page.next.map(|next| BASE64.encode(json!(next).to_string())).unwrap_or_default(),
            page_size,
            total_size: page.total.try_into().unwrap_or(i32::MAX),
        })
    }
}

fn length(history_length: Option<i32>) -> Result<Option<usize>, ApiError> {
    history_length
        .map(usize::try_from)
        .transpose()
        .map_err(|_| ApiError::invalid("`historyLength` cannot be negative"))
}

fn cursor(token: &str) -> Result<(i64, String), ApiError> {
    let cursor = BASE64.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok());
    cursor.ok_or_else(|| {
        ApiError::invalid("`pageToken` is not one that this server gave; leave it out to start again")
    })
}
