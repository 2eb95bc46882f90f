//! What is special about GitHub: ETags, rate limits, an App's tokens, reviews, checks and large diffs.

use std::time::Instant;

use chrono::{TimeDelta, Utc};
use hmac::{Hmac, KeyInit, Mac};
use hopgate_forge_mirror::{
    Checks, Forge, ForgeError, ItemRef, MergeStyle, NewPull, Verdict,
    model::{Activity, CheckState, Edited, MergeOutcome, NewLineComment, Pull},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::support::*;

/// The API calls of an account so far, each with its status.
async fn calls(host: &Host, account: &str) -> Vec<(String, u64)> {
    let all = host.control("calls", Value::Null).await;
    let own = all.as_array().unwrap().iter().filter(|call| call["account"] == host.login(account));
    own.map(|call| (call["call"].as_str().unwrap().into(), call["status"].as_u64().unwrap())).collect()
}

async fn count(host: &Host, is_it: impl Fn(&str) -> bool) -> usize {
    calls(host, "gateway").await.iter().filter(|(call, _)| is_it(call)).count()
}

async fn open_pull(host: &Host, forge: &dyn Forge, text: &str) -> Pull {
    host.push_file("notes", "notes.txt", text).await;
    forge.open_pull(&host.repo, NewPull::new("notes", "main", "Notes", "")).await.unwrap()
}

async fn activity(forge: &dyn Forge, item: &ItemRef) -> Vec<Activity> {
    let issue = forge.issue(item).await.unwrap();
    forge.activity(&issue, issue.created_at, &|_, _| true).await.unwrap().activity
}

#[tokio::test]
async fn polling_an_idle_repository_costs_no_quota() {
    let host = Host::start(On::GitHub).await;
    let config = format!("[agents.echo]\nlauncher = \"echo\"\n{}poll_interval = \"1s\"\n", host.config());
    let _gateway = Gateway::start(&config).await;
    let polled = format!("{}/pulls/comments", host.repo.path());
    let polls = async || count(&host, |call| call.contains(&polled)).await;
    until("a whole poll", async || polls().await >= 2).await;

    let (before, first) = (calls(&host, "gateway").await.len(), polls().await);
    until("three more", async || polls().await >= first + 3).await;
    let later = calls(&host, "gateway").await.split_off(before);
    assert!(later.iter().all(|(_, status)| *status == 304), "{later:?}");

    let issue = host.open_issue("alice", "News", "/hopgate echo awake").await;
    host.hears(&issue, "gateway", "**echo** says").await;
    host.finish().await;
}

#[tokio::test]
async fn a_kept_page_hides_nothing_that_came_after_it() {
    let host = Host::start(On::GitHubEnterprise).await;
    let (forge, since) = (host.client(), Utc::now() - TimeDelta::minutes(1));
    let (old, long) = (host.open_issue("alice", "Old", "").await, host.open_issue("alice", "Long", "").await);
    host.comment(&old, "alice", "The only one that is wanted.").await;
    for number in 0..100 {
        host.comment(&long, "bob", &format!("Comment {number}.")).await;
    }
    assert_eq!(forge.comments(&long).await.unwrap().len(), 100);
    host.comment(&long, "bob", "The first page is as it was.").await;
    assert_eq!(forge.comments(&long).await.unwrap().len(), 101);

    let pages = async || count(&host, |call| call.contains("/issues/comments")).await;
    assert!(forge.changed_since(&host.repo, since, &|_, _| true).await.unwrap().contains(&old));
    assert_eq!(pages().await, 4);
    let later = Utc::now() + TimeDelta::minutes(1);
    assert!(forge.changed_since(&host.repo, later, &|_, _| true).await.unwrap().is_empty());
    assert_eq!(pages().await, 5);
    host.finish().await;
}

#[tokio::test]
async fn no_client_of_a_limited_account_sends_anything() {
    let host = Host::start(On::GitHubEnterprise).await;
    let (issue, forge) = (host.open_issue("alice", "Busy", "").await, host.client());
    let of = |account: &str| host.client().as_account(host.token(account).into());
    for (account, kind, status, headers, wait) in [
        ("gateway", "primary", 403, true, 900),
        ("claude", "secondary", 429, true, 900),
        ("codex", "secondary", 403, false, 60),
    ] {
        let limit =
            json!({"account": account, "kind": kind, "status": status, "seconds": 900, "headers": headers});
        host.control("limit", limit).await;
        let error = of(account).comment(&issue, "Not now.").await.unwrap_err();
        assert!(error.is_temporary() && !error.may_have_landed(), "{error:?}");
        assert!((wait - 40..=wait + 2).contains(&error.retry_after().unwrap().as_secs()), "{error:?}");

        assert!(of(account).whoami().await.unwrap_err().retry_after().is_some());
        assert_eq!(calls(&host, account).await.len(), 1);
    }
    // It has kept the pauses alive, as the old connection does during a reload.
    assert!(forge.whoami().await.is_err());

    host.control("limit", json!({"account": "carol", "kind": "secondary", "status": 403, "seconds": 1}))
        .await;
    until("the pause to end", async || of("carol").comment(&issue, "Now.").await.is_ok()).await;
    assert_eq!(host.comments(&issue).await.len(), 1);
    assert_eq!(host.control("disobeyed", Value::Null).await, json!([]));
    host.finish().await;
}

#[tokio::test]
async fn progress_is_shown_only_as_often_as_the_limits_allow_and_holds_up_no_reply() {
    let host = Host::start(On::GitHub).await;
    let (gateway, gate) = (Gateway::start(&(shell("coder") + &host.config())).await, Gate::closed());
    let (coder, began) = (gateway.agent("coder"), Instant::now());
    let task = coder.start(gate.wait().as_str()).await;
    let is_delivered = async || {
        let backlog = gateway.cli(&["status", "--json"]).await.json()["undelivered"].take();
        backlog["count"] == 0 && backlog["untried"] == 0
    };
    let edits = async || count(&host, |call| call.starts_with("PATCH") && call.contains("/comments/")).await;
    // Each message changes the status. The burst of 20 is used up well before the last.
    for _ in 0..30 {
        coder.start(Message::new("echo steered").with("taskId", task.id())).await;
        until("the lane to be empty", is_delivered).await;
    }
    let made = edits().await;
    assert!((15..=20 + began.elapsed().as_secs() as usize / 12).contains(&made), "{made}");

    // What was put off comes unasked.
    let issue = host.issue_of(&coder, task.id(), &host.audit_repo).await;
    let shows_all = |comment: &Comment| comment.body.matches("steers]").count() == 30;
    until("the last message", async || host.comments(&issue).await.iter().any(shows_all)).await;

    gate.open();
    host.hears(&issue, "gateway", &format!("reply:{}", task.id())).await;
    host.hears(&issue, "gateway", "completed").await;

    host.finish().await;
}

#[tokio::test]
async fn an_apps_tokens_are_kept_renewed_and_narrowed_for_git() {
    let host = Host::start(On::GitHub).await;
    let forge = host.client();
    let made = async || {
        let all = host.control("calls", Value::Null).await;
        all.as_array()
            .unwrap()
            .iter()
            .filter(|it| it["call"].as_str().unwrap().contains("access_tokens"))
            .count()
    };
    let issue = forge.open_issue(&host.repo, "One", "").await.unwrap().item;
    assert!(forge.repo(&host.audit_repo).await.unwrap().permissions.push);
    assert_eq!(made().await, 1);
    host.control("expire", json!({"at": "now"})).await;
    forge.comment(&issue, "After a 401.").await.unwrap();
    assert_eq!((made().await, host.comments(&issue).await.len()), (2, 1));

    // The name is an old one by now.
    host.rename_repo().await;
    let token = forge.git_token(&host.repo).await.unwrap();
    assert_eq!(forge.git_token(&host.repo).await.unwrap().expose_secret(), token.expose_secret());
    let narrowed = forge.as_account(token.clone());
    assert!(narrowed.branch_tip(&host.repo, "main").await.unwrap().is_some());
    assert!(matches!(narrowed.repo(&host.audit_repo).await, Err(ForgeError::NotFound)));
    assert!(matches!(narrowed.comment(&issue, "No.").await, Err(ForgeError::Forbidden(_))));
    assert!(!format!("{narrowed:?}").contains(token.expose_secret()));

    forge.discard_git_token(&token).await;
    assert_ne!(forge.git_token(&host.repo).await.unwrap().expose_secret(), token.expose_secret());
    host.finish().await;
}

#[tokio::test]
async fn a_workflow_that_the_app_may_not_push_names_the_permission_and_no_token_is_kept() {
    let host = Host::start(On::GitHub).await;
    let mut gateway = Gateway::start(&(shell("coder") + &host.config())).await;
    let script = "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/ci.yml";
    let coder = gateway.agent("coder");
    let task = coder.send(Message::new(script).meta("repo", host.repo.to_string())).await;
    gateway.cli(&["approvals", "approve", task.meta("approval").as_str().unwrap()]).await.ok();

    let issue = host.issue_of(&coder, task.id(), &host.repo).await;
    host.hears(&issue, "gateway", "Give the App the permission Workflows").await;
    gateway.stop().await;
    let mut search = tools::command(which::which("grep").unwrap());
    search.args(["-rlE", "ghs_[0-9]+_|eC1hY2Nlc3MtdG9rZW46"]).arg(gateway.data_dir());
    let found = Output::of(&mut search, "").await;
    assert!(found.code == 1 && !gateway.log().contains("ghs_"), "{found:?}");
    host.finish().await;
}

#[tokio::test]
async fn a_review_outlives_a_line_off_the_diff_and_anothers_edit_is_not_its_authors() {
    let host = Host::start(On::GitHubEnterprise).await;
    let forge = host.client();
    let (pull, carol) =
        (open_pull(&host, &*forge, "one\ntwo\n").await, forge.as_account(host.token("carol").into()));
    let line = |path: &str, line, body: &str| NewLineComment::new(path.into(), line, body.into());
    let lines = [
        line("notes.txt", 2, "On it."),
        line("notes.txt", 3, "Past it."),
        line("other.txt", 1, "Beside it."),
    ];
    let sent = carol.review(&pull, Verdict::RequestChanges, "Three remarks.", &lines).await.unwrap();
    assert_eq!(Vec::from_iter(sent.lines.iter().map(|line| &*line.body)), ["On it."]);
    assert!(sent.requests_changes && sent.body.starts_with("Three remarks."), "{sent:?}");
    assert!(sent.body.contains("notes.txt:3") && sent.body.ends_with("Beside it."), "{sent:?}");

    let plain = forge.comment(&pull.item, "On no line.").await.unwrap();
    assert!(plain.id < 1 << 52 && sent.lines[0].id > 1 << 52);
    let path = format!("/pulls/{}", pull.item.number);
    let raw = host.in_repo("GET", &format!("{path}/comments"), Value::Null).await[0]["id"].take();
    host.in_repo("POST", &format!("{path}/comments/{raw}/replies"), json!({"body": "An answer."})).await;
    host.in_repo("PUT", &format!("{path}/reviews/{}", sent.id), json!({"body": "Forged."})).await;
    host.in_repo("PATCH", &format!("/pulls/comments/{raw}"), json!({"body": "Forged too."})).await;

    let mut found =
        Vec::from_iter(activity(&*forge, &pull.item).await.into_iter().filter_map(|done| match done {
            Activity::CommentedOnLine(line, edited) => Some((line.body, edited == Edited::Yes)),
            Activity::Reviewed(review, _) => Some((review.body, !review.lines.is_empty())),
            _ => None,
        }));
    found.sort();
    assert_eq!(found, [("".into(), false), ("An answer.".into(), false), ("Forged too.".into(), true)]);
    host.finish().await;
}

#[tokio::test]
async fn only_the_newest_run_of_a_check_counts_and_its_log_is_fetched_without_the_token() {
    let host = Host::start(On::GitHub).await;
    let (forge, head) = (host.client(), host.tip("main").await);
    let (failing, log) =
        (Checks::Failing(vec!["ci".into()]), "secret at the start\n".repeat(50) + "FAIL: the end");
    for (result, expected) in [
        ("failed", failing.clone()),
        ("running", Checks::Pending(vec!["ci".into()])),
        ("canceled", failing),
        ("passed", Checks::Passing),
    ] {
        host.run_job(&head, "ci", result, "").await;
        assert_eq!(forge.checks(&host.repo, &head).await.unwrap(), expected, "{result}");
    }

    host.run_job(&head, "ci", "failed", &log).await;
    let [check] = <[_; 1]>::try_from(forge.each_check(&host.repo, &head).await.unwrap()).unwrap();
    assert_eq!(check.state, CheckState::Failed);
    let end = forge.check_log(&host.repo, &head, &check, None, 60).await.unwrap().unwrap();
    assert!(end.lines().count() == 1 && end.ends_with("FAIL: the end\n"), "{end}");
    host.finish().await;
}

#[tokio::test]
async fn a_large_diff_comes_file_by_file_and_the_base_is_its_newest_commit() {
    let host = Host::start(On::GitHubEnterprise).await;
    let forge = host.client();
    let pull = open_pull(&host, &*forge, &"x\n".repeat(20_001)).await;
    let (diff, is_whole) = forge.diff(&pull.item, 200).await.unwrap();
    assert!(diff.starts_with("diff --git a/notes.txt b/notes.txt\n") && !is_whole, "{diff}");
    assert!(calls(&host, "gateway").await.iter().any(|(_, status)| *status == 406));
    assert!(forge.last_push(&pull).await.unwrap().is_none());

    let tip = host.push_file("main", "other.txt", "moved\n").await;
    let now = forge.pull(&pull.item).await.unwrap();
    assert_eq!((now.base.sha, now.merge_base), (tip, Some(pull.base.sha)));
    host.finish().await;
}

#[tokio::test]
async fn a_merge_joins_the_queue_where_there_is_one_and_closes_no_issue_in_a_persons_name() {
    let host = Host::start(On::GitHubEnterprise).await;
    let (forge, issue) = (host.client(), host.open_issue("alice", "Wanted", "").await);
    let pull = open_pull(&host, &*forge, "one\n").await;
    forge.edit_pull(&pull.item, "Notes", &format!("Closes #{}", issue.number)).await.unwrap();
    let alice = forge.as_account(host.token("alice").into());
    let merged = alice.merge(&pull.item, &pull.head.sha, MergeStyle::Squash, "Notes").await;
    assert_eq!(merged.unwrap(), MergeOutcome::Merged);

    assert_eq!(host.get(&host.item_path(&issue)).await["state"], "closed");
    for item in [&issue, &pull.item] {
        assert!(!activity(&*forge, item).await.iter().any(|done| matches!(done, Activity::Closed(_))));
    }

    host.control("merge_queue", json!({"repo": host.repo.path()})).await;
    let head = host.push_file("more", "more.txt", "more\n").await;
    let next = forge.open_pull(&host.repo, NewPull::new("more", "main", "More", "")).await.unwrap().item;
    // GitHub would let Alice jump the queue.
    for account in [&alice, &forge] {
        assert_eq!(
            account.merge(&next, &head, MergeStyle::Squash, "More").await.unwrap(),
            MergeOutcome::Queued
        );
    }
    host.finish().await;
}

#[tokio::test]
async fn an_admins_token_bypasses_no_branch_rule() {
    let host = Host::start(On::GitHubEnterprise).await;
    let alice = host.client().as_account(host.token("alice").into());
    let pull = open_pull(&host, &*alice, "one\n").await;
    for state in ["blocked", "behind"] {
        host.control("rule", json!({"repo": host.repo.path(), "state": state})).await;
        let outcome = alice.merge(&pull.item, &pull.head.sha, MergeStyle::Squash, "Notes").await.unwrap();
        assert!(matches!(&outcome, MergeOutcome::Refused(why) if why.contains("rule")), "{outcome:?}");
    }
    assert!(alice.pull(&pull.item).await.unwrap().is_open());
    host.finish().await;
}

#[tokio::test]
async fn an_old_request_is_not_new_when_it_is_hidden_or_transferred() {
    let host = Host::start(On::GitHubEnterprise).await;
    let (forge, webhooks) = (host.client(), Webhooks::listen().await);
    host.add_webhook(&host.repo, &webhooks.url, true).await;
    let item = host.open_issue("alice", "Old", "/hopgate echo go").await;
    host.comment(&item, "alice", "/hopgate echo again").await;
    let since = forge.comments(&item).await.unwrap()[0].created_at + TimeDelta::seconds(1);
    until("the comment's time to move", async || {
        host.control("hide", json!({"repo": host.repo.path(), "number": item.number})).await;
        forge.comments(&item).await.unwrap()[0].updated_at >= since
    })
    .await;
    let history = forge.activity(&forge.issue(&item).await.unwrap(), since, &|_, _| true).await.unwrap();
    assert!(history.activity.is_empty(), "{history:?}");

    let opened = webhooks.find("the opening", |webhook| {
        serde_json::from_str::<Value>(&webhook.body).ok().filter(|payload| payload["action"] == "opened")
    });
    let mut payload = opened.await;
    let events = |payload: &Value| {
        let (secret, body) = (Host::WEBHOOK_SECRET.as_bytes(), payload.to_string());
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret).unwrap().chain_update(&body).finalize();
        let signature = format!("sha256={}", hex::encode(mac.into_bytes()));
        let headers = [("x-github-event", "issues"), ("x-hub-signature-256", signature.as_str())];
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        forge.read_webhook(secret, &headers.into_iter().collect(), body.as_bytes()).unwrap().len()
    };
    assert_eq!(events(&payload), 1);
    payload["changes"] = json!({"old_issue": payload["issue"], "old_repository": payload["repository"]});
    assert_eq!(events(&payload), 0);
    host.finish().await;
}
