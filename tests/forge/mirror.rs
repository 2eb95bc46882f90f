//! What a task leaves in its issue.

use super::{proxy::Proxy, *};

#[tokio::test]
async fn a_task_leaves_a_status_from_the_system_and_a_reply_from_its_agent() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let claude = gateway.agent("claude");
    let request = "Look ``` ![chart](https://pixel.example/a.png) <img src=\"https://pixel.example/b.png\">";
    let task = claude.send(request).await;
    let issue = forge.issue_of(&claude, task.id()).await;

    let reply = issue.hears("claude", "Look").await;
    assert!(reply.body.starts_with("<!-- hopgate:"), "{}", reply.body);
    let status = issue.hears("gateway", "completed").await;
    for part in [task.id(), "admin", "a2a", "hop 0", &format!("````text\n{request}\n````")] {
        assert!(status.body.to_lowercase().contains(&part.to_lowercase()), "no {part} in {}", status.body);
    }
    let opening = forge.get(&issue.path()).await["body"].as_str().unwrap().to_owned();
    for body in [&opening, &status.body, &reply.body] {
        let html = forge.api("alice", "POST", "/markdown", json!({"Mode": "comment", "Text": body})).await;
        assert!(!html.as_str().unwrap().contains("<img"), "{html}");
    }
    assert!(reply.body.contains("[chart](https://pixel.example/a.png)"));

    let second = gateway.agent("echo").send(Message::new("no account").after(&task)).await;
    assert!(issue.hears("gateway", &format!("reply:{}", second.id())).await.body.contains("**echo** says"));
    assert_eq!(issue.comments().await.len(), 4);
}

#[tokio::test]
async fn a_long_answer_is_cut_with_its_fence_closed_and_attached_whole() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let claude = gateway.agent("claude");
    let text = format!("```\n{}end", "𝄞 é 漢\n".repeat(20_000));
    let task = claude.send(text.as_str()).await;
    assert_eq!(task.answer(), text);
    let issue = forge.issue_of(&claude, task.id()).await;

    for author in ["claude", "gateway"] {
        let with_file = async || {
            issue.comments_with(author, "𝄞").await.pop().filter(|found| !found.json["assets"][0].is_null())
        };
        let comment = eventually("the attachment", with_file).await;
        assert!(comment.body.len() <= 60_000 && comment.body.contains("```\n\n*Cut here."));
        assert_eq!(comment.json["assets"].as_array().unwrap().len(), 1);
        let download = http().get(comment.json["assets"][0]["browser_download_url"].as_str().unwrap());
        assert!(
            download.bearer_auth(forge.token("alice")).send().await.unwrap().text().await.unwrap() == text
        );
    }
}

#[tokio::test]
async fn a_failed_turn_gets_its_reason_and_what_it_said_so_far() {
    let World { forge, gateway: _running } = World::start(&(shell("claude") + &forge_token("claude"))).await;
    let issue = forge.open_issue("alice", "Fails", "@claude echo halfway; exit 37").await;

    let reply = issue.hears("claude", "did not complete").await;
    assert!(reply.body.contains("halfway") && reply.body.contains("37"), "{}", reply.body);
    issue.hears("gateway", "failed").await;
}

#[tokio::test]
async fn a_reply_lists_a_real_clis_tool_calls_and_usage() {
    let model = Model::start().await;
    let World { forge, gateway: _running } =
        World::start(&(model.agent("claude") + &forge_token("claude"))).await;
    let issue = forge.open_issue("alice", "Tools", "@claude RUN echo from-a-tool").await;

    let reply = issue.hears("claude", "<details>").await;
    let (_, details) = reply.body.split_once("<details>").unwrap();
    assert!(
        ["1 tool call", "echo from-a-tool", "tokens"].iter().all(|part| details.contains(part)),
        "{details}"
    );
}

#[tokio::test]
async fn a_task_canceled_before_it_ran_leaves_a_status_and_no_reply() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let claude = gateway.agent("claude");
    gateway.cli(&["pause"]).await.ok();
    let task = claude.start("never runs").await;
    let issue = forge.issue_of(&claude, task.id()).await;
    claude.cancel(task.id()).await.unwrap();
    gateway.cli(&["resume"]).await.ok();

    issue.hears("gateway", "canceled").await;
    drain(&issue).await;
    assert!(issue.comments_with("claude", "").await.is_empty());
}

#[tokio::test]
async fn a_short_task_in_an_existing_thread_costs_three_writes_at_most() {
    let (World { forge, gateway: _running }, proxy) = Proxy::world(&parrots(), "").await;
    let issue = forge.open_issue("alice", "Cheap", "").await;

    for round in 1..=3 {
        issue.comment("alice", &format!("@claude round {round}")).await;
        issue.hears("claude", &format!("round {round}")).await;
        issue.hears_times("gateway", "completed", round).await;
        assert!(proxy.writes() <= 3 * round, "{:#?}", proxy.calls(""));
    }
}

#[tokio::test]
async fn a_status_shows_a_running_task_and_comes_back_if_it_is_deleted() {
    let World { forge, gateway: _running } = World::start(&(shell("claude") + &forge_token("claude"))).await;
    let gate = Gate::closed();
    let issue = forge.open_issue("alice", "Slow", &format!("@claude {}; echo finished", gate.wait())).await;

    let status = issue.hears("gateway", "working").await;
    forge
        .api("alice", "DELETE", &format!("/repos/{}/issues/comments/{}", forge.repo, status.id), Value::Null)
        .await;
    gate.open();
    issue.hears("claude", "finished").await;
    issue.hears("gateway", "completed").await;
}

#[tokio::test]
async fn a_secret_of_the_config_never_reaches_the_thread() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let claude = gateway.agent("claude");
    let task = claude.send(format!("{} is the token", forge.token("gateway"))).await;
    let issue = forge.issue_of(&claude, task.id()).await;

    issue.hears("claude", "is the token").await;
    let all = format!("{:?} {}", issue.comments().await, forge.get(&issue.path()).await);
    assert!(!all.contains(forge.token("gateway")), "{all}");
}

#[tokio::test]
async fn joining_an_issue_that_does_not_exist_is_refused() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let claude = gateway.agent("claude");

    let refusal =
        claude.try_send(Message::new("hello").meta("repo", forge.repo.as_str()).meta("issue", 404)).await;
    assert!(refusal.unwrap_err().message.contains("#404"));
    assert_eq!(claude.tasks().await, []);
}

#[tokio::test]
async fn a_long_text_in_any_script_arrives_whole_in_both_directions() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let issue = forge.open_issue("alice", "Scripts", "See below.").await;
    for line in ["日本語の文", "😀𠮷é Привет"] {
        let text = [line; 600].join("\n");
        // Raw, the test's own comment would be damaged on its way in.
        let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        let request = forge.request("alice", "POST", &format!("{}/comments", issue.path()));
        let request = request.header("content-type", "application/json");
        request.body(format!(r#"{{"body":"@claude {escaped}"}}"#)).send().await.unwrap();
        assert!(issue.hears("claude", line).await.body.contains(&text));
    }
    drain(&issue).await;
    assert!(issue.comments().await.iter().all(|comment| !comment.body.contains('\u{fffd}')));
    gateway.cli(&["audit", "verify"]).await.ok();
}
