//! The loop against real Gitea: the pull request, and each reason not to merge it.

use std::process::Stdio;

use serde_json::json;

use super::{
    crew::{CLOSEOUT, Crew, PLAN},
    project::{Project, pulls, report_check, the_pull},
};
use crate::support::*;

#[tokio::test]
async fn claude_code_and_codex_go_through_a_rejected_round_to_a_merged_pull_request() {
    let (model, forge) = (Model::start().await, Forge::start().await);
    model.on("You are the planner.", &format!("SAY <plan>\n{PLAN}</plan>")).await;
    model.on("Review and improve the plan", "SAY The plan is sound.").await;
    model.on("Judge the plan.", "SAY Good.\n\nPLAN_STATUS: approved").await;
    let implement =
        format!("RUN echo hello >greeting.txt; printf '\\nCOMMIT_SUBJECT: Add a greeting\\n'; {CLOSEOUT}");
    model.on("Build what the plan says.", &implement).await;
    model.on("Judge the change.", "SAY The world is missing.\n\nMERGE_DECISION: REQUEST_CHANGES").await;
    model.on("which you must answer", "RUN echo 'hello, world' >greeting.txt; echo Fixed.").await;
    model.on("+hello, world", "SAY ## Briefing\nMind the comma.\n\nMERGE_DECISION: APPROVE").await;

    let project =
        Project::on(&forge, &["claude", "codex"].map(|cli| model.agent(cli) + &forge_token(cli)).concat())
            .await;
    let flags = [
        "--goal",
        "Greet the world",
        "--check",
        "test -s greeting.txt",
        "--merge",
        "--wait-for-checks",
        "1h",
    ];
    let ci = async { report_check(&forge, &the_pull(&forge).await["head"]["sha"], "success").await };
    let ran = project.run(&flags);
    let ran = tokio::select! { ran = ran => ran, () = async { ci.await; std::future::pending().await } => unreachable!() };
    ran.ends(0, &["Round 1: claude asks for changes", "Round 2: claude approves", "on the word of admin"]);

    let pull = the_pull(&forge).await;
    assert_eq!((&pull["merged"], &pull["title"]), (&json!(true), &json!("Add a greeting")));
    for text in [
        "Constraints acknowledged",
        "DECISION: plain text only",
        "Mind the comma.",
        "## Closeout",
        "Not claimed: speed",
    ] {
        assert!(pull["body"].as_str().unwrap().contains(text), "no {text:?} in {}", pull["body"]);
    }
    project.git(&["pull"]).await;
    assert_eq!(project.git(&["show", "HEAD:greeting.txt"]).await, "hello, world");
    assert_eq!(project.git(&["rev-list", "--count", "HEAD"]).await, "2");
    let fix = model.last_request_with("which you must answer").prompts().pop().unwrap();
    assert!(
        fix.contains("may be broken:\\n```\\nDECISION: plain text only")
            && fix.contains("The world is missing.")
    );
}

#[tokio::test]
async fn a_merge_needs_the_flag_passing_checks_and_the_reviewed_head() {
    let forge = Forge::start().await;
    let mut project = Project::on(&forge, &Crew::easy().config()).await;
    project.gateway.serve().await;
    project.implement(&[]).await.ends(0, &["The pull request is open"]);
    let head = the_pull(&forge).await["head"].clone();

    project.run(&["--resume", "--merge"]).await.ends(1, &["there are no checks on"]);
    project.run(&["--resume", "--no-merge"]).await.ends(0, &["The pull request is open"]);
    for (state, reason) in [("pending", "are pending (ci)"), ("failure", "are failing (ci)")] {
        report_check(&forge, &head["sha"], state).await;
        project.run(&["--resume", "--merge"]).await.ends(1, &[reason]);
    }

    report_check(&forge, &head["sha"], "pending").await;
    let push = async {
        until("the wait for checks", async || project.file("live.log").contains("The merge waits")).await;
        let file = json!({ "branch": head["ref"], "content": "bGF0ZQ==" });
        forge.api("alice", "POST", &format!("/repos/{}/contents/late.txt", forge.repo), file).await["commit"]
            ["sha"]
            .clone()
    };
    let (ran, moved) = tokio::join!(project.run(&["--resume", "--wait-for-checks", "1h"]), push);
    ran.ends(1, &["the head has moved since the review"]);
    assert_eq!(the_pull(&forge).await["merged"], false);

    report_check(&forge, &moved, "success").await;
    let approval = format!("Round 2: claude approves {}", moved.as_str().unwrap());
    project.run(&["--resume"]).await.ends(0, &[&approval, "is merged"]);
    assert_eq!(the_pull(&forge).await["merged"], true);
}

