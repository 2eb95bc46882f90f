//! What starts a task from the forge, and what does not.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;

use super::{proxy::Proxy, *};

#[tokio::test]
async fn only_a_whole_name_at_the_start_of_a_line_of_prose_summons() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let inert = "@claudette a\n\nx@claude.example b\n\n@claude-bot c\n\nAsk @claude d\n\n> @claude e\n\n\
                 ```\n@claude f\n```\n\n<!--\n@claude g\n-->\n\n@claude";
    let issue = forge.open_issue("alice", "@claude a title is no summons", inert).await;
    issue.comment("alice", inert).await;
    issue.comment("alice", "Two things.\r\n\r\n- @Claude, @codex: one\r\n- @claude two").await;

    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["one\n\ntwo"]);
    assert_eq!(answers(&gateway, "codex").await, ["one"]);
}

#[tokio::test]
async fn a_quote_summons_when_that_is_turned_on_but_never_commands() {
    let World { gateway, forge } = world_with(&parrots(), "summon_in_quotes = true\n").await;
    let issue = forge.open_issue("alice", "Quotes", "> /hopgate nonsense\n\n> @claude quoted").await;

    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["quoted"]);
    assert!(issue.comments_with("gateway", "nonsense").await.is_empty());
}

#[tokio::test]
async fn an_edit_summons_nobody_and_is_answered_once() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let issue = forge.open_issue("alice", "Edits", "Nothing yet.").await;
    let comment = issue.comment("alice", "fix this").await;
    let strangers = issue.comment("bob", "me too").await;
    drain(&issue).await;

    edit(&forge, "bob", &strangers, "@claude me too").await;
    edit(&forge, "alice", &comment, "@claude fix this").await;
    edit(&forge, "alice", &comment, "@claude @codex fix this").await;
    issue.hears("gateway", "edit does not summon").await;
    forge.api("alice", "PATCH", &issue.path(), json!({"body": "@claude now"})).await;

    drain(&issue).await;
    assert_eq!(issue.hears_times("gateway", "edit does not summon", 2).await.len(), 2);
    assert_eq!(answers(&gateway, "claude").await, [""; 0]);
}

#[tokio::test]
async fn mending_a_typo_in_a_summons_runs_nothing_and_says_nothing() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let issue = forge.open_issue("alice", "Typos", "").await;
    let comment = issue.comment("alice", "@claude fxi this").await;
    issue.hears("claude", "fxi this").await;

    edit(&forge, "alice", &comment, "@claude fix this").await;
    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["fxi this"]);
    assert!(issue.comments_with("gateway", "does not summon").await.is_empty());
}

#[tokio::test]
async fn assigning_an_agent_summons_it_with_the_issues_text_each_time() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let issue = forge.open_issue("alice", "Login times out", "After a minute.").await;

    issue.assign("alice", &["claude"]).await;
    issue.hears("claude", "After a minute.").await;
    issue.assign("alice", &["claude", "codex", "carol"]).await;
    issue.hears("codex", "Login times out").await;
    issue.assign("alice", &[]).await;
    issue.assign("carol", &["codex"]).await;
    issue.assign("alice", &["codex", "claude"]).await;

    issue.hears_times("claude", "After a minute.", 2).await;
    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["Login times out\n\nAfter a minute."; 2]);
    assert_eq!(answers(&gateway, "codex").await.len(), 1, "carol is not in `forge.people`");
}

#[tokio::test]
async fn an_issue_opened_with_a_mention_and_an_assignee_is_one_task() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let both = json!({"title": "Both", "body": "@claude once", "assignees": ["claude"]});
    forge.api("alice", "POST", &format!("/repos/{}/issues", forge.repo), both).await;
    let issue = forge.issue(&forge.repo, 1);

    issue.hears("claude", "once").await;
    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["once"]);
}

#[tokio::test]
async fn a_team_in_people_may_summon_and_a_stranger_gets_no_answer() {
    let forge = Forge::start().await;
    let name = format!("askers-{}", unique());
    let team = json!({"name": name, "permission": "read", "units": ["repo.issues"]});
    let team = forge.api("alice", "POST", "/orgs/acme/teams", team).await;
    for member in ["carol", "gateway"] {
        forge.api("alice", "PUT", &format!("/teams/{}/members/{member}", team["id"]), Value::Null).await;
    }
    let people = format!("people = [\"ALICE\", \"Acme/{name}\"]");
    let gateway =
        Gateway::start(&(parrots() + &forge.config().replace("people = [\"alice\"]", &people))).await;
    forge.connect(&gateway).await;

    let issue = forge.open_issue("bob", "From alice", "@claude signed, alice").await;
    issue.comment("gateway", "@claude the system account is no person").await;
    issue.comment("carol", "@claude for the team").await;

    let status = issue.hears("gateway", "for the team").await;
    assert!(status.body.contains("carol"), "{}", status.body);
    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["for the team"]);
    assert_eq!(issue.comments().await.len(), 3 + 2 + 2, "three by hand, and two for each task");
}

