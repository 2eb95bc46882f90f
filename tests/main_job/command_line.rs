//! The command line: answers on standard output, the rest on standard error, and honest exit codes.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{ECHO, client, token};
use crate::support::*;

#[tokio::test]
async fn send_prints_the_answer_alone_on_standard_output() {
    let model = Model::start().await;
    let gateway = Gateway::start(&(model.agent("claude") + ECHO)).await;

    let sent = gateway.cli(&["send", "claude", "RUN expr 6 \\* 7"]).await;
    assert!(sent.stderr.contains("expr 6"), "the tool call is not shown as progress: {sent:?}");
    assert_eq!(sent.ok(), "42\n");
    assert_eq!(gateway.cli_with_input(&["send", "echo", "-"], "from a pipe\n").await.ok(), "from a pipe\n");
}

#[tokio::test]
async fn send_prints_the_answer_as_it_arrives() {
    let gateway = Gateway::start(&shell("sh")).await;
    let gate = Gate::closed();
    let mut command = gateway.command(&["send", "sh", &format!("echo first; {}; echo second", gate.wait())]);
    let mut send = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(send.stdout.take().unwrap()).lines();

    assert_eq!(in_time("the first line", lines.next_line()).await.unwrap().unwrap(), "first");
    gate.open();
    assert_eq!(in_time("the second line", lines.next_line()).await.unwrap().unwrap(), "second");
    assert!(in_time("the exit", send.wait()).await.unwrap().success());
}

#[tokio::test]
async fn progress_starts_a_line_of_its_own_where_both_outputs_go_to_one_file() {
    let gateway = Gateway::start(&shell("sh")).await;
    let path = gateway.folder.join("both");
    let file = std::fs::File::create(&path).unwrap();
    let mut send = gateway.command(&["send", "sh", "printf half; exit 3"]);
    in_time("the exit", send.stdout(file.try_clone().unwrap()).stderr(file).status()).await.unwrap();

    let both = std::fs::read_to_string(path).unwrap();
    assert!(both.contains("\nhalf\n· failed"), "{both}");
}

#[tokio::test]
async fn a_command_that_asks_no_agent_launches_nothing_that_is_queued() {
    let mut gateway = Gateway::start(ECHO).await;
    gateway.cli(&["pause"]).await.ok();
    let queued = gateway.agent("echo").start("later").await;
    gateway.stop().await;

    gateway.cli(&["resume"]).await.ok();
    gateway.cli(&["memory", "fact", "add", "api", "owner", "alice"]).await.ok();
    let shown = Task(gateway.cli(&["tasks", "show", queued.id(), "--json"]).await.json());
    assert_eq!(shown.state(), "submitted");
}

#[tokio::test]
async fn send_needs_no_gateway_and_no_config() {
    assert_eq!(Gateway::stopped().cli(&["send", "echo", "hello"]).await.ok(), "hello\n");
}

#[tokio::test]
async fn a_thread_begun_without_a_gateway_goes_on_in_one() {
    let mut gateway = Gateway::stopped();
    gateway
        .configure(&shell("sh"))
        .cli(&["send", "sh", "echo plums >note", "--context", "orchard"])
        .await
        .ok();

    gateway.serve().await;
    assert_eq!(gateway.cli(&["send", "sh", "cat note", "--context", "orchard"]).await.ok(), "plums\n");

    // A killed gateway leaves its address behind, with nothing listening there.
    gateway.kill().await;
    assert_eq!(gateway.cli(&["send", "sh", "cat note", "--context", "orchard"]).await.ok(), "plums\n");
}

#[tokio::test]
async fn exit_codes_tell_a_failed_task_from_wrong_usage() {
    let gateway = Gateway::start(&shell("sh")).await;

    let failed = gateway.cli(&["send", "sh", "echo partly; echo disk full >&2; exit 3"]).await;
    assert_eq!((failed.code, failed.stdout.as_str()), (1, "partly\n"));
    assert!(failed.stderr.contains("disk full"), "{failed:?}");

    for (arguments, cause) in [
        (["send", "nobody", "hello"].as_slice(), "nobody"),
        (&["send", "sh"], "TEXT"),
        (&["send", "sh", "ls", "--file", "missing.txt"], "missing.txt"),
        (&["frobnicate"], "frobnicate"),
    ] {
        let wrong = gateway.cli(arguments).await;
        assert!(wrong.code == 2 && wrong.stdout.is_empty() && wrong.stderr.contains(cause), "{wrong:?}");
    }
}

#[tokio::test]
async fn a_client_elsewhere_needs_only_the_address_and_a_token() {
    let gateway = Gateway::start(&(ECHO.to_owned() + &shell("sh") + &client("ci"))).await;
    let mut laptop = Gateway::stopped();
    laptop.env("HOPGATE_URL", &format!("{}/", gateway.url)).env("HOPGATE_TOKEN", &token("ci"));

    let agents = laptop.cli(&["agents"]).await.ok();
    assert!(agents.contains("/agents/echo/") && agents.contains("/agents/sh/"), "{agents}");
    assert_eq!(laptop.cli(&["send", "sh", "echo far away"]).await.ok(), "far away\n");

    let nowhere = format!("http://127.0.0.1:{}", free_port());
    let unreachable = laptop.cli(&["send", "echo", "hello", "--url", &nowhere]).await;
    assert!(unreachable.code != 0 && unreachable.stderr.contains(&nowhere), "{unreachable:?}");
}

#[tokio::test]
async fn tasks_are_listed_shown_canceled_retried_and_watched() {
    let gateway = Gateway::start(&shell("sh")).await;
    let (agent, gate) = (gateway.agent("sh"), Gate::closed());
    let task = agent.start(format!("echo started; {}; echo finished", gate.wait())).await;
    agent.has_said(task.id(), "started").await;

    let listed = gateway.cli(&["tasks", "list"]).await.ok();
    assert!(listed.lines().any(|line| line.contains(task.id()) && line.contains("working")), "{listed}");
    assert_eq!(Task(gateway.cli(&["tasks", "show", task.id(), "--json"]).await.json()).reply(), "started");

    gateway.cli(&["tasks", "cancel", task.id()]).await.ok();
    assert_eq!(agent.get(task.id()).await.state(), "canceled");
    assert_eq!(gateway.cli(&["tasks", "watch", task.id()]).await.code, 1);

    gate.open();
    gateway.cli(&["tasks", "retry", task.id()]).await.ok();
    let retry = agent.tasks().await.into_iter().find(|other| other.id() != task.id()).unwrap();
    assert_eq!(retry.context(), task.context());
    assert_eq!(gateway.cli(&["tasks", "watch", retry.id()]).await.ok(), "started\nfinished\n");

    let unknown = gateway.cli(&["tasks", "show", "no-such-task"]).await;
    assert!(unknown.code != 0 && unknown.stderr.contains("no-such-task"), "{unknown:?}");
}
