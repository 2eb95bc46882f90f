//! How a loop starts: its checks, its branch, its plan file, and the dry run.

use std::fs;

use super::{
    crew::{Crew, PLAN, turns},
    project::Project,
};
use crate::support::*;

#[tokio::test]
async fn a_loop_starts_from_the_fresh_base_leaves_the_checkout_alone_and_keeps_its_records() {
    let project = Project::local(&(Crew::usual().config() + "effort = 'high'\n")).await;
    let newest = project.commit("news.txt").await;
    project.git(&["push", "origin", "main"]).await;
    project.git(&["reset", "--hard", "HEAD^"]).await;
    project.commit("unpushed.txt").await;
    fs::write(project.checkout.join("README.md"), "an uncommitted edit").unwrap();
    let state =
        async || [project.git(&["status", "--porcelain"]).await, project.git(&["for-each-ref"]).await];
    let before = state().await;
    let plan = project.gateway.write("plan.md", format!("\u{feff}{}", PLAN.replace('\n', "\r\n")));

    let ran = project.run(&["--plan", plan.to_str().unwrap(), "--model", "Claude=m1", "--verbose"]).await;
    ran.ends(
        0,
        &["implementer: codex, model unset (the CLI's default), effort high (from the agent's config)"],
    );
    ran.ends(
        0,
        &["reviewer: claude, model m1 (from --model)", "`fix-2` is asked:\nFix what the review found"],
    );
    for text in [
        "# Add a greeting",
        "## Constraints acknowledged\n\n- DECISION: plain",
        "> Mind the comma.",
        "Not claimed: speed",
    ] {
        assert!(ran.stdout.contains(text), "no {text:?} in:\n{}", ran.stdout);
    }
    assert_eq!(state().await, before);
    assert!(fs::read_to_string(&plan).unwrap().ends_with("## Checks\r\nRead it back.\r\n"));

    let [branch] = &project.pushed().await[..] else { panic!("not one branch") };
    assert_eq!(branch.strip_prefix("hopgate/greet-the-world-").unwrap().parse::<u32>().unwrap().ilog10(), 7);
    project.git(&["fetch", "origin"]).await;
    let log = project.git(&["log", "--format=%an: %s", &format!("{newest}..origin/{branch}")]).await;
    assert_eq!(log, "codex: Update greeting.txt\ncodex: Add a greeting");
    assert_eq!(project.git(&["rev-parse", &format!("origin/{branch}~2")]).await, newest);

    let head = project.git(&["rev-parse", &format!("origin/{branch}")]).await;
    assert!(project.file("decisions.md").contains(&format!("Round 2: claude approves {head}.")));
    assert!(project.file("review-1.md").contains("The world is missing."));
    assert!(project.file("live.log").contains("Mind the comma."));
    let task = project.run(&["--resume", "--json"]).await.json();
    for name in ["plan.md", "plan-review-1.md", "review-1.md", "review-2.md", "decisions.md", "live.log"] {
        assert!(Task(task.clone()).artifact(name).is_some(), "no artifact {name}");
    }

    project
        .implement(&["--implementer", "claude", "--max-rounds", "1"])
        .await
        .ends(1, &[&format!("`{branch}-2`")]);
}

#[tokio::test]
async fn a_named_branch_is_continued_and_never_reset() {
    let project = Project::local(&Crew::easy().config()).await;
    project.git(&["checkout", "-b", "feature"]).await;
    project.commit("pushed.txt").await;
    project.git(&["push", "origin", "feature"]).await;
    let unpushed = project.commit("unpushed.txt").await;

    project.implement(&["--branch", "feature"]).await.ends(0, &[]);
    project.git(&["fetch", "origin"]).await;
    assert_eq!(
        project.git(&["rev-parse", "origin/feature^", "feature"]).await,
        format!("{unpushed}\n{unpushed}")
    );

    project.commit("diverging.txt").await;
    project.implement(&["--branch", "feature"]).await.ends(1, &["have diverged"]);
}

