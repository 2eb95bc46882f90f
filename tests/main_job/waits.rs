//! A task that waits says for what, wherever it is shown.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn the_reason_follows_a_pause_a_thread_and_a_place() {
    let World { gateway, forge } = World::start(&format!("[limits]\nmax_running = 1\n{}", shell("sh"))).await;
    let (sh, gate, last) = (gateway.agent("sh"), Gate::closed(), Gate::closed());
    let first = sh.start(format!("echo begun; {}", gate.wait())).await;
    assert!(first.status_text().is_empty(), "it launched at once: {first:?}");
    sh.has_said(first.id(), "begun").await;
    let second = sh.start(Message::new(&last.wait()).after(&first)).await;
    assert!(
        second.status_text().contains("same thread") && second.meta("waitsFor") == "thread",
        "{second:?}"
    );

    let mut stream = sh.stream("echo third").await;
    let third = stream.task().await;
    assert!(third.status_text().contains("free place"), "{third:?}");
    let issue = forge.issue_of(&sh, third.id()).await;
    let mut command = gateway.command(&["send", "sh", "echo fourth"]);
    let mut send = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(send.stderr.take().unwrap()).lines();

    for (command, words, listed) in [
        (None, "free place", "waits for a place"),
        (Some("pause"), "is paused", "waits for the pause"),
        (Some("resume"), "free place", "waits for a place"),
    ] {
        if let Some(command) = command {
            gateway.cli(&[command]).await.ok();
        }
        assert!(sh.get(third.id()).await.status_text().contains(words));
        stream
            .read_until(words, |stream| stream.progress().last().is_some_and(|it| it.contains(words)))
            .await;
        while !in_time(words, said.next_line()).await.unwrap().unwrap().contains(words) {}
        issue.hears("gateway", words).await;
        let list = gateway.cli(&["tasks", "list"]).await.ok();
        assert!(list.lines().any(|line| line.contains(third.id()) && line.contains(listed)), "{list}");
    }
    assert_eq!(stream.progress().len(), 3, "each reason is said once");
    let status = gateway.cli(&["status"]).await.ok();
    for line in ["1 running, 3 queued", "2 for a place", "1 for its thread"] {
        assert!(status.contains(line), "{status}");
    }

    gate.open();
    assert_eq!(stream.finish().await.reply(), "third");
    assert!(sh.reaches(second.id(), "working").await.status_text().is_empty());
    last.open();
    assert!(!issue.hears("gateway", "**completed**").await.body.contains("Waiting"));
}
