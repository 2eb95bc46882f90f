//! HTTP/2 connections, which gRPC needs and every other route takes too.
//!
//! The kernel cannot see a reader that stalls on one stream, and hyper has no limit on idle connections. So each
//! stream runs in a task of ours, which is counted and timed.

use std::{
    cell::Cell,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use arc_swap::ArcSwap;
use axum::{
    body::{Body, Bytes},
    http::{HeaderValue, header},
};
use futures::TryFutureExt;
use hyper::{
    Request,
    body::{Frame, Incoming, SizeHint},
    rt::Executor,
    server::conn::http2,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpStream, sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::doors::Doors;
use crate::config::ConnectionLimits;

/// How a client's preface starts. No HTTP/1 request does.
const PREFACE: &[u8; 4] = b"PRI ";
const PREFACE_POLL: Duration = Duration::from_millis(50);
/// Above the default `streams_per_client`, so that a client with all of those open can still cancel a task.
const MOST_STREAMS: u32 = 1024;
const HEADERS_SIZE: u32 = 128 << 10;
/// A gRPC stream has no keep-alive comments, and load balancers drop a connection that is silent for a minute.
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// A response goes to hyper in pieces of this size, so that a reader's progress shows.
const PIECE: usize = 16 << 10;

tokio::task_local! {
    /// Since when hyper has held a piece of this task's response without asking for the next.
    static UNSENT_SINCE: Cell<Option<Instant>>;
}

/// Whether the client opens with HTTP/2. It reads nothing. `None` if the client has left.
pub(super) async fn is_spoken(stream: &TcpStream) -> Option<bool> {
    let mut start = [0; PREFACE.len()];
    loop {
        let size = stream.peek(&mut start).await.ok().filter(|size| *size > 0)?;
        if size == PREFACE.len() || !PREFACE.starts_with(start.get(..size)?) {
            return Some(start == *PREFACE);
        }
        // A socket with bytes in it is always readable, so there is no event to wait for.
        tokio::time::sleep(PREFACE_POLL).await;
    }
}

pub(super) async fn serve(
    stream: TcpStream,
    doors: Arc<ArcSwap<Doors>>,
    limits: ConnectionLimits,
    closing: CancellationToken,
) {
    let service = service_fn(move |mut request: Request<Incoming>| {
        // HTTP/2 names the host in `:authority`, and handlers look for it in `Host`.
        if let Some(host) =
            request.uri().authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok())
        {
            request.headers_mut().insert(header::HOST, host);
        }
        // Looked up for each request, so that a reload reaches open connections too.
        let answer = TowerToHyperService::new(doors.load().routes.clone()).call(request);
        answer.map_ok(|response| response.map(|body| Pieces { body, rest: Bytes::new() }))
    });
    let streams = Streams { open: watch::Sender::new(0), slow_reader: limits.slow_reader };
    let connection = http2::Builder::new(streams.clone())
        .timer(TokioTimer::new())
        .max_concurrent_streams(MOST_STREAMS)
        .max_header_list_size(HEADERS_SIZE)
        .max_send_buf_size(4 * PIECE)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(limits.slow_reader)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        () = closing.cancelled() => {}
        () = streams.idle_for(limits.slow_sender) => {}
    }
    // Sends GOAWAY, and then waits for the open streams and for the client's answer, which may never come.
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        _ = connection => {}
        () = streams.idle_for(limits.slow_sender) => {}
    }
}

/// Runs the streams of one connection.
#[derive(Clone)]
struct Streams {
    open: watch::Sender<usize>,
    slow_reader: Duration,
}

impl Streams {
    /// Resolves once no stream has been open for `time`.
    async fn idle_for(&self, time: Duration) {
        let mut open = self.open.subscribe();
        while open.wait_for(|open| *open == 0).await.is_ok() {
            if tokio::time::timeout(time, open.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        self.open.send_modify(|open| *open += 1);
        let (counted, patience) = (OpenStream(self.open.clone()), self.slow_reader);
        tokio::spawn(UNSENT_SINCE.scope(Cell::new(None), async move {
            let (_counted, mut stream, mut timer) =
                (counted, pin!(stream), pin!(tokio::time::sleep(patience)));
            // A stream that is dropped is reset, and the connection's others go on.
            std::future::poll_fn(|context| {
                match (stream.as_mut().poll(context), UNSENT_SINCE.with(Cell::get)) {
                    (Poll::Pending, Some(since)) => {
                        timer.as_mut().reset(since + patience);
                        timer.as_mut().poll(context)
                    }
                    (sent, _) => sent,
                }
            })
            .await;
        }));
    }
}

/// Counts as an open stream until it is dropped.
struct OpenStream(watch::Sender<usize>);

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.send_modify(|open| *open -= 1);
    }
}

/// A response's body in small pieces. Hyper asks for one only when the reader has made room for the last.
struct Pieces {
    body: Body,
    rest: Bytes,
}

impl hyper::body::Body for Pieces {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let note = |time| UNSENT_SINCE.try_with(|since| since.set(time)).unwrap_or_default();
        note(None);
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)?).map(Frame::into_data) {
                Some(Ok(data)) => self.rest = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        note(Some(Instant::now()));
        let size = self.rest.len().min(PIECE);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(size)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let whole = self.body.size_hint().exact().map(|size| size + self.rest.len() as u64);
        whole.map(SizeHint::with_exact).unwrap_or_default()
    }
}
