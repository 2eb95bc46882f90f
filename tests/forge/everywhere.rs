//! The conversations that must go the same way on every forge.

use std::collections::HashSet;

use hopgate_forge_mirror::{ForgeKind, ItemRef};
use serde_json::json;

use super::proxy::{Fate, Proxy};
use crate::support::*;

/// A gateway that reaches its forge through a proxy.
struct Scene {
    gateway: Gateway,
    host: Host,
    proxy: Proxy,
    /// All of the config but the forge's table.
    rest: String,
}

impl Scene {
    /// `claude` has an account and runs its request as a script. `echo` has none.
    async fn stopped(on: On, config: &str) -> Self {
        let host = Host::start(on).await;
        let script = r#"request=$(cat); case $request in Repair*) echo "$request" | grep -o 'expected [0-9]*' >answer; echo repaired;; *) eval "$request";; esac"#;
        let agents =
            scripted("claude", script) + &host.agent_token("claude") + "[agents.echo]\nlauncher = \"echo\"\n";
        let rest = config.replace("{repo}", &host.repo.to_string()) + &agents;
        Self { gateway: Gateway::stopped(), proxy: Proxy::before(&host.url).await, host, rest }
    }

    /// Webhooks alone bring the news.
    async fn start(on: On, config: &str) -> Self {
        let mut scene = Self::stopped(on, config).await;
        scene.serve("0").await;
        scene.host.connect(&scene.gateway).await;
        scene
    }

    async fn serve(&mut self, poll_interval: &str) {
        let config = self.config(poll_interval);
        self.gateway.configure(&config).serve().await;
    }

    fn config(&self, poll_interval: &str) -> String {
        let table = self.host.config().replace(&self.host.url, &self.proxy.url);
        format!("{}{table}poll_interval = {poll_interval:?}\n", self.rest)
    }

    /// Opens an issue that asks for a file, and gives it with the branch that is to have that.
    async fn ask_for(&self, file: &str) -> (ItemRef, String) {
        let issue =
            self.host.open_issue("alice", "A change", &format!("/hopgate claude echo 41 >{file}")).await;
        let branch = format!("hopgate/issue-{}", issue.number);
        (issue, branch)
    }

    /// The lanes in which a delivery has failed.
    async fn failing_lanes(&self) -> Vec<String> {
        let listed = self.gateway.cli(&["--json", "outbox", "list"]).await.json();
        listed["undelivered"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["lane"].as_str().unwrap().into())
            .collect()
    }

    /// Checks that nothing is stuck, and that the forge and the audit agree.
    async fn finish(self) {
        until("every delivery to work", async || self.failing_lanes().await.is_empty()).await;
        self.gateway.cli(&["audit", "verify"]).await.ok();
        self.host.finish().await;
    }
}

async fn both_doors_share_a_thread_and_its_hop_cap(on: On) {
    let scene = Scene::start(on, "[limits]\nhop_cap = 2\n").await;
    let (host, claude) = (&scene.host, scene.gateway.agent("claude"));
    let first = claude.send(Message::new("echo по-A2A").meta("repo", host.repo.to_string())).await;
    let issue = host.issue_of(&claude, first.id(), &host.repo).await;
    host.hears(&issue, "claude", "по-A2A").await;

    host.comment(&issue, "bob", "/hopgate claude echo a stranger").await;
    host.comment(&issue, "alice", "/hopgate claude echo '/hopgate echo first hop, for @nobody-here'").await;
    host.hears(&issue, "gateway", "**echo** says").await;
    host.comment(&issue, "claude", "@echo second hop").await;
    host.comment(&issue, "claude", "/hopgate echo third hop").await;
    host.hears(&issue, "gateway", "hop cap reached").await;
    until("the label", async || host.labels(&issue).await == ["needs-human"]).await;
    let echo = scene.gateway.agent("echo");
    let held = echo.tasks().await.into_iter().find(|task| task.meta("outcome") == "hop-cap").unwrap();
    assert_eq!(held.context(), first.context());

    host.comment(&issue, "alice", "/hopgate continue").await;
    host.hears(&issue, "gateway", &format!("reply:{}", held.id())).await;
    assert_eq!(echo.get(held.id()).await.answer(), "third hop");
    until("the label to go", async || host.labels(&issue).await.is_empty()).await;
    assert_eq!((claude.tasks().await.len(), echo.tasks().await.len()), (2, 3));
    if matches!(host.kind, ForgeKind::GitHub | ForgeKind::GitLab) {
        let notified = host.control("notified", json!(null)).await;
        assert!(notified["nobody-here"].is_null() && notified["bob"].is_null(), "{notified}");
    }
    scene.finish().await;
}