#[tokio::test]
async fn nothing_is_spent_until_the_agents_and_the_origin_are_known_to_work() {
    let others = format!(
        "[agents.absent]\nlauncher = 'claude'\nprogram = 'no-such-cli'\napi_key = 'dummy-key-0123'\n\
         [agents.stranger]\nlauncher = 'codex'\nprogram = {:?}\n[agents.echo]\n",
        fake_cli("codex", "echo 1.0")
    );
    let config = Crew::usual().config() + &others;
    let mut project = Project::local(&config).await;
    project.gateway.serve().await;
    for (flags, code, reason) in [
        (["--reviewer", "absent"], 1, "no-such-cli"),
        (["--implementer", "stranger"], 1, "`stranger` has no login"),
        (["--implementer", "echo"], 1, "cannot edit files"),
        (["--planner", "nobody"], 1, "`nobody`, is no agent here"),
        (["--model", "codex=a b"], 1, "cannot be a `model`"),
        (["--base", "develop"], 1, "has no branch `develop`"),
        (["--branch", "main"], 1, "does not push to `main`"),
        (["--merge", "--pr-review"], 1, "The merge cannot be made: the origin is a local folder"),
        (["--model", "cluade=m"], 2, "has no role"),
        (["--max-rounds", "0"], 2, "1 to 100"),
        (["--plan", "missing.md"], 2, "cannot read missing.md"),
        (["--repo", "/"], 2, "in no git checkout"),
        (["--resume", "unknown"], 2, "no loop with the id"),
    ] {
        project.run(&[&["--goal", "Greet"], &flags[..]].concat()).await.ends(code, &[reason]);
    }
    project.git(&["remote", "set-url", "origin", "../nowhere"]).await;
    project.run(&["--goal", "Greet"]).await.ends(1, &["cannot be reached"]);
    project.git(&["remote", "remove", "origin"]).await;
    project.run(&["--goal", "Greet"]).await.ends(1, &["no remote named `origin`"]);
    assert_eq!(turns(&project.gateway, "ok").await + turns(&project.gateway, "error").await, 0);
}

#[tokio::test]
async fn on_a_shared_ledger_a_loop_does_not_wait_for_ever_for_an_agent_that_no_node_has() {
    let (gate, database) = (Gate::closed(), Postgres::start());
    let crew = Crew::usual().held("plan", &gate).config();
    let node = |agents: &str, lease: &str| format!("{crew}\n[node]\nlease = '{lease}'\nagents = {agents}\n");
    let offers_codex = || !database.sql("SELECT id FROM nodes WHERE agents LIKE '%codex%'").is_empty();
    let mut project = Project::local(&crew).await;
    project.gateway.database = Some(database.clone());
    project.gateway.configure(&node("['claude']", "60s")).serve().await;
    project.run(&["--goal", "Greet"]).await.ends(1, &["No turn was started. No node can run `codex`"]);

    project.gateway.reload(&node("['claude', 'codex']", "60s")).await;
    until("the node to offer codex", async || offers_codex()).await;
    let mut resume = project.command(&["--resume"]);
    let lose_codex = async {
        until("the planner's turn", async || project.file("live.log").contains("at plan.")).await;
        // Only now is the lease short: the step waits for two of them, but a busy node can lose one.
        project.gateway.reload(&node("['claude']", "4s")).await;
        until("the node to give codex up", async || !offers_codex()).await;
        gate.open();
    };
    let (ran, ()) = tokio::join!(Output::of(&mut resume, ""), lose_codex);
    ran.ends(1, &["The turn of `improve-plan` failed", "No node can run `codex`"]);
}

#[tokio::test]
async fn a_dry_run_prints_the_steps_and_prompts_and_changes_nothing() {
    let project = Project::local(&Crew::usual().config()).await;
    let ran =
        project.run(&["--goal", "Greet the world", "--check", "make test", "--merge", "--dry-run"]).await;
    ran.ends(
        0,
        &["plan: claude, read-only", "implement: codex\n", "PLAN_STATUS: approved", "make test", "Squash"],
    );
    ran.ends(0, &["hopgate/greet-the-world-", "planner: claude, model unset"]);
    assert!(!project.gateway.data_dir().exists() && project.pushed().await.is_empty());
}
