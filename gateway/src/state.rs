//! What every request handler works with. It is immutable: a reload makes a new one.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use hopgate_agent_cards::v1::{A2AError, error_code};
use hopgate_dispatch::{Dispatcher, Error};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{
    auth::{Authenticator, Identity},
    config::{ConnectionLimits, Reloaded},
    directory::Directory,
    error::ApiError,
    outbound::Outbound,
};

const TRY_AGAIN: Duration = Duration::from_secs(5);

/// Asks for a reload, and gets what has changed or why nothing has.
pub(crate) type ReloadRequest = oneshot::Sender<Result<Reloaded, String>>;

pub(crate) struct Gateway {
    pub(crate) dispatcher: Dispatcher,
    pub(crate) auth: Authenticator,
    /// What clients are told to ask their issuer for. Empty for the gateway's own scopes.
    pub(crate) advertised_scopes: Vec<String>,
    pub(crate) directory: Directory,
    pub(crate) outbound: Arc<Outbound>,
    pub(crate) limits: ConnectionLimits,
    /// Whether only this machine can reach it: on loopback, with no proxy in front.
    pub(crate) is_local: bool,
    /// Ends the streams that are still open when dispatch has stopped.
    pub(crate) closing: CancellationToken,
    /// Closed unless `hopgate serve` runs this gateway.
    pub(crate) reloads: mpsc::Sender<ReloadRequest>,
}

impl Gateway {
    /// Dispatch's error as the answer to a request.
    pub(crate) fn refusal(&self, error: Error) -> ApiError {
        let message = error.to_string();
        match error {
            Error::MissingScope(scope) => self.auth.missing_scope(scope),
            Error::Forbidden(_) => ApiError::http(StatusCode::FORBIDDEN, message),
            Error::UnknownAgent(_) => ApiError::http(StatusCode::NOT_FOUND, message),
            Error::NotFound(_) => A2AError::new(error_code::TASK_NOT_FOUND, message).into(),
            Error::Invalid(_) => ApiError::invalid(message),
            Error::WrongState(_) => A2AError::unsupported_operation(message).into(),
            Error::NotCancelable(_) => A2AError::new(error_code::TASK_NOT_CANCELABLE, message).into(),
            Error::QueueFull(_) => {
                ApiError::http(StatusCode::TOO_MANY_REQUESTS, message).retry_after(TRY_AGAIN)
            }
            Error::Unavailable(_) => {
                ApiError::http(StatusCode::SERVICE_UNAVAILABLE, message).retry_after(TRY_AGAIN)
            }
            Error::Ledger(_) => {
                tracing::warn!("a request was refused: {message}");
                ApiError::http(StatusCode::SERVICE_UNAVAILABLE, message).retry_after(TRY_AGAIN)
            }
            _ => ApiError::internal(message),
        }
    }
}

impl FromRequestParts<Arc<Gateway>> for Identity {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, ApiError> {
        gateway.auth.authenticate(&head.headers).await
    }
}
