//! The listening socket and its connections.
//!
//! Anyone can connect without a token, so a connection that sends no request is closed after a while.

use std::{io, net::SocketAddr, sync::Arc};

use arc_swap::ArcSwap;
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
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::doors::Doors;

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
async fn serve_connection(stream: TcpStream, doors: Arc<ArcSwap<Doors>>, closing: CancellationToken) {
    let limits = doors.load().gateway.limits;
    // Events are small, and Nagle's algorithm would hold each back for the last one's acknowledgement.
    let _ = stream.set_nodelay(true);
    // The kernel then drops a reader that takes nothing, which frees its stream.
    let stall = i32::try_from(limits.slow_reader.as_millis()).unwrap_or(i32::MAX);
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, stall.unsigned_abs());
    // Looked up for each request, so that a reload reaches open connections too.
    let service = service_fn(move |request: Request<Incoming>| {
        TowerToHyperService::new(doors.load().routes.clone()).call(request)
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.slow_sender)
        .max_buf_size(BUFFER_SIZE)
        .serve_connection(TokioIo::new(stream), service);
    if closing.run_until_cancelled(&mut connection).await.is_none() {
        std::pin::Pin::new(&mut connection).graceful_shutdown();
        let _ = connection.await;
    }
}

/// The usual soft limit of 1,024 open files is less than one client's streams.
fn allow_many_connections() {
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < OPEN_FILES) {
        limit.current = Some(limit.maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES));
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
