//! The listening socket and its HTTP/1 connections. One that opens with HTTP/2 goes to [`http2`].
//!
//! Anyone can connect without a token, so a connection that sends no request is closed after a while.

use std::{
    io,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use arc_swap::ArcSwap;
use axum::body::Body;
use futures::{FutureExt, TryFutureExt};
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    doors::Doors,
    http2,
    streaming::{self, Handover, Socket},
};
use crate::config::ConnectionLimits;

const BACKLOG: u32 = 4096;
const OPEN_FILES: u64 = 65_536;
/// Also the most that a request's headers can take.
const BUFFER_SIZE: usize = 128 << 10;

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    allow_many_connections();
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `closing`, then waits for the answers that are under way.
pub(super) async fn serve(mut listener: TcpListener, doors: Arc<ArcSwap<Doors>>, closing: CancellationToken) {
    let connections = TaskTracker::new();
    // Axum's `accept` waits out errors such as too many open files.
    while let Some((stream, _)) =
        closing.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
    {
        connections.spawn(serve_connection(stream, Arc::clone(&doors), closing.clone()));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// A connection keeps the time limits that it was opened with.
async fn serve_connection(mut stream: TcpStream, doors: Arc<ArcSwap<Doors>>, closing: CancellationToken) {
    let limits = doors.load().gateway.limits;
    // Events are small, and Nagle's algorithm would hold each back for the last one's acknowledgement.
    let _ = stream.set_nodelay(true);
    // The kernel then drops a reader that takes nothing, which frees its stream.
    let stall = i32::try_from(limits.slow_reader.as_millis()).unwrap_or(i32::MAX);
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, stall.unsigned_abs());
    let opening =
        Box::pin(closing.run_until_cancelled(timeout(limits.slow_sender, http2::is_spoken(&stream))));
    let Some(Ok(Some(is_http2))) = opening.await else { return };
    if is_http2 {
        return Box::pin(http2::serve(stream, doors, limits, closing)).await;
    }
    // Boxed, so that a connection that carries a stream is rid of this future's memory too.
    while let Some((socket, body, is_reusable)) =
        Box::pin(serve_requests(stream, &doors, limits, &closing)).await
    {
        stream = socket;
        if streaming::send(&mut stream, body).await.is_none() || !is_reusable || closing.is_cancelled() {
            return;
        }
    }
}

/// Answers requests until one gets a stream of events. Gives that stream, whose head is sent, and whether another
/// request may follow it.
async fn serve_requests(
    stream: TcpStream,
    doors: &Arc<ArcSwap<Doors>>,
    limits: ConnectionLimits,
    closing: &CancellationToken,
) -> Option<(TcpStream, Body, bool)> {
    let (doors, handover) = (Arc::clone(doors), Handover::default());
    let (socket, offered) = (Socket { stream, handover: handover.clone() }, handover.clone());
    let service = service_fn(move |request: Request<Incoming>| {
        let handover = Handover::suits(&request).then(|| offered.clone());
        // Looked up for each request, so that a reload reaches open connections too.
        let answer = TowerToHyperService::new(doors.load().routes.clone()).call(request);
        answer.map_ok(|response| match handover {
            Some(handover) => handover.intercept(response),
            None => response,
        })
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.slow_sender)
        .max_buf_size(BUFFER_SIZE)
        .serve_connection(TokioIo::new(socket), service);
    let mut closed = pin!(closing.cancelled().fuse());
    let served = std::future::poll_fn(|context| {
        if closed.poll_unpin(context).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
        }
        match connection.poll_unpin(context) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending => handover.take().map_or(Poll::Pending, |body| Poll::Ready(Some(body))),
        }
    });
    let body = served.await?;
    let parts = connection.into_parts();
    // A pipelined request that hyper has read goes with its buffer. HTTP has the client send it again.
    Some((parts.io.into_inner().stream, body, parts.read_buf.is_empty()))
}

/// The usual soft limit of 1,024 open files is less than one client's streams.
fn allow_many_connections() {
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < OPEN_FILES) {
        limit.current = Some(limit.maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES));
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
