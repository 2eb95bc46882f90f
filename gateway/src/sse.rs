//! Server-sent events, as every door sends them.

use std::time::Duration;

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures::{Stream, StreamExt};

/// The Python clients give up after five silent seconds.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(2);

pub(crate) fn server_sent(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, std::convert::Infallible>))
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // Without this, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], events).into_response()
}
