//! Files both ways: people's attachments in `/input`, and an agent's `/output` on its reply.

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
