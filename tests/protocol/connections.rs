//! A connection that carries a stream of events, seen byte by byte.

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::ECHO;
use crate::support::*;

struct Connection(BufReader<TcpStream>);

impl Connection {
    async fn to(gateway: &Gateway) -> Self {
        Self(BufReader::new(TcpStream::connect(gateway.url.trim_start_matches("http://")).await.unwrap()))
    }

    async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        in_time("a line", self.0.read_line(&mut line)).await.unwrap();
        line
    }

    async fn head(&mut self) {
        assert_eq!(self.line().await, "HTTP/1.1 200 OK\r\n");
        while self.line().await.len() > 2 {}
    }

    /// The chunks up to the empty one.
    async fn body(&mut self) -> String {
        let mut body = Vec::new();
        loop {
            let size = usize::from_str_radix(self.line().await.trim_end(), 16).unwrap();
            let mut chunk = vec![0; size + 2];
            in_time("a chunk", self.0.read_exact(&mut chunk)).await.unwrap();
            body.extend(chunk.strip_suffix(b"\r\n").unwrap());
            if size == 0 {
                return String::from_utf8(body).unwrap();
            }
        }
    }

    async fn rest(mut self) -> String {
        let mut rest = String::new();
        in_time("the connection to close", self.0.read_to_string(&mut rest)).await.unwrap();
        rest
    }
}

/// `version` may go on with further headers.
fn request(gateway: &Gateway, agent: &str, version: &str, text: &str) -> String {
    let body = json!({ "message": Message::new(text).0 }).to_string();
    format!(
        "POST /agents/{agent}/message:stream {version}\r\nHost: gateway\r\nAuthorization: Bearer {}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        gateway.admin_token(),
        body.len()
    )
}

fn completes_with(events: &str, text: &str) -> bool {
    events.contains(text) && events.contains("TASK_STATE_COMPLETED")
}

#[tokio::test]
async fn a_connection_takes_further_requests_after_a_stream_unless_its_client_says_otherwise() {
    let gateway = Gateway::start(&(shell("sh") + ECHO)).await;
    let (mut connection, gate) = (Connection::to(&gateway).await, Gate::closed());

    connection
        .write(&request(&gateway, "sh", "HTTP/1.1", &format!("{}; expr 4000 + 321", gate.wait())))
        .await;
    connection.head().await;
    connection.write(&request(&gateway, "echo", "HTTP/1.1", "sent early")).await;
    gate.open();
    assert!(completes_with(&connection.body().await, r#""4321"#));
    connection.head().await;
    assert!(completes_with(&connection.body().await, "sent early"));

    connection.write(&request(&gateway, "echo", "HTTP/1.1\r\nConnection: close", "the last")).await;
    connection.head().await;
    assert!(completes_with(&connection.body().await, "the last"));
    assert_eq!(connection.rest().await, "");

    let mut old = Connection::to(&gateway).await;
    old.write(&request(&gateway, "echo", "HTTP/1.0", "no chunks")).await;
    let answer = old.rest().await;
    let (_, events) = answer.split_once("\r\n\r\n").unwrap();
    assert!(completes_with(events, "no chunks") && !events.contains('\r'), "{answer}");
}

#[tokio::test]
async fn a_reader_that_leaves_a_silent_stream_gives_its_place_back() {
    let gateway = Gateway::start(&format!("[limits]\nstreams_per_client = 1\n{ECHO}")).await;
    let (echo, mut connection) = (gateway.agent("echo"), Connection::to(&gateway).await);
    gateway.cli(&["pause"]).await.ok();
    connection.write(&request(&gateway, "echo", "HTTP/1.1", "queued")).await;
    connection.head().await;
    let task = echo.tasks().await.remove(0);
    assert!(echo.subscribe(task.id()).await.is_err_and(|refusal| refusal.status == 429));

    // It still takes bytes, so no write to it fails.
    connection.0.shutdown().await.unwrap();
    connection.rest().await;
    eventually("the stream's place", async || echo.subscribe(task.id()).await.ok()).await;
}

#[tokio::test]
async fn output_that_trickles_arrives_whole_also_before_a_silence() {
    let gateway = Gateway::start(&shell("sh")).await;
    let gate = Gate::closed();
    let trickle = |from, to| format!("for n in $(seq {from} {to}); do /bin/echo $n; done");
    let script = format!("{}; {}; {}; seq 401 90000", trickle(1, 200), gate.wait(), trickle(201, 400));
    let mut stream = gateway.agent("sh").stream(script).await;

    stream.read_until("the first part", |stream| stream.reply().ends_with("\n200")).await;
    gate.open();
    let reply = stream.finish().await.reply();
    assert!(reply.lines().eq((1..=90000).map(|number| number.to_string())));
}
