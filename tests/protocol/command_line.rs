//! How the command line finds its gateway, and what it does when there is none or it is interrupted.

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use axum::{Router, http::HeaderMap};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{ECHO, get, serve};
use crate::support::*;

#[tokio::test]
async fn port_zero_is_announced_and_the_secrets_are_the_owners_alone() {
    let mut gateway = Gateway::start(&format!("listen = \"127.0.0.1:0\"\n{ECHO}")).await;
    let (announced, token) = (gateway.data_dir().join("gateway.url"), gateway.admin_token());

    assert_eq!(std::fs::read_to_string(&announced).unwrap().trim(), gateway.url);
    assert_eq!(get(format!("{}/healthz", gateway.url)).await.status, 200);
    // A gateway is rightly not ready while its disk is slow.
    until("readiness", async || get(format!("{}/readyz", gateway.url)).await.status == 200).await;
    for name in ["admin.token", "signing.key"] {
        assert_eq!(gateway.data_dir().join(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert!(gateway.stop().await.success() && !announced.exists());
    gateway.serve().await;
    assert!(gateway.admin_token() == token && !gateway.log().contains(&token));
}

#[tokio::test]
async fn the_admin_token_goes_to_no_other_server() {
    let (heard, mut hears) = tokio::sync::mpsc::unbounded_channel();
    let other =
        serve(|_| Router::new().fallback(async move |headers: HeaderMap| heard.send(headers).unwrap())).await;
    let mut gateway = Gateway::start(ECHO).await;

    gateway.cli(&["pause", "--url", &other]).await;
    assert!(!hears.recv().await.unwrap().contains_key("authorization"));

    // After a crash, another program may take the port.
    gateway.kill().await;
    gateway.write("data/gateway.url", &other);
    assert_eq!(gateway.cli(&["send", "echo", "hello"]).await.ok(), "hello\n");
    assert!(hears.is_empty());
}

#[tokio::test]
async fn sends_at_once_with_no_gateway_all_get_their_answers() {
    let gateway = Gateway::stopped();
    let send = async |number: u8| gateway.cli(&["send", "echo", &number.to_string()]).await.ok();

    assert_eq!(futures::future::join_all([1, 2, 3, 4].map(send)).await, ["1\n", "2\n", "3\n", "4\n"]);
}

#[tokio::test]
async fn ctrl_c_cancels_what_send_started() {
    let gateway = Gateway::start(&shell("sh")).await;
    let mut command = gateway.command(&["send", "sh", &format!("echo started; {}", Gate::closed().wait())]);
    let mut send = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(send.stdout.take().unwrap()).lines();
    in_time("the first line", lines.next_line()).await.unwrap();

    kill_process(Pid::from_raw(send.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();

    assert_eq!(in_time("the exit", send.wait()).await.unwrap().code(), Some(1));
    assert_eq!(gateway.agent("sh").tasks().await[0].state(), "canceled");
}

#[tokio::test]
async fn an_agents_text_cannot_steer_the_terminal() {
    let gateway = Gateway::start(ECHO).await;
    let task = gateway.agent("echo").send("red\u{1b}[2J\u{9b}2J").await;

    for arguments in [["tasks", "show", task.id()].as_slice(), &["tasks", "list"]] {
        let shown = gateway.cli(arguments).await.ok();
        assert!(shown.contains("red") && !shown.contains(['\u{1b}', '\u{9b}']), "{shown:?}");
    }
}

#[tokio::test]
async fn completions_and_the_manual_know_the_subcommands() {
    let gateway = Gateway::stopped();
    let script = gateway.write("completions", gateway.cli(&["completions", "bash"]).await.ok());
    let complete = r#"source "$0"; COMP_WORDS=(hopgate tasks wa); COMP_CWORD=2; _hopgate hopgate wa tasks; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        Output::of(tools::command("bash").args(["-c", complete]).arg(script), "").await.ok(),
        "watch\n"
    );

    let page = gateway.cli(&["man"]).await.ok();
    assert!(
        page.contains(".TH hopgate 1")
            && page.contains("hopgate tasks list")
            && page.contains(r"cancel\-running"),
        "{page}"
    );
}

#[tokio::test]
async fn with_no_gateway_the_ledger_can_be_read_and_nothing_is_launched() {
    let (mut gateway, mut unused) = (Gateway::stopped(), Gateway::stopped());
    // A shared ledger may be read from a folder that no gateway has used.
    unused.database = None;
    let never_ran = unused.configure(ECHO).cli(&["audit", "verify"]).await;
    assert!(never_ran.code == 1 && never_ran.stderr.contains("no gateway has run"), "{never_ran:?}");
    gateway.configure(ECHO).serve().await;
    gateway.cli(&["pause"]).await.ok();
    let task = gateway.agent("echo").start("hello").await;
    gateway.stop().await;

    for command in [["resume"].as_slice(), &["audit", "verify"], &["tasks", "list"]] {
        gateway.cli(command).await.ok();
    }

    assert_eq!(Task(gateway.cli(&["tasks", "show", task.id(), "--json"]).await.json()).state(), "submitted");
    assert_eq!(gateway.cli(&["tasks", "watch", task.id()]).await.ok(), "hello\n");
}
