//! The listener's HTTP/2: the usual routes over it, and its limits on slow and idle connections.

use axum::body::Body;
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::ECHO;
use crate::support::*;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const EMPTY_SETTINGS: &[u8] = &[0, 0, 0, 4, 0, 0, 0, 0, 0];
const GOAWAY: u8 = 7;

async fn socket(gateway: &Gateway) -> TcpStream {
    TcpStream::connect(gateway.url.trim_start_matches("http://")).await.unwrap()
}

/// One connection, on which a stream takes 16 KiB more than is read of it.
struct Connection(http2::SendRequest<Body>);

impl Connection {
    async fn to(gateway: &Gateway) -> Self {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        let handshake =
            builder.initial_stream_window_size(16 << 10).handshake(TokioIo::new(socket(gateway).await));
        let (sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    async fn post(&mut self, agent: &Agent, path: &str, body: Value) -> Response<Incoming> {
        let request = Request::post(format!("{}/{path}", agent.url))
            .header("authorization", format!("Bearer {}", agent.token))
            .body(body.to_string().into());
        in_time("a response", self.0.send_request(request.unwrap())).await.unwrap()
    }

    async fn stream(&mut self, agent: &Agent, text: &str) -> Stream {
        let response = self.post(agent, "message:stream", json!({ "message": Message::new(text).0 })).await;
        Stream::new(response.map(reqwest::Body::wrap).into())
    }
}

#[tokio::test]
async fn a_silent_stream_outlives_the_limits_beside_one_that_is_reset_for_not_being_read() {
    let limits = "[limits]\nslow_reader_timeout = \"3s\"\nstreams_per_client = 2\n";
    let gateway = Gateway::start(&(limits.to_owned() + &shell("sh"))).await;
    let (sh, mut connection, gate) = (gateway.agent("sh"), Connection::to(&gateway).await, Gate::closed());
    let mut silent = connection.stream(&sh, &format!("echo one; {}; seq 2 30000", gate.wait())).await;
    silent.read_until("words from a task that still runs", |stream| stream.reply() == "one").await;
    let task = silent.task().await;

    let flood = json!({ "message": Message::new("seq 100000").0 });
    let unread = connection.post(&sh, "message:stream", flood).await;
    eventually("the unread stream's place", async || sh.subscribe(task.id()).await.ok()).await;
    assert!(in_time("the reset", unread.into_body().collect()).await.is_err());

    gate.open();
    let reply = silent.finish().await.reply();
    assert!(reply.lines().skip(1).eq((2..=30000).map(|number| number.to_string())));
}

#[tokio::test]
async fn a_connection_without_a_stream_is_closed_and_one_with_a_stream_is_not() {
    let gateway = Gateway::start(&format!("[limits]\nslow_sender_timeout = \"2s\"\n{ECHO}")).await;
    gateway.cli(&["pause"]).await.ok();
    let mut connection = Connection::to(&gateway).await;
    let queued = connection.stream(&gateway.agent("echo"), "hello").await;

    let answer_to = async |bytes: &[u8]| {
        let (mut socket, mut answer) = (socket(&gateway).await, Vec::new());
        socket.write_all(bytes).await.unwrap();
        // A socket that is closed with bytes unread is reset.
        in_time("the connection to close", socket.read_to_end(&mut answer)).await.ok();
        answer
    };
    let whole = [PREFACE, EMPTY_SETTINGS].concat();
    let (idle, ..) =
        tokio::join!(answer_to(&whole), answer_to(&PREFACE[..10]), answer_to(b"PR"), answer_to(b""));
    let (mut frames, mut kinds) = (idle.as_slice(), Vec::new());
    while let [_, high, low, kind, ..] = *frames {
        kinds.push(kind);
        frames = &frames[9 + usize::from(u16::from_be_bytes([high, low]))..];
    }
    assert!(kinds.contains(&GOAWAY), "{kinds:?}");

    gateway.cli(&["resume"]).await.ok();
    assert_eq!(queued.finish().await.reply(), "hello");
}

#[tokio::test]
async fn headers_are_taken_up_to_their_limit_and_the_connection_outlives_a_refusal() {
    let gateway = Gateway::start(ECHO).await;
    let mut connection = Connection::to(&gateway).await;

    for (kibibytes, status) in [(127, 200), (129, 431), (1, 200)] {
        let request = Request::get(format!("{}/.well-known/agent-card.json", gateway.url))
            .header("x-padding", "a".repeat(kibibytes << 10));
        let answer = in_time("a response", connection.0.send_request(request.body(Body::empty()).unwrap()));
        assert_eq!(answer.await.unwrap().status(), status, "{kibibytes} KiB");
    }
}
