//! Each reason for which a loop pushes nothing.

use std::fs;

use super::{
    crew::{APPROVE, CLOSEOUT, Crew, PLAN, REJECT},
    project::Project,
};
use crate::support::*;

#[tokio::test]
async fn prose_is_not_approval_and_a_round_that_changes_nothing_asks_a_person() {
    let prose = "printf 'Looks good to me.\\n\\n> MERGE_DECISION: APPROVE\\n'";
    let fix = "case $prompt in *'Name the world.'*) echo 'hello, world' >greeting.txt;; esac";
    let project = Project::local(&Crew::usual().with("review", prose).with("fix", fix).config()).await;

    project.implement(&[]).await.ends(1, &["gives no verdict", "input-required: Round 2 changed nothing"]);
    assert_eq!(project.pushed().await, [""; 0]);
    project.run(&["--resume", "--note", "Name the world."]).await.ends(0, &["in round 2"]);
    assert_eq!(project.pushed().await.len(), 1);
}

#[tokio::test]
async fn a_failed_turn_is_no_verdict() {
    let project = Project::local(&Crew::usual().with("review", &format!("{APPROVE}; exit 1")).config()).await;
    project.implement(&[]).await.ends(1, &["The turn of `review` failed", "hopgate loop --resume "]);
    assert_eq!(project.pushed().await, [""; 0]);
}

#[tokio::test]
async fn the_rounds_run_out_and_a_resume_adds_a_batch_with_the_saved_settings() {
    let project = Project::local(&Crew::usual().config()).await;
    project
        .implement(&["--max-rounds", "1", "--effort", "codex=low"])
        .await
        .ends(1, &["not approved after 1 round(s)"]);
    assert_eq!(project.pushed().await, [""; 0]);

    let id = project.summary()["id"].as_str().unwrap().to_owned();
    project.run(&["--resume", &id, "--branch", "other"]).await.ends(1, &["start a new loop"]);
    fs::write(project.gateway.folder.join("plan.md"), format!("{PLAN}\nSEQUENCING: greet first\n")).unwrap();
    let resumed = project.run(&["--resume", &id, "--max-rounds", "1", "--check", "true"]).await;
    resumed.ends(
        0,
        &["`max_rounds` adds 1 round(s)", "`check` is now \"true\"", "effort low (from the saved settings)"],
    );
    resumed.ends(0, &["in round 2", "- SEQUENCING: greet first"]);
}

#[tokio::test]
async fn a_plan_update_that_drops_a_heading_is_refused_and_planning_is_read_only() {
    let improve =
        "echo x >early.txt 2>/dev/null && exit 1; printf '# Greet the world\\n## Steps\\nAnything goes.\\n'";
    let project =
        Project::local(&Crew::usual().with("improve", improve).with("judge", "echo 'Too thin.'").config())
            .await;
    let plan = project.gateway.write("plan.md", PLAN);

    let ran = project.run(&["--plan", plan.to_str().unwrap(), "--max-plan-rounds", "1"]).await;
    ran.ends(1, &["is refused: it drops the heading “Risks”", "The plan is not approved after 1 round(s)"]);
    assert_eq!([fs::read_to_string(plan).unwrap(), project.file("plan.md")], [PLAN, PLAN]);
}

#[tokio::test]
async fn the_check_reads_a_private_registry() {
    let registry = crate::environments::package_registry::PackageRegistry::start("http").await;
    let project = Project::local(&(Crew::usual().config() + &registry.config("npm"))).await;
    project.implement(&["--check", &format!("curl -sf {}/npm/tape", registry.url)]).await.ends(0, &[]);
    assert_eq!(registry.log().lines().next(), Some("GET /npm/tape 200"));
}

#[tokio::test]
async fn a_failing_check_blocks_approval_and_runs_in_the_sandbox() {
    let review = format!("case $prompt in *'no world here'*) echo 'I saw the check.';; esac; {APPROVE}");
    let project = Project::local(&Crew::usual().with("review", &review).config()).await;
    let outside = project.gateway.folder.join("hopgate.toml");
    let check = format!(
        "test -e {} && exit 0; echo x >litter.txt; grep -q world greeting.txt || {{ echo no world\\ here >&2; exit 7; }}",
        outside.display()
    );

    project
        .implement(&["--check", &check, "--max-rounds", "1"])
        .await
        .ends(1, &["The check failed, which blocks approval"]);
    assert!(project.file("review-1.md").starts_with("I saw the check."));
    assert!(project.file("check-1.txt").contains("exited with code 7"), "{}", project.file("check-1.txt"));
    assert_eq!(project.pushed().await, [""; 0]);

    project.run(&["--resume", "--max-rounds", "1"]).await.ends(0, &["Round 2: the check passed"]);
    project.git(&["fetch", "origin", &project.pushed().await[0]]).await;
    assert_eq!(project.git(&["ls-tree", "--name-only", "FETCH_HEAD"]).await, "README.md\ngreeting.txt");
}

#[tokio::test]
async fn nothing_is_pushed_without_a_closeout_or_without_a_commit() {
    let crew = Crew::easy().with("implement", "echo hello >greeting.txt").with("fix", "echo 'No.'");
    let mut project = Project::local(&crew.config()).await;
    project.implement(&["--pr-review"]).await.ends(1, &["no complete `## Closeout` section"]);

    project.gateway.configure(&Crew::easy().with("implement", CLOSEOUT).with("review", REJECT).config());
    project.implement(&[]).await.ends(1, &["no commits ahead of `main`"]);
    assert_eq!(project.pushed().await, [""; 0]);
}

#[tokio::test]
async fn a_change_to_ci_files_waits_for_a_person_and_the_answer_outlasts_a_crash() {
    let implement = format!("mkdir -p .github/workflows; echo x >.github/workflows/ci.yml; {CLOSEOUT}");
    let mut project = Project::local(&Crew::easy().with("implement", &implement).config()).await;
    let plan = project.gateway.write("plan.md", PLAN);
    let mut command = project.command(&["--plan", plan.to_str().unwrap(), "--skip-plan-review"]);
    let log = project.gateway.write("loop.log", "");
    let mut running = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    let approval = eventually("an approval", async || {
        assert_eq!(running.try_wait().unwrap(), None, "{:?}", std::fs::read_to_string(&log));
        // Any sooner, the question below would open the data folder itself, and keep the loop out.
        project.gateway.data_dir().join("gateway.url").exists().then_some(())?;
        let listed: serde_json::Value =
            serde_json::from_str(&project.gateway.cli(&["approvals", "list", "--json"]).await.stdout).ok()?;
        Some(listed["approvals"][0]["id"].as_str()?.to_owned())
            .filter(|_| listed.to_string().contains("ci.yml"))
    })
    .await;
    running.kill().await.unwrap();

    project.gateway.serve().await;
    project.gateway.cli(&["approvals", "approve", &approval]).await.ok();
    let agent = project.gateway.agent("hopgate-loop");
    let left = agent.reaches(agent.tasks().await[0].id(), "failed").await;
    assert!(left.status_text().contains("has ended") && project.pushed().await.is_empty());
    project.run(&["--resume"]).await.ends(0, &["is pushed"]);
}
