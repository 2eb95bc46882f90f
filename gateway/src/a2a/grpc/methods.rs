//! The methods of `lf.a2a.v1.A2AService`. Each converts its request for the one service, and the answer back.

use std::sync::Arc;

use a2a_pb::{
    pbconv,
    proto::{self, a2a_service_server::A2aService},
};
use async_trait::async_trait;
use axum::http::HeaderMap;
use futures::{StreamExt, stream::BoxStream};
use hopgate_agent_cards::{Method, Version, v1};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tonic::{Request, Response, Status};

use crate::{
    a2a::{call::Call, service::Answer},
    auth::Identity,
    error::ApiError,
    state::Gateway,
};

type Reply<T> = Result<Response<T>, Status>;
type Events = BoxStream<'static, Result<proto::StreamResponse, Status>>;

/// Serves one authenticated call.
pub(super) struct Methods {
    pub(super) gateway: Arc<Gateway>,
    pub(super) identity: Identity,
    pub(super) headers: HeaderMap,
}

impl Methods {
    async fn perform(&self, method: Method, params: Value) -> Result<Answer, ApiError> {
        let Self { gateway, identity, headers } = self;
        let tenant = params.get("tenant").and_then(Value::as_str).unwrap_or(&gateway.directory.default_agent);
        let agent = Some(gateway.directory.find(tenant)?);
        Call { gateway, identity, agent, version: Version::V1, headers }.perform(method, params).await
    }

    async fn unary<T: DeserializeOwned, P>(
        &self,
        method: Method,
        params: Value,
        convert: fn(&T) -> P,
    ) -> Reply<P> {
        let result = match self.perform(method, params).await? {
            Answer::One(result) => result,
            Answer::Sent(result) => json!(result),
            Answer::Stream(_) => return Err(ApiError::internal(format!("{method:?} gave a stream")).into()),
        };
        Ok(Response::new(convert(&serde_json::from_value(result).map_err(ApiError::internal)?)))
    }

    async fn streaming(&self, method: Method, params: Value) -> Reply<Events> {
        let Answer::Stream(items) = self.perform(method, params).await? else {
            return Err(ApiError::internal(format!("{method:?} gave no stream")).into());
        };
        let events = items.map(|item| Ok(pbconv::to_proto_stream_response(&item?.event)));
        Ok(Response::new(events.boxed()))
    }
}

#[async_trait]
impl A2aService for Methods {
    type SendStreamingMessageStream = Events;
    type SubscribeToTaskStream = Events;

    async fn send_message(
        &self,
        request: Request<proto::SendMessageRequest>,
    ) -> Reply<proto::SendMessageResponse> {
        let params = send_params(request)?;
        self.unary(Method::Send, params, pbconv::to_proto_send_message_response).await
    }

    async fn send_streaming_message(&self, request: Request<proto::SendMessageRequest>) -> Reply<Events> {
        let params = send_params(request)?;
        self.streaming(Method::Stream, params).await
    }

    async fn get_task(&self, request: Request<proto::GetTaskRequest>) -> Reply<proto::Task> {
        let params = json!(pbconv::from_proto_get_task_request(request.get_ref()));
        self.unary(Method::GetTask, params, pbconv::to_proto_task).await
    }

    async fn list_tasks(&self, request: Request<proto::ListTasksRequest>) -> Reply<proto::ListTasksResponse> {
        let params = list_params(request.get_ref())?;
        self.unary(Method::ListTasks, params, pbconv::to_proto_list_tasks_response).await
    }

    async fn cancel_task(&self, request: Request<proto::CancelTaskRequest>) -> Reply<proto::Task> {
        let params = json!(pbconv::from_proto_cancel_task_request(request.get_ref()));
        self.unary(Method::Cancel, params, pbconv::to_proto_task).await
    }

    async fn subscribe_to_task(&self, request: Request<proto::SubscribeToTaskRequest>) -> Reply<Events> {
        let params = json!(pbconv::from_proto_subscribe_to_task_request(request.get_ref()));
        self.streaming(Method::Subscribe, params).await
    }

    async fn create_task_push_notification_config(
        &self,
        request: Request<proto::TaskPushNotificationConfig>,
    ) -> Reply<proto::TaskPushNotificationConfig> {
        let params = json!(pbconv::from_proto_task_push_notification_config(request.get_ref()));
        self.unary(Method::CreatePush, params, pbconv::to_proto_task_push_notification_config).await
    }

    async fn get_task_push_notification_config(
        &self,
        request: Request<proto::GetTaskPushNotificationConfigRequest>,
    ) -> Reply<proto::TaskPushNotificationConfig> {
        let params = json!(pbconv::from_proto_get_task_push_notification_config_request(request.get_ref()));
        self.unary(Method::GetPush, params, pbconv::to_proto_task_push_notification_config).await
    }

    async fn list_task_push_notification_configs(
        &self,
        request: Request<proto::ListTaskPushNotificationConfigsRequest>,
    ) -> Reply<proto::ListTaskPushNotificationConfigsResponse> {
        let params = json!(pbconv::from_proto_list_task_push_notification_configs_request(request.get_ref()));
        self.unary(Method::ListPush, params, pbconv::to_proto_list_task_push_notification_configs_response)
            .await
    }

    async fn delete_task_push_notification_config(
        &self,
        request: Request<proto::DeleteTaskPushNotificationConfigRequest>,
    ) -> Reply<()> {
        let params =
            json!(pbconv::from_proto_delete_task_push_notification_config_request(request.get_ref()));
        self.perform(Method::DeletePush, params).await?;
        Ok(Response::new(()))
    }

    async fn get_extended_agent_card(
        &self,
        request: Request<proto::GetExtendedAgentCardRequest>,
    ) -> Reply<proto::AgentCard> {
        let params = json!(pbconv::from_proto_get_extended_agent_card_request(request.get_ref()));
        self.unary(Method::ExtendedCard, params, pbconv::to_proto_agent_card).await
    }
}

/// Takes the request, so that its files are not held twice while the task runs.
fn send_params(request: Request<proto::SendMessageRequest>) -> Result<Value, ApiError> {
    Ok(json!(pbconv::from_proto_send_message_request(request.get_ref()).map_err(pbconv::invalid_request)?))
}

/// The library drops a filter or a page size that makes no sense, which would give the caller other tasks than it meant.
fn list_params(sent: &proto::ListTasksRequest) -> Result<Value, ApiError> {
    let request =
        v1::ListTasksRequest { page_size: sent.page_size, ..pbconv::from_proto_list_tasks_request(sent) };
    if request.status == Some(v1::TaskState::Unspecified) {
        return Err(ApiError::invalid(format!("`status` is {}, which is no `TaskState`", sent.status)));
    }
    if request.status_timestamp_after.is_some() != sent.status_timestamp_after.is_some() {
        return Err(ApiError::invalid("`statusTimestampAfter` is not a valid time"));
    }
    Ok(json!(request))
}
