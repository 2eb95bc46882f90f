//! A task's course changes during the turn that is to fix its failed check.

use super::{FOREVER, has_written, steer};
use crate::{changes::repo::Repo, support::*};

const PROJECT: &str =
    r#"printf '[check]\ncommand = "grep hello greeting"\n' > .hopgate.toml; echo hello > greeting"#;

/// Breaks the check in its first turn, and runs `fix` in the next.
fn breaks(fix: &str) -> String {
    format!("if test -e note; then touch fixing; {fix}; else echo bye | tee greeting > note; fi")
}

#[tokio::test]
async fn a_message_gets_its_turn_although_the_fix_that_it_came_for_has_failed() {
    let (model, repo, gate) = (Model::start().await, Repo::local(PROJECT).await, Gate::closed());
    let config = format!("{}read_paths = [{:?}]\n", model.agent("claude"), gate.folder());
    let gateway = Gateway::start(&config).await;
    let (claude, dies) = (gateway.agent("claude"), format!("{}; kill -9 $PPID", gate.wait()));
    model.on("Change the greeting.", &format!("RUN {}", breaks(&dies))).await;
    let task = claude.start(repo.message("Change the greeting.")).await;
    has_written(&gateway, "claude", "fixing").await;

    claude.start(steer(&task, "RUN echo hello again > greeting")).await;
    gate.open();
    let done = claude.settled(task.id()).await;
    assert!(done.meta("check")["head"] == "passed" && done.meta("usage")["turns"] == 3, "{done:?}");
    assert_eq!(repo.on_branch("git show $B:greeting").await, "hello again");
}

#[tokio::test]
async fn a_fix_is_steered_or_handed_over_and_no_commit_is_lost() {
    let takers = scripted("second", "echo hello > greeting") + &scripted("reader", "echo Looked.");
    let gateway =
        Gateway::start(&(shell("a") + &shell("b") + &shell("c") + &takers + "read_only = true\n")).await;
    // The script is given again with the message after it, so it waits only the first time.
    let script = breaks(&format!("mkdir ~/once 2>/dev/null && {FOREVER}"));
    for (agent, command, word, check, files) in [
        ("a", "steer", "echo hello > greeting", "passed", "fixing\nnote"),
        ("b", "handoff", "second", "passed", "fixing\nnote"),
        ("c", "handoff", "reader", "failed", "greeting\nnote"),
    ] {
        let repo = Repo::local(PROJECT).await;
        let task = gateway.agent(agent).start(repo.message(&script)).await;
        has_written(&gateway, agent, "../home/once").await;
        gateway.cli(&["tasks", command, task.id(), word]).await.ok();
        let done = gateway.agent(agent).settled(task.id()).await;
        assert!(done.outcome() == "ok" && done.meta("check")["head"] == check, "{done:?}");
        assert_eq!(repo.on_branch("git diff --name-only main $B").await, files, "{done:?}");
    }
}
