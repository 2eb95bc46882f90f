//! A sandbox whose start is cut leaves no process, not even one of bubblewrap's own.

use super::*;

/// Only the command lines of this gateway's sandboxes have it.
fn marker(gateway: &Gateway) -> String {
    gateway.data_dir().join("threads").display().to_string()
}

#[tokio::test]
async fn tasks_that_are_canceled_at_once_leave_no_bubblewrap() {
    let gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");
    for _ in 0..60 {
        let task = agent.start("sleep 600").await;
        assert_eq!(agent.cancel(task.id()).await.unwrap().state(), "canceled");
    }
    until("every sandbox to go", async || !tools::is_running(&marker(&gateway))).await;
}

/// The stub stops where bubblewrap has cloned itself, and the clone does not die with its parent yet.
#[tokio::test]
async fn a_clone_that_is_not_tied_to_its_parent_yet_goes_with_a_cancel_and_with_the_gateway() {
    let (real, mut gateway) = (tools::installed("bin/bwrap"), Gateway::stopped());
    let clone = format!("sleep 600.{}{:04}", std::process::id(), unique());
    let stub = format!("case \"$*\" in */workspace*) /bin/{clone} & wait;; esac\nexec {real:?} \"$@\"");
    gateway.put_on_path("bwrap", &fake_cli("bwrap", &stub)).configure(&shell("sh")).serve().await;
    let agent = gateway.agent("sh");

    let task = agent.start("true").await;
    until("the clone", async || tools::is_running(&clone)).await;
    agent.cancel(task.id()).await.unwrap();
    until("the clone to go with the cancel", async || !tools::is_running(&clone)).await;

    agent.start("true").await;
    until("the next clone", async || tools::is_running(&clone)).await;
    gateway.kill().await;
    until("the clone to go with the gateway", async || !tools::is_running(&clone)).await;
}
