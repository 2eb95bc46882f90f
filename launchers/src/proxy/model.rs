//! The key proxy: passes a CLI's model calls on with the real key in place of its dummy.
//!
//! It sees each status, so it knows of a refused key or a used-up quota long before the CLI gives up.

mod meter;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use tokio::sync::Semaphore;

use self::meter::{Meter, Traced};
use super::{Request, Response, end_to_end, plain};
use crate::{
    FailureKind, ModelCall,
    endpoint::{Endpoint, Rejection},
    readers::Report,
    watch::{RETRY_WINDOW, SERVER_RETRY_WINDOW},
};

/// What a CLI holds in place of its key.
pub(crate) const DUMMY_KEY: &str = "hopgate-dummy-key";
/// The real key goes into no other header, since a server may echo any other.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
/// Bytes of requests that one turn may have kept, to send again after a `Retry-After`. Others are streamed.
const KEPT_BYTES: usize = 32 << 20;

pub(crate) struct Model {
    endpoint: Endpoint,
    /// Whether the CLI sends its own login, which passes as it is.
    own_login: bool,
    reports_calls: bool,
    kept: Semaphore,
}

impl Model {
    pub(crate) fn new(endpoint: Endpoint, own_login: bool, reports_calls: bool) -> Self {
        Self { endpoint, own_login, reports_calls, kept: Semaphore::new(KEPT_BYTES) }
    }

    pub(super) async fn forward(&self, request: Request, path: &str, report: &Report) -> Response {
        let (head, body) = request.into_parts();
        let url = self.endpoint.url(path, head.uri.query());
        let Some(url) = url.filter(|_| head.method != Method::TRACE) else {
            report.refused("A request that is no model call was refused the agent's key.");
            return plain(StatusCode::FORBIDDEN, "only model calls below `base_url` pass here");
        };
        // CLIs also probe with GET, and such a failure means nothing.
        let is_call = head.method == Method::POST;
        let _requesting = is_call.then(|| report.watch.requesting());
        let call = (is_call && self.reports_calls).then(|| ModelCall::begin(&url)).flatten();
        let mut traced = Traced::new(call, report);

        let mut upstream = reqwest::Request::new(head.method, url);
        *upstream.headers_mut() = self.with_real_key(end_to_end(head.headers));
        let size = body.size_hint().exact().and_then(|size| u32::try_from(size).ok());
        let kept = size.and_then(|size| self.kept.try_acquire_many(size).ok());
        *upstream.body_mut() = Some(match kept {
            Some(_) => match body.collect().await {
                Ok(body) => body.to_bytes().into(),
                Err(_) => return plain(StatusCode::BAD_REQUEST, "the request broke off"),
            },
            None => reqwest::Body::wrap(body),
        });

        traced.update(|call| call.read_request(&upstream));

        let on_wait = |note: String| {
            report.watch.active();
            report.progress(&note);
        };
        match self.endpoint.send(upstream, on_wait).await {
            Ok(answer) => {
                if is_call {
                    report.watch.answered();
                }
                traced.update(|call| call.error = None);
                stream(answer, is_call, report, traced)
            }
            Err(rejection) => {
                traced.update(|call| call.error = Some(rejection.word()));
                if let Some(retry_window) = self.retry_window(&rejection, report).filter(|_| is_call) {
                    report.progress(&format!("A model call failed: {}", rejection.trouble.message));
                    report.watch.refused(rejection.trouble, retry_window);
                }
                let mut response = plain(rejection.status, rejection.body);
                *response.headers_mut() = end_to_end(rejection.headers);
                response.headers_mut().remove(header::CONTENT_LENGTH);
                response
            }
        }
    }

    fn with_real_key(&self, mut headers: HeaderMap) -> HeaderMap {
        // An error must be readable, to be masked and understood.
        headers.remove(header::ACCEPT_ENCODING);
        if self.own_login {
            return headers;
        }
        for name in KEY_HEADERS {
            let scheme = if name == "authorization" { "Bearer " } else { "" };
            let key = headers.remove(name).and(self.endpoint.key());
            if let Some(mut value) = key.and_then(|key| HeaderValue::try_from(format!("{scheme}{key}")).ok())
            {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        headers
    }

    /// How long the CLI may go on trying. `None` for an error that is the CLI's own to handle.
    fn retry_window(&self, rejection: &Rejection, report: &Report) -> Option<Duration> {
        let Rejection { status, trouble, .. } = rejection;
        Some(match trouble.kind {
            // A key stays wrong, whereas a login may be refreshed.
            FailureKind::Login if *status == StatusCode::UNAUTHORIZED && !self.own_login => Duration::ZERO,
            FailureKind::Quota if rejection.waited_out || trouble.is_lasting() => Duration::ZERO,
            FailureKind::Login | FailureKind::Quota if matches!(status.as_u16(), 401 | 402 | 429) => {
                RETRY_WINDOW
            }
            FailureKind::Login | FailureKind::Quota => SERVER_RETRY_WINDOW,
            _ if rejection.unreachable && !report.watch.model_answered() => RETRY_WINDOW,
            _ if status.is_server_error() => SERVER_RETRY_WINDOW,
            FailureKind::Error
            | FailureKind::Timeout
            | FailureKind::Limit
            | FailureKind::Sandbox
            | FailureKind::Environment => return None,
        })
    }
}

fn stream(answer: reqwest::Response, is_call: bool, report: &Report, traced: Traced) -> Response {
    let mut response = plain(answer.status(), "");
    *response.headers_mut() = end_to_end(answer.headers().clone());
    let kind = answer.headers().get(header::CONTENT_TYPE);
    let is_json = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    let mut meter = is_call.then(|| Meter::new(is_json, report.clone(), traced));
    let watch = report.watch.clone();
    let passing = move |piece: &reqwest::Result<bytes::Bytes>| match piece {
        Ok(bytes) => {
            // Some CLIs print nothing until the model has finished.
            watch.recovered();
            meter.iter_mut().for_each(|meter| meter.feed(bytes));
        }
        Err(_) => meter.iter_mut().for_each(Meter::broke_off),
    };
    let frames = answer.bytes_stream().inspect(passing).map_ok(Frame::data);
    *response.body_mut() = BodyExt::map_err(StreamBody::new(frames), Into::into).boxed_unsync();
    response
}
