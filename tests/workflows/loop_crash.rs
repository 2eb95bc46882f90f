//! `kill -9` during a loop.

use std::process::Stdio;

use serde_json::json;

use super::{
    crew::{Crew, turns},
    project::{Project, report_check, the_pull},
};
use crate::support::*;

#[tokio::test]
async fn a_kill_in_each_phase_leaves_one_branch_one_pull_request_and_repeats_no_finished_turn() {
    const TURNS: [&str; 7] = ["plan", "improve", "judge", "implement", "review", "fix", "review-fix"];
    let (forge, gates, check_gate, push_gate) =
        (Forge::start().await, TURNS.map(|_| Gate::closed()), Gate::closed(), Gate::closed());
    let crew = TURNS.iter().zip(&gates).fold(Crew::usual(), |crew, (turn, gate)| crew.held(turn, gate));
    let mut project = Project::on(&forge, &crew.config()).await;
    let slow_git = format!(
        "{} \"$@\" || exit\ncase \" $* \" in *' push '*) {};; esac",
        which::which("git").unwrap().display(),
        push_gate.wait()
    );
    project.gateway.put_on_path("git", &fake_cli("git", &slow_git));

    let check = check_gate.wait();
    let mut flags =
        vec!["--goal", "Greet the world", "--check", &check, "--merge", "--wait-for-checks", "1h"];
    let mut kill_when = async |what: &str, has_come: &dyn Fn() -> bool, wants_push: bool| {
        let mut command = project.command(&std::mem::replace(&mut flags, vec!["--resume"]));
        let mut running = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        until(what, async || {
            assert_eq!(running.try_wait().unwrap(), None, "{}", project.file("live.log"));
            has_come() && (!wants_push || !project.pushed().await.is_empty())
        })
        .await;
        running.kill().await.unwrap();
    };
    let logs = |text: String| {
        let project = &project;
        move || project.file("live.log").contains(&text)
    };
    for (turn, gate) in TURNS.iter().zip(&gates) {
        if *turn == "review" {
            kill_when("the check", &logs("Round 1: the change is at".into()), false).await;
            check_gate.open();
        }
        kill_when(turn, &logs(format!("at {turn}.")), false).await;
        gate.open();
    }
    kill_when("the push", &|| true, true).await;
    push_gate.open();
    kill_when("the merge", &logs("The merge waits".into()), false).await;
    report_check(&forge, &the_pull(&forge).await["head"]["sha"], "success").await;

    project.run(&["--resume"]).await.ends(0, &["in round 2", "is merged"]);
    assert_eq!(the_pull(&forge).await["merged"], true);
    assert_eq!(project.pushed().await.len(), 1);
    project.gateway.serve().await;
    assert_eq!([turns(&project.gateway, "ok").await, turns(&project.gateway, "interrupted").await], [7, 7]);
}

#[tokio::test]
async fn a_gateway_killed_in_review_round_two_with_the_pull_request_open_continues_there() {
    let gate = Gate::closed();
    let ship = "[workflows.ship]\nkind = 'review-loop'\nskip_plan_review = true\npr_review = true\n";
    let World { mut gateway, forge } =
        World::start(&(Crew::usual().held("review-fix", &gate).config() + ship)).await;
    let (ship, claude) = (gateway.agent("ship"), gateway.agent("claude"));
    let task = ship.start(Message::new("Greet the world").meta("repo", forge.repo.as_str())).await;

    until("review round 2", async || {
        claude.tasks().await.iter().any(|step| step.reply() == "at review-fix.")
    })
    .await;
    let before = the_pull(&forge).await;
    assert!(before["body"].as_str().unwrap().contains("Not approved yet"));
    gateway.kill().await;
    gate.open();
    gateway.serve().await;

    assert!(ship.settled(task.id()).await.answer().contains("in round 2"));
    let after = the_pull(&forge).await;
    assert_eq!(
        json!([after["number"], after["head"]["sha"]]),
        json!([before["number"], before["head"]["sha"]])
    );
    assert!(after["body"].as_str().unwrap().contains("Mind the comma."));
    let pull = forge.issue(&forge.repo, after["number"].as_u64().unwrap());
    pull.hears("gateway", "Review 2 of").await;
    assert_eq!(pull.comments_with("gateway", "The world is missing.").await.len(), 1);
    assert_eq!([turns(&gateway, "ok").await, turns(&gateway, "interrupted").await], [5, 1]);
}
