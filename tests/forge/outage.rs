//! The outbox when the forge fails: everything arrives later, in order and once.

use std::collections::HashSet;

use super::{
    proxy::{Fate, Proxy},
    *,
};

async fn issues_in(forge: &Forge, repo: &str) -> usize {
    forge.get(&format!("/repos/{repo}/issues?state=all")).await.as_array().unwrap().len()
}

/// Waits until `hopgate outbox list` names this cause, and gives the list.
async fn undelivered(gateway: &Gateway, cause: &str) -> String {
    eventually(&format!("a write that fails with {cause:?}"), async || {
        Some(gateway.cli(&["outbox", "list"]).await.ok()).filter(|listed| listed.contains(cause))
    })
    .await
}

#[tokio::test]
async fn tasks_go_on_while_the_forge_is_down_and_are_mirrored_in_order_after_a_crash() {
    let (World { mut gateway, forge }, proxy) = Proxy::world(&parrots(), "").await;
    let claude = gateway.agent("claude");
    proxy.decide(|_, _| Fate::Refuse(503));

    let first = claude.send("first").await;
    let second = claude.send(Message::new("second").after(&first)).await;
    assert_eq!((first.answer().as_str(), second.answer().as_str()), ("first", "second"));
    assert!(second.meta("issueUrl").is_null());
    gateway.kill().await;
    proxy.heal();
    gateway.serve().await;

    let issue = forge.issue_of(&claude, first.id()).await;
    issue.hears("claude", "second").await;
    let markers: Vec<_> = issue
        .comments()
        .await
        .iter()
        .map(|comment| comment.body.lines().next().unwrap().to_owned())
        .collect();
    let expected = [&first, &second]
        .map(|task| ["status", "reply"].map(|kind| format!("<!-- hopgate:{kind}:{} -->", task.id())));
    assert_eq!(markers, expected.concat());
}

#[tokio::test]
async fn a_write_that_landed_although_its_answer_was_lost_is_not_repeated() {
    let (World { gateway, forge }, proxy) = Proxy::world(&parrots(), "").await;
    let claude = gateway.agent("claude");
    let mut tried = HashSet::new();
    proxy.decide(move |call, body| {
        let first_try = call.starts_with("POST")
            && tried.insert((
                call.to_owned(),
                body.split("-->").next().map(str::to_owned).filter(|_| !call.ends_with("assets")),
            ));
        if first_try { Fate::LoseAnswer } else { Fate::Pass }
    });

    let task = claude.send("long ".repeat(20_000)).await;
    let issue = forge.issue_of(&claude, task.id()).await;
    drain(&issue).await;

    assert_eq!(issues_in(&forge, &forge.audit_repo).await, 1);
    for author in ["gateway", "claude"] {
        let comments = issue.comments_with(author, "long long").await;
        assert_eq!(comments.len(), 1, "{author}");
        assert_eq!(comments[0].json["assets"].as_array().unwrap().len(), 1, "{author}");
    }
}

#[tokio::test]
async fn a_strangers_marker_does_not_keep_a_reply_away() {
    let (World { gateway, forge }, proxy) = Proxy::world(&parrots(), "").await;
    proxy.decide(|_, body| if body.contains("hopgate:reply") { Fate::Refuse(429) } else { Fate::Pass });
    let issue = forge.open_issue("alice", "Markers", "@claude the real reply").await;
    issue.hears("gateway", "the real reply").await;

    let task = gateway.agent("claude").tasks().await.remove(0);
    issue.comment("bob", &format!("<!-- hopgate:reply:{} -->\nNothing to see.", task.id())).await;
    proxy.heal();
    issue.hears("claude", "the real reply").await;
}

