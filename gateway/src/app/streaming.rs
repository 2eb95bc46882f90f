//! Takes a connection from hyper for as long as it carries a stream of events.
//!
//! Hyper keeps two buffers of 8 KiB for each connection, and a stream mostly waits. So hyper sends the response's head
//! and is dropped, the chunks are written here, and the socket then goes to a new hyper connection.

use std::{
    convert::Infallible,
    io::{self, IoSlice, Write},
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes},
    http::{Method, Version, header},
    response::Response,
};
use futures::{FutureExt, StreamExt};
use hyper::{
    Request,
    body::{Body as _, Incoming},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
};

use crate::sse::EventStream;

/// Events that are ready together go into one write, until it has this many bytes.
const FULL_WRITE: usize = 32 << 10;

/// Passes a stream's body from the service to the connection's task. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Handover(Arc<Mutex<Handed>>);

#[derive(Default)]
struct Handed {
    body: Option<Body>,
    is_head_sent: bool,
}

impl Handover {
    /// Whether a stream in answer to this would be chunked, and leave the connection ready for the next request.
    pub(super) fn suits(request: &Request<Incoming>) -> bool {
        let keeps_alive = |value: &header::HeaderValue| value.as_bytes().eq_ignore_ascii_case(b"keep-alive");
        let is_read_whole = request.method() == Method::POST
            || (request.method() == Method::GET && request.body().is_end_stream());
        is_read_whole
            && request.version() == Version::HTTP_11
            && request.headers().get_all(header::CONNECTION).iter().all(keeps_alive)
    }

    /// Gives a stream of events a body that never yields. Hyper polls it once the head is in its buffer.
    pub(super) fn intercept(self, response: Response) -> Response {
        if response.extensions().get::<EventStream>().is_none() {
            return response;
        }
        response.map(|body| {
            let mut body = Some(body);
            Body::from_stream(futures::stream::poll_fn(move |_| {
                if body.is_some() {
                    self.handed().body = body.take();
                }
                Poll::<Option<Result<Bytes, Infallible>>>::Pending
            }))
        })
    }

    /// The stream's body, once hyper has nothing left to write.
    pub(super) fn take(&self) -> Option<Body> {
        let mut handed = self.handed();
        std::mem::take(&mut handed.is_head_sent).then(|| handed.body.take()).flatten()
    }

    fn handed(&self) -> MutexGuard<'_, Handed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A socket that notices when hyper flushes it, which hyper does only with an empty buffer.
pub(super) struct Socket {
    pub(super) stream: TcpStream,
    pub(super) handover: Handover,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        let mut handed = self.handover.handed();
        handed.is_head_sent = handed.body.is_some();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// Sends a body in chunks, with the empty one that ends it. `None` if the reader has left or the body has failed.
pub(super) async fn send(stream: &mut TcpStream, body: Body) -> Option<()> {
    let (mut events, mut has_next_request) = (body.into_data_stream().fuse(), false);
    loop {
        let mut byte = [0];
        let mut event = tokio::select! {
            biased;
            event = events.next() => Some(event),
            peeked = stream.peek(&mut byte), if !has_next_request => {
                peeked.ok().filter(|size| *size > 0)?;
                has_next_request = true;
                continue;
            }
        };
        let mut chunks = Vec::new();
        while let Some(Some(data)) = event {
            let data = data.ok()?;
            if !data.is_empty() {
                write!(chunks, "{:X}\r\n", data.len()).ok()?;
                chunks.extend_from_slice(&data);
                chunks.extend_from_slice(b"\r\n");
            }
            event = if chunks.len() < FULL_WRITE { events.next().now_or_never() } else { None };
        }
        if events.is_done() {
            chunks.extend_from_slice(b"0\r\n\r\n");
            return stream.write_all(&chunks).await.ok();
        }
        stream.write_all(&chunks).await.ok()?;
    }
}