#[tokio::test]
async fn a_mention_counts_only_in_the_configured_repositories() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let other = Forge { repo: forge.create_repo("other", json!({})).await, ..forge.clone() };
    other.connect(&gateway).await;
    let elsewhere = other.open_issue("alice", "Elsewhere", "@claude not here").await;

    let audit = Forge { repo: forge.audit_repo.clone(), ..forge.clone() };
    let issue = audit.open_issue("alice", "In the audit repository", "@claude here").await;
    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["here"]);
    assert!(elsewhere.comments().await.is_empty());
}

#[tokio::test]
async fn the_forge_client_narrows_what_mentions_may_do() {
    let World { forge, gateway: _running } =
        World::start(&(parrots() + "\n[clients.forge]\nagents = [\"echo\"]\n")).await;
    let issue = forge.open_issue("alice", "Narrowed", "@claude not allowed").await;

    issue.hears("gateway", "may not").await;
    drain(&issue).await;
    assert!(issue.comments_with("claude", "not allowed").await.is_empty());
}

#[tokio::test]
async fn a_reply_summons_once_although_its_webhook_comes_back() {
    let World { gateway, forge } = world_with(&parrots(), "poll_interval = \"1s\"\n").await;
    let task = gateway.agent("claude").send("@codex from a reply").await;
    let issue = forge.issue_of(&gateway.agent("claude"), task.id()).await;

    issue.hears("codex", "from a reply").await;
    issue.comment("codex", "@codex not myself").await;
    issue.comment("codex", "/hopgate status").await;
    drain(&issue).await;
    assert_eq!(answers(&gateway, "codex").await, ["from a reply"]);
    assert_eq!(issue.comments_with("gateway", task.id()).await.len(), 1, "an agent gave a command");
}

#[tokio::test]
async fn a_replayed_delivery_runs_once_and_an_unknown_shape_is_skipped() {
    let forge = Forge::start().await;
    let mut gateway = Gateway::start(&(parrots() + &forge.config() + "poll_interval = \"0\"\n")).await;
    let issue = forge.open_issue("alice", "Replays", "").await;
    let comment = issue.comment("alice", "@claude once").await;
    let payload = json!({
        "action": "created", "comment": comment.json, "sender": comment.json["user"],
        "issue": forge.get(&issue.path()).await, "repository": forge.get(&format!("/repos/{}", forge.repo)).await,
    });

    for body in [payload.to_string(), "{\"action\":[]}".into(), payload.to_string()] {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(Forge::WEBHOOK_SECRET.as_bytes())
            .unwrap()
            .chain_update(&body);
        let request = http().post(format!("{}/forge/webhook", gateway.url)).body(body);
        let request = request.header("X-Gitea-Signature", hex::encode(mac.finalize().into_bytes()));
        assert!(
            request.header("X-Gitea-Event-Type", "issue_comment").send().await.unwrap().status().is_success()
        );
        issue.hears("claude", "once").await;
        gateway.restart().await;
    }
    forge.connect(&gateway).await;
    drain(&issue).await;
    assert_eq!(answers(&gateway, "claude").await, ["once"]);
}

#[tokio::test]
async fn a_mistyped_command_gets_the_list_of_commands() {
    let World { forge, gateway: _running } = World::start(&parrots()).await;
    let issue = forge.open_issue("alice", "Commands", "").await;

    issue.comment("alice", "/hopgate contniue").await;
    assert!(issue.hears("gateway", "contniue").await.body.contains("/hopgate continue"));
    issue.comment("alice", "/hopgate cancel").await;
    issue.hears("gateway", "no task").await;
}