#[tokio::test]
async fn one_failing_thread_holds_up_no_other() {
    let (World { forge, gateway: _running }, proxy) = Proxy::world(&parrots(), "").await;
    proxy.decide(|call, _| {
        if call.starts_with("POST") && call.contains("/issues/1/") { Fate::Refuse(500) } else { Fate::Pass }
    });

    let failing = forge.open_issue("alice", "Fails", "@claude held up").await;
    until("a failed write", async || proxy.writes() > 0).await;
    forge.open_issue("alice", "Works", "@claude goes on").await.hears("claude", "goes on").await;
    assert!(failing.comments().await.is_empty());

    proxy.heal();
    failing.hears("claude", "held up").await;
}

#[tokio::test]
async fn a_renamed_repository_is_followed_both_ways() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let issue = forge.open_issue("alice", "Moves", "@claude before").await;
    issue.hears("claude", "before").await;

    let name = format!("renamed-{}", unique());
    forge.api("alice", "PATCH", &format!("/repos/{}", forge.repo), json!({"name": name})).await;
    let issue = forge.issue(&format!("acme/{name}"), issue.number);
    issue.comment("alice", "@claude after").await;

    issue.hears("claude", "after").await;
    let tasks = gateway.agent("claude").tasks().await;
    assert_eq!(tasks[0].context(), tasks[1].context());
}

#[tokio::test]
async fn what_an_archived_repository_refuses_stays_visible_and_arrives_once_it_is_open_again() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let claude = gateway.agent("claude");
    let first = claude.send("before").await;
    let issue = forge.issue_of(&claude, first.id()).await;
    issue.hears("claude", "before").await;
    let archive = async |archived| {
        forge.api("alice", "PATCH", &format!("/repos/{}", issue.repo), json!({"archived": archived})).await
    };

    archive(true).await;
    assert_eq!(claude.send(Message::new("meanwhile").after(&first)).await.answer(), "meanwhile");
    assert!(undelivered(&gateway, "archived").await.contains(&issue.reference()));

    archive(false).await;
    issue.hears("claude", "meanwhile").await;
}

#[tokio::test]
async fn a_thread_whose_issue_was_deleted_goes_on_in_a_new_one() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let claude = gateway.agent("claude");
    let first = claude.send("before").await;
    let deleted = forge.issue_of(&claude, first.id()).await;
    deleted.hears("claude", "before").await;
    deleted.hears("gateway", "completed").await;
    forge.api("alice", "DELETE", &deleted.path(), Value::Null).await;

    let second = claude.send(Message::new("after").after(&first)).await;
    // Any number of statuses may come before the reply, which alone is tried from the agent's account.
    let statuses =
        async || Some(gateway.log().split_once("account cannot comment")?.0.matches("given_up=true").count());
    let statuses = eventually("the reply's try", statuses).await.max(1);
    let all_given_up =
        async || gateway.cli(&["outbox", "list"]).await.ok().matches("stuck").count() > statuses;
    until("the status and the reply to be given up", all_given_up).await;
    undelivered(&gateway, "deleted").await;
    assert_eq!(issues_in(&forge, &forge.audit_repo).await, 0);
    gateway.cli(&["outbox", "retry"]).await.ok();

    until("a new issue", async || issues_in(&forge, &forge.audit_repo).await == 1).await;
    forge.issue(&forge.audit_repo, deleted.number + 1).hears("claude", "after").await;
    assert_eq!(claude.get(second.id()).await.meta("issue"), deleted.number + 1);
    let findings = gateway.cli(&["audit", "verify"]).await.stdout;
    assert_eq!(findings.matches("was deleted").count(), 1, "{findings}");
    assert!(findings.contains(&format!("earlier issue #{}", deleted.number)), "{findings}");
}

#[tokio::test]
async fn the_system_account_posts_for_an_agent_whose_token_was_revoked() {
    let config = parrots().replace(&forge_token("claude"), "forge_token = \"0123456789abcdef\"\n");
    let World { forge, gateway: _running } = World::start(&config).await;

    let issue = forge.open_issue("alice", "Revoked", "@claude still heard").await;
    assert!(issue.hears("gateway", "**claude** says").await.body.contains("still heard"));
}

