//! The gRPC binding of A2A 1.0. A request's `tenant` names the agent.
//!
//! A call is authenticated, and its body read and measured, as on the other bindings. Only then does tonic decode it.

mod methods;
mod size;
mod status;

use std::sync::Arc;

use a2a_pb::proto::a2a_service_server::A2aServiceServer;
use axum::{
    body::Body,
    extract::{Path, Request, State},
    http::{self, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use hopgate_agent_cards::{Method, Version, v1::A2AError};
use tonic::{Status, codegen::Service};

use self::methods::Methods;
use super::negotiation::{confirm_extension, named_version};
use crate::{body, error::ApiError, state::Gateway};

pub(super) const ROUTE: &str = "/lf.a2a.v1.A2AService/{method}";

pub(super) async fn handle(
    State(gateway): State<Arc<Gateway>>,
    Path(method): Path<String>,
    request: Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    check_transport(&head)?;
    let response = match answer(gateway, &method, &head, body).await {
        Ok(response) => response,
        Err(error) => Status::from(error).into_http(),
    };
    Ok(confirm_extension(&head.headers, response))
}

/// These refusals are plain HTTP, as whoever gets them could not read a gRPC status.
fn check_transport(head: &Parts) -> Result<(), ApiError> {
    let declared = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = declared.and_then(|value| value.split(';').next()).unwrap_or_default().trim();
    if !["application/grpc", "application/grpc+proto"]
        .iter()
        .any(|ours| ours.eq_ignore_ascii_case(media_type))
    {
        let message = "this path takes `Content-Type: application/grpc`; send JSON to `/agents/NAME`";
        return Err(ApiError::http(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    if head.version != http::Version::HTTP_2 {
        let message = "gRPC needs HTTP/2, also from a proxy to the gateway; in nginx, use `grpc_pass`";
        return Err(ApiError::http(StatusCode::HTTP_VERSION_NOT_SUPPORTED, message));
    }
    Ok(())
}

async fn answer(gateway: Arc<Gateway>, name: &str, head: &Parts, body: Body) -> Result<Response, ApiError> {
    let identity = gateway.auth.authenticate(&head.headers).await?;
    let body = body::read(&head.headers, body, gateway.limits).await?;
    let Some((method, Version::V1)) = Method::parse(name) else {
        return Err(A2AError::method_not_found(&format!("{name:.100}")).into());
    };
    named_version(head)?;
    size::check(method, &body)?;
    let methods = Methods { gateway, identity, headers: head.headers.clone() };
    let mut server = A2aServiceServer::new(methods).max_decoding_message_size(body.len());
    let Ok(response) = server.call(Request::from_parts(head.clone(), Body::from(body))).await;
    Ok(response.into_response())
}
