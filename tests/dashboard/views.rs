//! What the dashboard offers, counts and marks, and how it bears a gateway that changes or falls silent.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::http::StatusCode;
use serde_json::json;

use super::{BOB, CLIENTS, gateway_that_asks, play};
use crate::support::*;

#[tokio::test]
async fn the_page_offers_only_what_the_config_allows_now_and_keeps_a_whole_draft() {
    let more = "[agents.coder.skills.review]\ndescription = 'Reviews'\ninstruction = 'Review.'\n\
                [clients.robot]\ntoken = 'robot-token-0123456789'\nkind = 'agent'\n\
                scopes = ['agent:read', 'agent:admin']\n";
    let gateway = Gateway::start(&format!("{}{more}{CLIENTS}", shell("coder"))).await;
    let of_bob = gateway.agent("echo").with_token(BOB).send("mine").await;
    let of_coder = gateway.agent("coder").send(Message::new("true").after(&of_bob)).await;
    play("offers", &gateway, json!({ "ofBob": of_bob.id(), "ofCoder": of_coder.id() })).await;
}

#[tokio::test]
async fn a_silent_gateway_shows_and_a_session_outlasts_a_rate_limit() {
    let gateway = Gateway::start(&shell("coder")).await;
    play("silence", &gateway, json!({})).await;
}

#[tokio::test]
async fn a_diff_has_every_file_and_a_refused_push_is_marked() {
    let gateway = Gateway::start(&shell("coder")).await;
    let repo = tools::scratch("repository");
    let script = "git init -qb main; git -c user.name=alice -c user.email=a commit --allow-empty -qm First
        mkdir -p .git/hooks; cd .git/hooks; printf '#!/bin/sh\\nexit 1\\n' > pre-receive; chmod +x pre-receive";
    Output::of(
        tools::command("sh").env("PATH", "/usr/bin:/bin").args(["-ec", script]).current_dir(&repo),
        "",
    )
    .await
    .ok();
    let change = "seq 6000 > big.txt; echo z > zz.txt; echo cv > résumé.md; mkdir 'a b'; echo c > 'a b/c.txt'
        printf '\\0\\1' > bytes; printf '2 ** 3 ** 4 is **large**\\n\\n- one\\n- `two`\\n'";
    gateway.agent("coder").send(Message::new(change).meta("repo", repo.to_str().unwrap())).await;
    play("changes", &gateway, json!({})).await;
}

#[tokio::test]
async fn lists_are_paged_and_each_question_counts_once() {
    let ask = call_tool("ask_caller", json!({ "text": "Which colour?" }));
    let pair = "[workflows.pair]\nkind = 'parallel'\nagents = ['one', 'two']\n";
    let gateway = Gateway::start(&(scripted("one", &ask) + &scripted("two", &ask) + pair + CLIENTS)).await;
    let echo = gateway.agent("echo");
    gateway.agent("pair").start("Choose.").await;
    for number in 0..13 {
        echo.send(format!("ended {number}.")).await;
    }
    for agent in ["one", "two", "pair"].map(|name| gateway.agent(name)) {
        until("a question", async || agent.tasks().await.iter().any(|task| task.outcome() == "question"))
            .await;
    }
    gateway.cli(&["pause"]).await.ok();
    futures::future::join_all((0..205).map(|_| echo.start("queued"))).await;
    play("lists", &gateway, json!({})).await;
}

#[tokio::test]
async fn a_pull_request_where_nobody_was_asked_opens_the_thread_that_made_it() {
    let World { gateway, forge } = World::start(&(shell("coder") + CLIENTS)).await;
    let task = gateway.agent("coder").send(Message::new("echo new > notes").meta("repo", &*forge.repo)).await;
    let pulls = format!("/repos/{}/pulls", forge.repo);
    let number = eventually("the pull request", async || forge.get(&pulls).await[0]["number"].as_u64()).await;
    let pull = forge.issue(&forge.repo, number).reference();
    play("pull-request", &gateway, json!({ "task": task.id(), "pull": pull })).await;
}

#[tokio::test]
async fn status_and_the_page_show_what_waits_and_what_is_undelivered_until_a_retry() {
    let is_gone = Arc::new(AtomicBool::new(true));
    let gone = Arc::clone(&is_gone);
    let receiver = axum::Router::new()
        .fallback(async move || if gone.load(Ordering::SeqCst) { StatusCode::GONE } else { StatusCode::OK });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, receiver).into_future());
    let push = "[push]\nallow_hosts = ['127.0.0.1']\n";
    let gateway = gateway_that_asks(r#"contains(input.detail.text, "risky")"#, push).await;
    let echo = gateway.agent("echo");
    let configuration = json!({ "taskPushNotificationConfig": { "url": url } });
    let sent = json!({ "message": Message::new("a risky plan").0, "configuration": configuration });
    let asking = Task(echo.call("SendMessage", sent).await.unwrap()["task"].take());
    let approval = asking.meta("approval").as_str().unwrap();
    gateway.cli(&["pause"]).await.ok();
    let queued = echo.start("later").await;

    let status = eventually("the failed delivery", async || {
        Some(gateway.cli(&["status"]).await.ok()).filter(|status| status.contains("answered 410"))
    })
    .await;
    for words in
        ["is paused", "0 running, 1 queued", asking.id(), &format!("approval {approval}"), "Undelivered: 1"]
    {
        assert!(status.contains(words), "no {words:?} in {status}");
    }
    assert_eq!(gateway.cli(&["status", "--token", BOB]).await.code, 1);

    is_gone.store(false, Ordering::SeqCst);
    play("undelivered", &gateway, json!({ "queued": queued.id() })).await;
    gateway.cli(&["approvals", "deny", &format!("{approval:.5}")]).await.ok();
    let status = gateway.cli(&["status", "--json"]).await.json();
    assert_eq!((&status["waiting"]["count"], &status["undelivered"]["count"]), (&json!(0), &json!(0)));
}