#[tokio::test]
async fn a_new_system_token_delivers_what_a_revoked_one_could_not() {
    let forge = Forge::start().await;
    let config = parrots() + &forge.config();
    let mut gateway = Gateway::start(&config.replace(forge.token("gateway"), "0123456789abcdef")).await;
    let claude = gateway.agent("claude");
    let task = claude.send("kept").await;
    undelivered(&gateway, "refused the token").await;

    gateway.configure(&config).restart().await;
    forge.issue_of(&claude, task.id()).await.hears("claude", "kept").await;
}

#[tokio::test]
async fn with_require_mirror_a_task_waits_for_its_issue() {
    let (World { gateway, forge }, proxy) = Proxy::world(&parrots(), "require_mirror = true\n").await;
    let claude = gateway.agent("claude");
    proxy.decide(|call, _| if call.starts_with("POST") { Fate::Refuse(503) } else { Fate::Pass });

    let task = claude.start("on the record").await;
    until("two tries to open the issue", async || proxy.writes() >= 2).await;
    assert_eq!(claude.get(task.id()).await.state(), "submitted");

    proxy.heal();
    assert_eq!(claude.settled(task.id()).await.answer(), "on the record");
    forge.issue_of(&claude, task.id()).await.hears("claude", "on the record").await;
}

#[tokio::test]
async fn a_reload_without_require_mirror_launches_what_waited() {
    let (World { gateway, .. }, proxy) = Proxy::world(&parrots(), "require_mirror = true\n").await;
    proxy.decide(|call, _| if call.starts_with("POST") { Fate::Refuse(503) } else { Fate::Pass });
    let task = gateway.agent("claude").start("off the record").await;
    until("two tries to open the issue", async || proxy.writes() >= 2).await;

    let config = std::fs::read_to_string(gateway.folder.join("hopgate.toml")).unwrap();
    gateway.write("hopgate.toml", config.replace("require_mirror = true", ""));
    gateway.signal(rustix::process::Signal::HUP);
    assert_eq!(gateway.agent("claude").settled(task.id()).await.answer(), "off the record");
}

#[tokio::test]
async fn a_webhook_is_kept_until_the_forge_can_say_who_was_assigned() {
    let (World { mut gateway, forge }, proxy) = Proxy::world(&parrots(), "poll_interval = \"0\"\n").await;
    let issue = forge.open_issue("alice", "Assigned", "In the dark.").await;
    drain(&issue).await;
    proxy.decide(|_, _| Fate::Refuse(502));

    issue.assign("alice", &["claude"]).await;
    undelivered(&gateway, "inbox").await;
    gateway.kill().await;
    proxy.heal();
    gateway.serve().await;
    issue.hears("claude", "In the dark.").await;
}

#[tokio::test]
async fn a_write_that_lands_after_its_retry_is_taken_back() {
    let (World { gateway, forge }, proxy) = Proxy::world(&parrots(), "poll_interval = \"1s\"\n").await;
    let claude = gateway.agent("claude");
    let mut tried = HashSet::new();
    proxy.decide(move |call, body| {
        let is_first = call.starts_with("POST") && tried.insert(body.split("-->").next().map(str::to_owned));
        if is_first { Fate::LandLate } else { Fate::Pass }
    });
    let task = claude.send("only once").await;
    let issue = forge.issue_of(&claude, task.id()).await;
    let reply = issue.hears("claude", "only once").await;

    proxy.heal();
    assert_eq!(proxy.let_late_calls_land().await, 3, "the issue, the status and the reply");
    until("the duplicates to go", async || issue.comments().await.len() == 2).await;
    assert_eq!(issue.hears("claude", "only once").await.id, reply.id);
    let twin = forge.issue(&issue.repo, issue.number + 1);
    until("the second issue to close", async || forge.get(&twin.path()).await["state"] == "closed").await;
    gateway.cli(&["audit", "verify"]).await.ok();
}