#[tokio::test]
async fn a_pull_request_and_its_reviews_summon_with_file_and_line() {
    let World { gateway, forge } = World::start(&parrots()).await;
    let pull = open_pull(&forge, "alice", "@claude from the description").await;
    pull.hears("claude", "from the description").await;

    review(&forge, &pull, "bob", "@codex from a stranger", &[(1, "@codex from a stranger")]).await;
    review(&forge, &pull, "alice", "", &[(2, "@codex rename this")]).await;
    pull.hears("codex", "rename this").await;
    review(&forge, &pull, "alice", "@codex see the notes", &[(1, "@codex drop this"), (2, "Fine.")]).await;
    pull.hears("codex", "drop this").await;

    drain(&pull).await;
    let expected = ["On notes.txt:2: rename this", "see the notes\n\nOn notes.txt:1: drop this"];
    assert_eq!(answers(&gateway, "codex").await, expected);
}

#[tokio::test]
async fn a_review_that_is_sent_while_its_pull_request_is_polled_summons_once() {
    let (World { gateway, forge }, proxy) = Proxy::world(&parrots(), "poll_interval = \"1s\"\n").await;
    // The poll has read the timeline by then.
    let held = proxy.hold(|call, _| call.ends_with("/issues/1/comments"));
    let pull = open_pull(&forge, "alice", "Nothing for an agent").await;
    held.await;

    review(&forge, &pull, "alice", "", &[(2, "@codex rename this")]).await;
    proxy.heal();

    pull.hears("codex", "rename this").await;
    drain(&pull).await;
    assert_eq!(answers(&gateway, "codex").await, ["On notes.txt:2: rename this"]);
}

/// The API cannot answer a line comment, so this signs in and posts the web page's form.
async fn answer_line_comment(forge: &Forge, pull: &Issue, review: &Value, text: &str) {
    let browser =
        reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let mut cookies = std::collections::BTreeMap::<String, String>::new();
    let login = [("user_name", "alice"), ("password", forge.password())];
    let review = review["id"].to_string();
    let answer = [
        ("origin", "timeline"),
        ("side", "proposed"),
        ("path", "notes.txt"),
        ("line", "2"),
        ("reply", &review),
        ("single_review", "true"),
        ("content", text),
    ];
    let comments = format!("{}/pulls/{}/files/reviews/comments", pull.repo, pull.number);
    for (path, form) in [("user/login", &login[..]), ("user/settings", &[]), (&comments, &answer)] {
        let url = format!("{}/{path}", forge.url);
        let request = if form.is_empty() { browser.get(url) } else { browser.post(url).form(form) };
        let jar: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = request
            .header("cookie", jar.join("; "))
            .header("x-csrf-token", cookies.get("_csrf").map_or("", |it| it));
        let response = request.send().await.unwrap().error_for_status().unwrap();
        for cookie in response.headers().get_all("set-cookie") {
            let (name, value) = cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            cookies.insert(name.into(), value.into());
        }
    }
}

#[tokio::test]
async fn an_answer_to_a_line_comment_summons_with_that_file_and_line() {
    let World { gateway, forge } = world_with(&parrots(), "poll_interval = \"0\"\n").await;
    let pull = open_pull(&forge, "alice", "").await;
    review(&forge, &pull, "carol", "", &[(2, "Is this right?")]).await;
    let reviews = forge.get(&format!("/repos/{}/pulls/{}/reviews", pull.repo, pull.number)).await;

    answer_line_comment(&forge, &pull, &reviews[0], "@codex check it").await;
    pull.hears("codex", "On notes.txt:2: check it").await;
    drain(&pull).await;
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_reload_takes_new_people_repositories_and_accounts() {
    let forge = Forge::start().await;
    let added = Forge { repo: forge.create_repo("added", json!({})).await, ..forge.clone() };
    let mut gateway =
        Gateway::start(&(parrots().replace(&forge_token("claude"), "") + &forge.config())).await;
    forge.connect(&gateway).await;
    let issue = forge.open_issue("carol", "Too early", "@claude before the reload").await;
    drain(&issue).await;

    let wider = forge
        .config()
        .replace("people = [", "people = [\"carol\", ")
        .replace("repos = [", &format!("repos = [{:?}, ", added.repo));
    gateway
        .configure(&(parrots() + &wider + "poll_interval = \"1s\"\n"))
        .signal(rustix::process::Signal::HUP);
    until("the reload", async || gateway.log().contains("reloaded the config")).await;

    added
        .open_issue("carol", "In time", "@claude after the reload")
        .await
        .hears("claude", "after the reload")
        .await;
    assert_eq!(answers(&gateway, "claude").await, ["after the reload"]);
}