#[tokio::test]
async fn an_agent_cannot_merge_what_it_has_reviewed_itself() {
    let forge = Forge::start().await;
    let project = Project::on(&forge, &Crew::easy().config()).await;
    project.implement(&["--implementer", "claude"]).await.ends(0, &["hopgate will not merge this"]);
    report_check(&forge, &the_pull(&forge).await["head"]["sha"], "success").await;

    project
        .run(&["--resume", "--merge", "--implementer", "codex"])
        .await
        .ends(1, &["are the same agent, claude"]);
    assert_eq!(the_pull(&forge).await["merged"], false);
}

#[tokio::test]
async fn a_mentioned_loop_asks_in_the_thread_and_merges_only_on_an_approval() {
    let fix = "case $prompt in *'Name the world.'*) echo 'hello, world' >greeting.txt;; esac";
    let ship = "[workflows.ship]\nkind = 'review-loop'\nskip_plan_review = true\nmerge = true\nwait_for_checks = '1h'\n";
    let World { gateway, forge } = World::start(&(Crew::usual().with("fix", fix).config() + ship)).await;
    let issue = forge.open_issue("alice", "A greeting", "@ship Greet the world").await;

    // The status comment may give the reason before the task waits for an answer.
    let question = issue.hears("gateway", "What should the agents do?").await;
    assert!(question.body.contains("Round 2 changed nothing"), "{}", question.body);
    assert_eq!(pulls(&forge).await.len(), 0);
    issue.comment("alice", "@ship Name the world.").await;
    report_check(&forge, &the_pull(&forge).await["head"]["sha"], "success").await;

    let ship = gateway.agent("ship");
    let waiting = ship.reaches(ship.tasks().await[0].id(), "auth-required").await;
    assert_eq!(the_pull(&forge).await["merged"], false);
    issue.comment("alice", &format!("/hopgate approve {}", waiting.meta("approval").as_str().unwrap())).await;
    issue.hears("gateway", "is merged into").await;
    assert_eq!(the_pull(&forge).await["merged"], true);
}

#[tokio::test]
async fn a_service_cannot_merge_name_a_branch_or_weaken_a_configured_review() {
    let token = "token-of-app-0123456789abcdef0123456789";
    let tables = format!(
        "[workflows.ship]\nkind = 'review-loop'\n[clients.app]\ntoken = {token:?}\nrepos = ['{{repo}}']\n"
    );
    let World { gateway, forge } = World::start(&(Crew::easy().config() + &tables)).await;
    let order = |options| Message::new("Greet").meta("repo", forge.repo.as_str()).meta("options", options);
    let ship = gateway.agent("ship").with_token(token);
    for (options, reason) in [
        (json!({ "reviewer": "codex" }), "agent:admin"),
        (json!({ "branch": "release" }), "only a person may name a branch"),
        (json!({ "marge": true }), "unknown field `marge`"),
    ] {
        let refused = ship.send(order(options)).await;
        assert!(refused.status_text().contains(reason), "{refused:?}");
    }

    let task = ship.start(order(json!({ "plan": PLAN, "merge": true, "wait_for_checks": 3600 }))).await;
    let head = the_pull(&forge).await["head"]["sha"].clone();
    report_check(&forge, &head, "success").await;
    let waiting = ship.reaches(task.id(), "auth-required").await;
    report_check(&forge, &head, "failure").await;
    gateway.cli(&["approvals", "approve", waiting.meta("approval").as_str().unwrap()]).await.ok();
    assert!(ship.reaches(task.id(), "failed").await.status_text().contains("are failing"));

    // A person who retries it has not thereby asked for the merge.
    report_check(&forge, &head, "success").await;
    let mut retry = gateway.command(&["tasks", "retry", task.id()]);
    let _retry = retry.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let retried = eventually("the retry", async || {
        ship.tasks()
            .await
            .into_iter()
            .find(|other| other.id() != task.id() && other.context() == task.context())
    });
    ship.reaches(retried.await.id(), "auth-required").await;
    assert_eq!(the_pull(&forge).await["merged"], false);
}

