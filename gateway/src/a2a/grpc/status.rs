//! A refusal as a gRPC status, with `google.rpc` details.

use std::{collections::HashMap, time::Duration};

use axum::http::{HeaderMap, header};
use hopgate_agent_cards::v1::{PROTOCOL_DOMAIN, error_code, error_reason};
use tonic::{Code, Status, metadata::MetadataMap};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::ApiError;

/// The message travels twice, once percent-encoded, and clients take 8 KiB of metadata.
const MESSAGE_SIZE: usize = 1500;

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let headers = HeaderMap::from_iter(error.header().cloned());
        let mut details = ErrorDetails::new();
        if error.is_protocol() {
            details.set_error_info(
                error_reason(error.code),
                PROTOCOL_DOMAIN,
                HashMap::<String, String>::new(),
            );
        }
        if let Some(seconds) =
            headers.get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok())
        {
            details.set_retry_info(Some(Duration::from_secs(seconds)));
        }
        let start = error.message.char_indices().take_while(|(at, _)| *at < MESSAGE_SIZE);
        let message = String::from_iter(start.map(|(_, letter)| letter));
        Self::with_error_details_and_metadata(
            code(&error),
            message,
            details,
            MetadataMap::from_headers(headers),
        )
    }
}

fn code(error: &ApiError) -> Code {
    match (error.status().as_u16(), error.code) {
        (_, error_code::TASK_NOT_CANCELABLE) => Code::FailedPrecondition,
        // As specification 1.0.0 has them, and the conformance kit with it. Clients read the reason.
        (_, error_code::UNSUPPORTED_OPERATION | error_code::VERSION_NOT_SUPPORTED) | (501, _) => {
            Code::Unimplemented
        }
        (401, _) => Code::Unauthenticated,
        (403, _) => Code::PermissionDenied,
        (404, _) => Code::NotFound,
        (408, _) => Code::DeadlineExceeded,
        (413 | 429, _) => Code::ResourceExhausted,
        (503, _) => Code::Unavailable,
        (500.., _) => Code::Internal,
        _ => Code::InvalidArgument,
    }
}
