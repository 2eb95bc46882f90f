//! Server-sent events, as every door sends them.

use std::time::Duration;

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures::{Stream, StreamExt};

/// The Python clients give up after five silent seconds.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// Marks a response whose connection needs no buffers while it waits for events.
#[derive(Clone, Copy)]
pub(crate) struct EventStream;

/// A handler that answers a `POST` with this must have read the request's body to its end.
pub(crate) fn server_sent(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, std::convert::Infallible>))
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // Without this, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], axum::Extension(EventStream), events).into_response()
}
