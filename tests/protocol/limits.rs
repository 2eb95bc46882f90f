//! Oversized and deeply nested input against a gateway that has little memory, and clients that stall.

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{Answer, ECHO};
use crate::support::*;

const MIB: usize = 1 << 20;

/// A gateway that dies if its heap and stacks pass 256 MiB.
async fn capped() -> Gateway {
    let mut gateway = Gateway::stopped();
    // Each worker's stack counts, and there is one for every core.
    gateway.env("TOKIO_WORKER_THREADS", "4").configure(ECHO).serve().await;
    let cap = Some(256 << 20);
    prlimit(
        Pid::from_raw(gateway.pid().cast_signed()),
        Resource::Data,
        Rlimit { current: cap, maximum: cap },
    )
    .unwrap();
    gateway
}

/// Hundredths of a second of CPU time. Unlike the clock, it does not depend on the machine's load.
fn work_done(gateway: &Gateway) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", gateway.pid())).unwrap();
    stat.rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<u64>().unwrap())
        .sum()
}

#[tokio::test]
async fn each_is_refused_within_a_second_of_work() {
    let gateway = capped().await;
    let with_data = |data: String| {
        let message = Message::new("").with("parts", json!([{ "data": "DATA" }])).0;
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": message }, "message": message });
        call.to_string().replace("\"DATA\"", &data)
    };

    for (body, cause) in [
        (" ".repeat(17 * MIB), "larger than"),
        ("[".repeat(15 * MIB), "64 levels"),
        (with_data("{\"a\":".repeat(MIB) + "1" + &"}".repeat(MIB)), "64 levels"),
        (with_data(format!("[{}0]", "0,".repeat(3 * MIB))), "200000 values"),
    ] {
        for path in ["agents/echo", "agents/echo/message:send", "mcp"] {
            let before = work_done(&gateway);
            let request = http().post(format!("{}/{path}", gateway.url)).bearer_auth(gateway.admin_token());
            let answer = Answer::to(request.body(body.clone())).await;
            assert!(answer.text.contains(cause), "{path}: {answer:?}");
            assert!(work_done(&gateway) - before < 100, "{path}: {cause}");
        }
    }
    let echo = gateway.agent("echo");
    for (part, count, cause) in
        [(json!({ "text": "a" }), 257, "256 parts"), (json!({ "raw": "aGk=" }), 65, "64 files")]
    {
        let refused = echo.try_send(Message::new("").with("parts", vec![part; count])).await.unwrap_err();
        assert!(refused.message.contains(cause), "{refused:?}");
    }
    assert_eq!(echo.tasks().await, []);
    assert_eq!(echo.send("still here").await.answer(), "still here");
}

#[tokio::test]
async fn many_unfinished_bodies_fill_neither_the_memory_nor_the_clients_share() {
    let gateway = capped().await;
    let address = gateway.url.trim_start_matches("http://");
    let head =
        format!("POST /forge/webhook HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n\r\n", 16 * MIB);
    let (most_of_it, mut senders) = (vec![b' '; 15 * MIB], Vec::new());

    for _ in 0..20 {
        let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
        socket.write_all(head.as_bytes()).await.unwrap();
        // A sender that was refused may find its connection closed.
        let _ = in_time("the body to be taken", socket.write_all(&most_of_it)).await;
        senders.push(Box::pin(async move {
            BufReader::new(socket).lines().next_line().await?.ok_or(std::io::Error::other("closed"))
        }));
    }

    let (first_answer, _others) = in_time("a refusal", futures::future::select_ok(senders)).await.unwrap();
    assert!(first_answer.starts_with("HTTP/1.1 503"), "{first_answer}");
    let large = "a".repeat(MIB);
    assert!(gateway.agent("echo").send(&large).await.answer() == large);
}

#[tokio::test]
async fn a_sender_that_stalls_in_its_headers_or_its_body_is_cut_off() {
    let gateway = Gateway::start(&format!("[limits]\nslow_sender_timeout = \"3s\"\n{ECHO}")).await;
    let head = "POST /forge/webhook HTTP/1.1\r\nHost: gateway\r\nContent-Length: 10\r\n";

    for (sent, expected) in
        [(head.to_owned(), ""), (format!("{head}\r\nhalf"), "HTTP/1.1 408 Request Timeout")]
    {
        let mut socket =
            tokio::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).await.unwrap();
        socket.write_all(sent.as_bytes()).await.unwrap();
        let mut answer = String::new();
        in_time("the connection to close", socket.read_to_string(&mut answer)).await.unwrap();
        assert_eq!(answer.lines().next().unwrap_or_default(), expected);
    }
}

#[tokio::test]
async fn a_reader_that_stalls_loses_its_stream_and_its_task_goes_on() {
    let limits = "[limits]\nslow_reader_timeout = \"5s\"\nstreams_per_client = 1\n";
    let mut gateway = Gateway::start(&format!("{limits}{}", shell("sh"))).await;
    let (agent, flood, end) = (gateway.agent("sh"), Gate::closed(), Gate::closed());
    // More than the sockets between the two can hold.
    let mut stalled = agent.stream(format!("{}; seq 2000000; {}", flood.wait(), end.wait())).await;
    let task = stalled.task().await;
    assert!(agent.subscribe(task.id()).await.is_err_and(|refusal| refusal.status == 429));

    flood.open();
    eventually("the stream's place", async || agent.subscribe(task.id()).await.ok()).await;
    // The short limit would also cut off the test's own reading of the long reply.
    gateway.reload(&shell("sh")).await;
    end.open();
    assert_eq!(agent.settled(task.id()).await.reply().lines().count(), 2_000_000);
}
