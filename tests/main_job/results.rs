//! A caller gets at what its task has made, and may name the task in short.

use serde_json::json;

use super::{ECHO, client, token};
use crate::support::*;

#[tokio::test]
async fn a_task_names_its_pull_request_and_its_issue_stands_for_it() {
    let World { gateway, forge } = World::start(&shell("sh")).await;
    let sh = gateway.agent("sh");
    let script = "echo new >notes; mkdir /output/docs; echo report >/output/docs/a.txt";
    let sent = gateway.cli(&["send", "sh", script, "--repo", &forge.repo]).await;
    let pull = forge.get(&format!("/repos/{}/pulls", forge.repo)).await[0]["html_url"].clone();
    assert!(sent.stderr.contains(&format!("pull request {}", pull.as_str().unwrap())), "{sent:?}");
    let task = sh.tasks().await.remove(0);
    assert_eq!(task.meta("pull"), &pull);

    let issue = forge.issue_of(&sh, task.id()).await;
    let name = issue.reference().to_uppercase();
    let list = gateway.cli(&["tasks", "list", "--context", &name]).await.ok();
    let row = Vec::from_iter(list.lines().nth(1).unwrap().split_whitespace().take(6));
    assert_eq!(row, [task.id(), "sh", "completed", "ok", "-", &issue.reference()]);
    for (name, copy) in [(&name, "a.txt"), (&format!("{}#2", forge.repo), "a.txt.1")] {
        gateway.cli(&["tasks", "files", name, "--output", "out"]).await.ok();
        assert_eq!(std::fs::read_to_string(gateway.folder.join("out/docs").join(copy)).unwrap(), "report\n");
    }
    assert_eq!(gateway.cli(&["send", "sh", "cat notes", "--context", &name]).await.ok(), "new\n");

    let open = sh.start(Message::new(&Gate::closed().wait()).after(&task)).await;
    issue.comment("alice", &format!("/hopgate cancel {:.4}", open.id())).await;
    issue.hears("gateway", "is ambiguous").await;
    issue.comment("alice", &format!("/hopgate cancel {:.30}", open.id())).await;
    sh.reaches(open.id(), "canceled").await;

    let fresh = forge.open_issue("alice", "Nobody was asked", "").await;
    let joined = sh.send(Message::new("true").with("contextId", fresh.reference())).await;
    assert_eq!((joined.meta("issue"), joined.meta("pull")), (&json!(fresh.number), &json!(null)));
}

#[tokio::test]
async fn a_prefix_finds_only_what_its_caller_may_see() {
    let gateway =
        Gateway::start(&(ECHO.to_owned() + &client("one") + &client("two") + &client("none"))).await;
    let [one, two, none] = ["one", "two", "none"].map(|name| gateway.agent("echo").with_token(&token(name)));
    let (mine, theirs) = (one.send("mine").await, two.send("theirs").await);
    let shared = String::from_iter(
        mine.id().chars().zip(theirs.id().chars()).map_while(|(a, b)| (a == b).then_some(a)),
    );

    assert_eq!(one.get(&shared.to_uppercase()).await.id(), mine.id());
    assert_eq!(none.call("GetTask", json!({ "id": shared })).await.unwrap_err().code, -32001);
    let unclear = gateway.cli(&["tasks", "show", &shared]).await;
    assert!(
        unclear.code == 2 && [&mine, &theirs].iter().all(|it| unclear.stderr.contains(it.id())),
        "{unclear:?}"
    );

    let start = format!("{:.30}", mine.context());
    assert_eq!(one.send(Message::new("more").with("contextId", &*start)).await.context(), mine.context());
    assert!(gateway.cli(&["hops", "show", &start]).await.ok().contains(mine.context()));
    assert_eq!(two.send(Message::new("new").with("contextId", &*start)).await.context(), start);
}

#[tokio::test]
async fn sent_files_stay_for_the_thread_and_uncommitted_edits_are_said_to_be_left_out() {
    let gateway = Gateway::start(&(shell("sh") + &shell("other"))).await;
    let send = async |agent, context, script, more: &[&str]| {
        gateway.cli(&[&["send", agent, script, "--context", context], more].concat()).await
    };
    gateway.write("spec.txt", "first\n");
    gateway.write("résumé.txt", "kept\n");
    send("sh", "a", "true", &["--file", "spec.txt", "--file", "résumé.txt"]).await.ok();
    gateway.write("spec.txt", "second\n");
    send("sh", "a", "true", &["--file", "spec.txt"]).await.ok();
    assert_eq!(send("other", "a", "cat /input/*", &[]).await.ok(), "kept\nsecond\n");
    send("sh", "b", "test ! -e /input/spec.txt", &[]).await.ok();

    let repo = tools::scratch("repository");
    let script =
        "git init -qb main; echo old >notes; git add .; git -c user.name=a -c user.email=a commit -qm First";
    Output::of(tools::command("sh").args(["-ec", script]).current_dir(&repo), "").await.ok();
    for is_edited in [false, true] {
        std::fs::write(repo.join("notes"), if is_edited { "new\n" } else { "old\n" }).unwrap();
        let mut send = gateway.command(&["send", "sh", "cat notes", "--repo", "."]);
        let sent = Output::of(send.current_dir(&repo), "").await;
        assert_eq!(sent.stderr.contains("uncommitted edits"), is_edited, "{sent:?}");
        assert_eq!(sent.ok(), "old\n");
    }
}
