//! Files both ways: people's attachments in `/input`, and an agent's `/output` on its reply.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::multipart::{Form, Part};

use super::{
    proxy::{Fate, Proxy},
    *,
};

/// The names and contents of a comment's attachments.
async fn attached(forge: &Forge, comment: &Comment) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for asset in comment.json["assets"].as_array().unwrap() {
        let download = http().get(asset["browser_download_url"].as_str().unwrap());
        let content = download.bearer_auth(forge.token("alice")).send().await.unwrap().text().await.unwrap();
        files.push((asset["name"].as_str().unwrap().to_owned(), content.trim().to_owned()));
    }
    files.sort();
    files
}

#[tokio::test]
async fn what_an_agent_leaves_is_on_its_reply_with_pictures_shown_and_the_rest_explained() {
    let config =
        "[limits]\nartifact_size = \"1KiB\"\n".to_owned() + &shell("claude") + &forge_token("claude");
    let World { gateway, forge } = World::start(&config).await;
    let script = "echo change >file; cd /output; mkdir a; echo 1 >a/b.txt; echo 2 >a-b.txt; echo 3 >'図 [1].png'; \
                  echo 4 >main.rs; echo 5 >reply.md; seq 999 >zz.log; echo 'See [it](/output/a/b.txt).'";
    let issue = forge.open_issue("alice", "Files", &format!("@claude {script}")).await;

    let reply = issue.hears("claude", "**Files:**").await;
    let expected = [("2-a-b.txt", "2"), ("4-reply.md", "5"), ("a-b.txt", "1"), ("図 [1].png", "3")];
    assert_eq!(attached(&forge, &reply).await, expected.map(|(name, text)| (name.into(), text.into())));
    for words in
        ["`main.rs` is not attached, as the forge refused it", "\"zz.log\" is left out", "[it](/attachments/"]
    {
        assert!(reply.body.contains(words), "no {words} in {}", reply.body);
    }
    let html = forge.api("alice", "POST", "/markdown", json!({"Mode": "comment", "Text": reply.body})).await;
    let picture =
        reply.json["assets"].as_array().unwrap().iter().find(|asset| asset["name"] == "図 [1].png").unwrap();
    let shown: Vec<_> = html.as_str().unwrap().split("<img").skip(1).collect();
    assert!(matches!(shown[..], [only] if only.contains(picture["uuid"].as_str().unwrap())), "{html}");

    issue.comment("alice", "@claude echo nothing more").await;
    assert_eq!(attached(&forge, &issue.hears("claude", "nothing more").await).await, []);
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_file_is_attached_once_whichever_answer_is_lost_or_late() {
    let config = parrots() + &shell("coder");
    let (World { gateway, forge }, proxy) = Proxy::world(&config, "poll_interval = \"1s\"\n").await;
    let (mut uploads, mut edits) = (vec![Fate::LandLate, Fate::LoseAnswer], vec![Fate::LoseAnswer]);
    proxy.decide(move |call, body| match call {
        _ if call.starts_with("POST") && call.ends_with("/assets") => uploads.pop().unwrap_or(Fate::Pass),
        _ if call.starts_with("PATCH") && body.contains("**Files:**") => edits.pop().unwrap_or(Fate::Pass),
        _ => Fate::Pass,
    });
    let issue =
        forge.open_issue("alice", "Files", "@coder echo 1 >/output/a.txt; echo 2 >/output/b.png").await;
    issue.hears("gateway", "**Files:**").await;
    assert_eq!(proxy.let_late_calls_land().await, 1);

    drain(&issue).await;
    let reply = async || issue.comments_with("gateway", "**coder** says").await;
    until("the late file to go", async || reply().await[0].json["assets"][2].is_null()).await;
    let [reply] = &reply().await[..] else { panic!("there are several replies") };
    assert_eq!(attached(&forge, reply).await, [("a.txt".into(), "1".into()), ("b.png".into(), "2".into())]);
    assert!(
        reply.json["assets"]
            .as_array()
            .unwrap()
            .iter()
            .all(|asset| reply.body.contains(asset["uuid"].as_str().unwrap()))
    );
    gateway.cli(&["audit", "verify"]).await.ok();
}

/// Attaches a file to the issue or comment at `path`, and gives its UUID.
async fn upload(forge: &Forge, author: &str, path: &str, name: &str, content: impl Into<Vec<u8>>) -> String {
    let form = Form::new().part("attachment", Part::bytes(content.into()).file_name(name.to_owned()));
    let answer =
        forge.request(author, "POST", &format!("{path}/assets")).multipart(form).send().await.unwrap();
    answer.error_for_status().unwrap().json::<Value>().await.unwrap()["uuid"].as_str().unwrap().into()
}

async fn comment_with(
    forge: &Forge,
    issue: &Issue,
    author: &str,
    name: &str,
    content: impl Into<Vec<u8>>,
) -> String {
    let comment = issue.comment(author, "Here it is.").await;
    upload(forge, author, &format!("/repos/{}/issues/comments/{}", issue.repo, comment.id), name, content)
        .await
}

#[tokio::test]
async fn input_has_what_people_attached_in_this_repository_and_nothing_else() {
    let config = "[limits]\nartifact_size = \"1KiB\"\n".to_owned() + &shell("coder");
    let (World { gateway: _running, forge }, proxy) = Proxy::world(&config, "").await;
    let (issue, other) =
        (forge.open_issue("alice", "A", "Text").await, forge.open_issue("alice", "B", "Text").await);
    upload(&forge, "alice", &issue.path(), "log.txt", "on the issue").await;
    comment_with(&forge, &issue, "alice", "log.txt", "on a comment").await;
    let linked = comment_with(&forge, &other, "alice", "linked.txt", "on another issue").await;
    let private = format!("/repos/{}/issues", forge.audit_repo);
    forge.api("alice", "POST", &private, json!({"title": "Private"})).await;
    let unwanted = [
        comment_with(&forge, &issue, "carol", "stranger.txt", "no").await,
        comment_with(&forge, &other, "carol", "stranger.txt", "no").await,
        comment_with(&forge, &issue, "codex", "bot.txt", "no").await,
        upload(&forge, "alice", &format!("{private}/1"), "private.txt", "no").await,
        comment_with(&forge, &issue, "alice", "large.txt", vec![b'x'; 2000]).await,
        comment_with(&forge, &issue, "alice", "keys.zip", format!("\0ghp_{:036}", 1)).await,
    ];
    let elsewhere = comment_with(&forge, &other, "alice", "elsewhere.txt", "no").await;
    let links = unwanted
        .iter()
        .chain([&linked])
        .map(|uuid| format!("![a](/attachments/{uuid})\n"))
        .collect::<String>();
    issue.comment("alice", &format!("{links}![b](https://other.example/attachments/{elsewhere})")).await;

    for turn in 1..=2 {
        issue.comment("alice", "@coder cd /input; grep . *").await;
        let reply = issue.hears_times("gateway", "**coder** says", turn).await.pop().unwrap();
        let files = "\n\n2-log.txt:on a comment\nlinked.txt:on another issue\nlog.txt:on the issue\n";
        assert!(reply.body.ends_with(files), "{}", reply.body);
    }
    assert_eq!(proxy.calls("GET /attachments/").len(), 8);
    let told = issue.comments_with("gateway", "<!-- hopgate:notice").await;
    assert!(
        matches!(&told[..], [once] if once.body.contains("`large.txt` is not given") && once.body.contains("not followed")),
        "{told:?}"
    );
    assert!(told[0].body.contains("`keys.zip` is not given to the agent: it is binary"), "{told:?}");
}

#[tokio::test]
async fn a_picture_on_an_issue_reaches_claude_code_and_codex_once_also_when_they_resume() {
    let model = Model::start().await;
    let config =
        model.agent("claude") + &forge_token("claude") + &model.agent("codex") + &forge_token("codex");
    let World { gateway: _running, forge } = World::start(&config).await;
    for cli in ["claude", "codex"] {
        let issue = forge.open_issue("alice", "Looks wrong", "See the picture.").await;
        upload(&forge, "alice", &issue.path(), "my shot, 1.png", STANDARD.decode(PICTURES[0]).unwrap()).await;
        issue.comment("alice", &format!("@{cli} SAY first-{cli}")).await;
        issue.hears(cli, "first-").await;
        let cold = model.last_request_with(&format!("first-{cli}"));
        assert_eq!(cold.pictures(), [PICTURES[0]], "{cli}");
        assert!(cold.prompts().concat().contains("/input/my shot_ 1.png (from alice"), "{cli}");

        comment_with(&forge, &issue, "alice", "after.png", STANDARD.decode(PICTURES[1]).unwrap()).await;
        issue.comment("alice", &format!("@{cli} SAY second-{cli}")).await;
        issue.hears(cli, "second-").await;
        let resumed = model.last_request_with(&format!("second-{cli}"));
        assert!(!resumed.earlier_answers().is_empty(), "{cli} was not resumed");
        assert_eq!(resumed.pictures(), PICTURES, "{cli}");
    }
}

#[tokio::test]
async fn a_reviews_files_are_in_input_too() {
    let World { gateway: _running, forge } = World::start(&shell("coder")).await;
    let pull = open_pull(&forge, "alice", "Notes").await;
    review(&forge, &pull, "alice", "See the file.", &[]).await;
    let timeline = forge.get(&format!("{}/timeline", pull.path())).await;
    let sent = timeline.as_array().unwrap().iter().find(|event| event["type"] == "review").unwrap();
    upload(
        &forge,
        "alice",
        &format!("/repos/{}/issues/comments/{}", pull.repo, sent["id"]),
        "a.txt",
        "of the review",
    )
    .await;

    pull.comment("alice", "@coder cat /input/a.txt").await;
    pull.hears("gateway", "of the review").await;
}

#[tokio::test]
async fn a_file_that_comes_with_no_text_after_a_question_is_attached_too() {
    let config = "[launchers.lines]\ncommand = [\"sh\"]\nbriefing = false\noutput = \"jsonl\"\n\
                  pointers = { text = \"/say\", question = \"/ask\" }\n[agents.coder]\nlauncher = \"lines\"\n";
    let World { gateway: _running, forge } = World::start(config).await;
    let issue = forge.open_issue("alice", "Asks", r#"@coder echo '{"ask": "Which?"}'"#).await;
    issue.hears("gateway", "**Question:**").await;
    issue.comment("alice", "echo this >/output/a.txt").await;
    assert_eq!(
        attached(&forge, &issue.hears("gateway", "**Files:**").await).await,
        [("a.txt".into(), "this".into())]
    );
}