async fn a_red_pull_request_is_repaired_and_merged(on: On) {
    let config = "[triggers.repair]\non = \"check-failed\"\nrepos = [\"{repo}\"]\n\
                  [repos.\"{repo}\".check]\ncommand = \"test -s answer\"\n";
    let mut scene = Scene::stopped(on, config).await;
    // Forgejo sends no webhook for a commit status.
    scene.serve(if on == On::Forgejo { "1s" } else { "0" }).await;
    scene.host.connect(&scene.gateway).await;
    let (host, claude) = (&scene.host, scene.gateway.agent("claude"));
    let (issue, branch) = scene.ask_for("answer").await;
    let pull = host.pull_from(&branch).await;
    host.hears(&issue, "gateway", "The change is in").await;

    // On GitLab the two have the same number.
    host.comment(&pull, "alice", "/hopgate claude echo it-says-$(cat answer)").await;
    host.hears(&pull, "claude", "it-says-41").await;
    assert!(host.comments_with(&issue, "claude", "it-says-41").await.is_empty());

    host.run_job(&host.tip(&branch).await, "unit", "failed", "FAIL: expected 42").await;
    host.hears(&pull, "claude", "repaired").await;
    assert!(host.file(&branch, "answer").await.unwrap().starts_with("expected 42\n"));

    let head = host.tip(&branch).await;
    host.run_job(&head, "unit", "canceled", "Has been canceled").await;
    host.run_job(&head, "unit", "passed", "").await;
    host.comment(&pull, "alice", &format!("/hopgate claude {}", call_tool("request_merge", json!({})))).await;
    let waiting = async || claude.tasks().await.into_iter().find(|task| task.meta("approval").is_string());
    let task = eventually("an approval", waiting).await;
    host.comment(&pull, "alice", &format!("/hopgate approve {}", task.meta("approval").as_str().unwrap()))
        .await;
    claude.reaches(task.id(), "completed").await;
    assert!(host.file("main", "answer").await.unwrap().starts_with("expected 42\n"));
    assert_eq!(claude.tasks().await.len(), 4);
    scene.finish().await;
}

async fn an_outage_a_rate_limit_and_lost_answers_leave_each_comment_once(on: On) {
    let mut scene = Scene::start(on, "").await;
    let claude = scene.gateway.agent("claude");
    scene.proxy.decide(|_, _| Fate::Refuse(503));
    let first = claude.send("echo first").await;
    let second = claude.send(Message::new("echo second").after(&first)).await;
    assert!(second.meta("issueUrl").is_null());
    scene.gateway.kill().await;

    let (limited, mut tried) = (if scene.host.kind == ForgeKind::GitHub { 403 } else { 429 }, HashSet::new());
    scene.proxy.decide(move |call, body| match body.split_once("-->") {
        Some((marker, _)) if call.starts_with("POST") && tried.insert(marker.to_owned()) => Fate::LoseAnswer,
        Some(_) if body.contains("hopgate:reply") && tried.insert("limit".into()) => Fate::Refuse(limited),
        None if call.starts_with("GET") && tried.len() == 2 && tried.insert("read".into()) => {
            Fate::Refuse(limited)
        }
        _ => Fate::Pass,
    });
    scene.gateway.serve().await;

    let host = &scene.host;
    let issue = host.issue_of(&claude, first.id(), &host.audit_repo).await;
    host.hears(&issue, "claude", "second").await;
    scene.proxy.heal();
    let third = claude.send(Message::new("echo third").after(&first)).await;
    host.hears(&issue, "claude", "third").await;
    let comments = host.comments(&issue).await;
    let markers = Vec::from_iter(comments.iter().map(|comment| comment.body.lines().next().unwrap()));
    let expected = [&first, &second, &third]
        .map(|task| ["status", "reply"].map(|kind| format!("<!-- hopgate:{kind}:{} -->", task.id())));
    assert_eq!(markers, expected.concat());
    assert_eq!(host.count_issues(&host.audit_repo).await, 1);
    scene.finish().await;
}

