//! What the dashboard offers, counts and marks, and how it bears a gateway that changes or falls silent.

use serde_json::json;

use super::{BOB, CLIENTS, play};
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