#[tokio::test]
async fn the_loop_merges_in_the_configured_style() {
    let forge = Forge::start().await;
    let config = format!("{}\n[repos.\"acme/*\"]\nmerge_style = \"merge\"\n", Crew::easy().config());
    let project = Project::on(&forge, &config).await;
    let allow = async |is_allowed: bool| {
        let settings = json!({ "has_pull_requests": true, "allow_merge_commits": is_allowed });
        forge.api("alice", "PATCH", &format!("/repos/{}", forge.repo), settings).await
    };
    allow(false).await;
    project.implement(&["--merge"]).await.ends(1, &["The merge is refused", "at the phase `improve-plan`"]);
    allow(true).await;

    project.implement(&[]).await.ends(0, &["The pull request is open"]);
    report_check(&forge, &the_pull(&forge).await["head"]["sha"], "success").await;

    project.run(&["--resume", "--merge"]).await.ends(0, &["is merged"]);
    project.git(&["fetch"]).await;
    assert_eq!(project.git(&["rev-list", "--count", "--merges", "origin/main"]).await, "1");
}

#[tokio::test]
async fn a_plain_client_gives_its_own_loop_a_check_but_replaces_no_configured_one() {
    let token = "token-of-app-0123456789abcdef0123456789";
    let tables = format!(
        "[workflows.ship]\nkind = 'review-loop'\ncheck = 'make test'\n[clients.app]\ntoken = {token:?}\n\
         repos = ['{{repo}}']\nagents = ['ship', 'hopgate-*', 'claude', 'codex']\n"
    );
    let World { gateway, forge } = World::start(&(Crew::easy().config() + &shell("other") + &tables)).await;
    let order = |options| Message::new("Greet").meta("repo", forge.repo.as_str()).meta("options", options);
    let [ship, own] = ["ship", "hopgate-loop"].map(|name| gateway.agent(name).with_token(token));
    let refused = ship.send(order(json!({ "check": "true" }))).await;
    assert!(refused.status_text().contains("agent:admin"), "{refused:?}");

    let task = own.send(order(json!({ "check": "true", "plan": PLAN, "skip_plan_review": true }))).await;
    assert!(task.answer().contains("The pull request is open") && task.artifact("check-1.txt").is_some());
    assert_eq!(task.meta("pull"), &the_pull(&forge).await["html_url"]);

    // A new commit has the check run again, and not with the settings of an agent that this client may not use.
    let file = json!({ "branch": the_pull(&forge).await["head"]["ref"], "content": "bGF0ZQ==" });
    forge.api("alice", "POST", &format!("/repos/{}/contents/late.txt", forge.repo), file).await;
    let resume = Message::new("resume").meta("options", json!({ "implementer": "other" }));
    let refused = own.send(resume.after(&task)).await;
    assert!(refused.status_text().contains("The check cannot run. For the implementer"), "{refused:?}");
}