async fn a_thread_goes_on_after_a_rename(on: On) {
    let mut scene = Scene::start(on, "").await;
    let (issue, branch) = scene.ask_for("before").await;
    scene.host.hears(&issue, "gateway", "The change is in").await;

    scene.host.repo = scene.host.rename_repo().await;

    let (host, issue) = (&scene.host, scene.host.repo.item(issue.kind, issue.number));
    host.comment(&issue, "alice", "/hopgate claude echo 42 >>before; echo added").await;
    host.hears(&issue, "claude", "added").await;
    assert_eq!(host.file(&branch, "before").await.unwrap(), "41\n42\n");
    host.pull_from(&scene.ask_for("after").await.1).await;
    let tasks = scene.gateway.agent("claude").tasks().await;
    assert_eq!((tasks.len(), HashSet::<_>::from_iter(tasks.iter().map(Task::context)).len()), (3, 2));
    scene.finish().await;
}

/// There is no webhook, as on a machine with no public address.
async fn the_poller_finds_mentions_on_both_sides_of_a_hundred_comments(on: On) {
    let mut scene = Scene::stopped(on, "").await;
    scene.serve("1s").await;
    let issue = scene.host.open_issue("alice", "Long", "/hopgate echo opening").await;
    scene.host.hears(&issue, "gateway", "**echo** says").await;
    scene.gateway.stop().await;

    scene.host.comment(&issue, "alice", "/hopgate echo early").await;
    for number in 0..101 {
        scene.host.comment(&issue, "bob", &format!("Comment {number}.")).await;
    }
    scene.host.comment(&issue, "alice", "/hopgate echo late").await;
    scene.gateway.serve().await;

    let replies = async || scene.host.comments_with(&issue, "gateway", "**echo** says").await.len() >= 3;
    until("both replies", replies).await;
    let mut answers = super::answers(&scene.gateway, "echo").await;
    assert!(answers.remove(0).contains("opening"));
    assert_eq!(answers, ["early", "late"]);
    scene.finish().await;
}

/// An App's token is renewed unasked. An account's has to be replaced in the config.
async fn a_push_outlasts_a_token_that_expires_in_its_middle(on: On) {
    let mut scene = Scene::stopped(on, "").await;
    scene.host.replace_token().await;
    scene.serve("0").await;
    scene.host.connect(&scene.gateway).await;
    let pushing = scene.proxy.hold(|call, _| call.ends_with("/git-receive-pack"));
    let (_, branch) = scene.ask_for("answer").await;
    pushing.await;

    scene.host.replace_token().await;
    scene.proxy.heal();
    if scene.host.app.is_none() {
        let has_failed = async || scene.failing_lanes().await.iter().any(|lane| lane.starts_with("branch:"));
        until("the push to fail", has_failed).await;
        assert_eq!(scene.host.file(&branch, "answer").await, None);
        let config = scene.config("0");
        scene.gateway.reload(&config).await;
        scene.gateway.cli(&["outbox", "retry"]).await.ok();
    }

    scene.host.pull_from(&branch).await;
    assert_eq!(scene.host.file(&branch, "answer").await.unwrap(), "41\n");
    let [task] = <[Task; 1]>::try_from(scene.gateway.agent("claude").tasks().await).unwrap();
    assert_eq!(scene.gateway.agent("claude").settled(task.id()).await.outcome(), "ok");
    scene.finish().await;
}

macro_rules! conversations {
    ($module:ident, $on:expr) => {
        conversations!($module, $on, [
            both_doors_share_a_thread_and_its_hop_cap
            a_red_pull_request_is_repaired_and_merged
            an_outage_a_rate_limit_and_lost_answers_leave_each_comment_once
            a_thread_goes_on_after_a_rename
            the_poller_finds_mentions_on_both_sides_of_a_hundred_comments
            a_push_outlasts_a_token_that_expires_in_its_middle
        ]);
    };
    ($module:ident, $on:expr, [$($test:ident)*]) => {
        mod $module {
            use super::On;

            $(#[tokio::test]
            async fn $test() {
                Box::pin(super::$test($on)).await;
            })*
        }
    };
}

conversations!(on_gitea, On::Gitea);
conversations!(on_forgejo, On::Forgejo);
conversations!(on_github, On::GitHub);
conversations!(on_gitlab, On::GitLab);

/// Each script also checks that its fake notices a request that the maker's description forbids.
#[tokio::test]
async fn the_real_gh_and_glab_work_against_the_fakes() {
    for forge in ["github", "gitlab"] {
        let mut check =
            tools::script(&format!("tests/support/fake_forges/check_{forge}.py"), "python-forges");
        Output::of(check.env("TMPDIR", tools::scratch("check")), "").await.ok();
    }
}
