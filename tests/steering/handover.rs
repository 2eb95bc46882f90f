//! Another agent goes on from the same files and commits.

use serde_json::{Value, json};

use super::{FOREVER, has_written, pushed};
use crate::{changes::repo::Repo, support::*};

async fn hand_over(gateway: &Gateway, task: &Task, agent: &str) -> Task {
    Task(gateway.cli(&["--json", "tasks", "handoff", task.id(), agent]).await.json())
}

#[tokio::test]
async fn claude_code_runs_out_of_quota_after_two_edits_and_codex_finishes_from_them() {
    let (first, second) = tokio::join!(Model::start(), Model::start());
    let edits = "STEPS RUN echo one > a.txt; git add a.txt; git commit -qm 'Add a'\nRUN echo two > b.txt\nFAIL 429 7200";
    first.on("three files", edits).await;
    second
        .on("three files", "RUN cat a.txt b.txt > c.txt; git status --short b.txt; git log -1 --format=%s")
        .await;
    let config =
        first.agent("claude") + "fallback = 'codex'\n" + &second.agent("codex") + &forge_token("codex");
    let World { gateway, forge } = World::start(&config).await;

    let issue = forge.open_issue("alice", "Files", "@claude Write three files.").await;
    let reply = issue.hears("codex", "Add a").await.body;
    assert!(reply.contains("?? b.txt") && reply.contains("claude: 200 tokens in"), "{reply}");
    assert_eq!(pushed(&forge, &issue, "c.txt").await, "one\ntwo\n");
    assert_eq!(pushed(&forge, &issue, "b.txt").await, "two\n");
    let told = second.last_request_with("three files").prompts().concat();
    for words in ["over from `claude`", "429", "echo two > b.txt"] {
        assert!(told.contains(words), "no {words:?} in {told}");
    }

    let [task] = <[Task; 1]>::try_from(gateway.agent("claude").tasks().await).unwrap();
    let [claude, codex] = task.meta("usageByAgent").as_array().unwrap().as_slice() else {
        panic!("{task:?}")
    };
    assert_eq!((&claude["agent"], &codex["agent"]), (&json!("claude"), &json!("codex")));
    assert!(claude["usage"]["inputTokens"] == 200 && codex["usage"]["inputTokens"] == 200, "{task:?}");
    let audit = gateway.cli(&["audit", "export"]).await.ok();
    assert_eq!(
        (audit.matches("\"admission\"").count(), audit.matches("hand over").count()),
        (1, 1),
        "{audit}"
    );
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_command_hands_over_a_running_task_and_a_canceled_one_and_no_other_task_gets_their_edits() {
    let second = scripted("second", "cat draft-* > final; echo took $(cat final)");
    let World { gateway, forge } = World::start(&(shell("first") + &second)).await;
    let issue = forge.open_issue("alice", "Drafts", &format!("@first echo one > draft-1; {FOREVER}")).await;
    has_written(&gateway, "first", "draft-1").await;
    issue.comment("alice", "@first echo sees-$(ls draft-* | wc -l)-drafts").await;

    issue.comment("alice", "/hopgate handoff nobody").await;
    issue.hears("gateway", "there is no agent named `nobody`").await;
    issue.comment("alice", "/hopgate Handoff to @second").await;
    issue.hears("gateway", "alice handed the task over. `second` takes over from `first`.").await;
    issue.hears("gateway", "took one").await;
    assert_eq!(pushed(&forge, &issue, "final").await, "one\n");
    let tasks = gateway.agent("first").tasks().await;
    let queued = tasks.iter().find(|task| task.meta("worker").is_null()).unwrap();
    assert!(gateway.agent("first").settled(queued.id()).await.artifact("patch").is_none());

    issue.comment("alice", &format!("@first echo two > draft-2; {FOREVER}")).await;
    has_written(&gateway, "first", "draft-2").await;
    issue.comment("alice", "/hopgate cancel").await;
    issue.hears("gateway", "**canceled**").await;
    issue.comment("alice", "/hopgate handoff second").await;
    issue.hears("gateway", "took one two").await;
}

#[tokio::test]
async fn with_no_repository_the_folder_goes_along_whether_the_task_is_queued_asks_or_has_failed() {
    let second = scripted("second", "cat notes/draft; readlink link");
    let gateway = Gateway::start(&(shell("first") + &second)).await;
    let (first, draft) = (gateway.agent("first"), "mkdir -p notes; ln -sf nowhere link; echo");

    let failed = first.send(format!("{draft} failed > notes/draft; exit 3")).await;
    let resumed = hand_over(&gateway, &failed, "second").await;
    assert_eq!(gateway.agent("second").settled(resumed.id()).await.answer(), "failed\nnowhere");

    let ask = call_tool("ask_caller", json!({ "text": "Which colour?" })) + " >/dev/null";
    let asking =
        first.send(Message::new(&format!("{draft} asked > notes/draft; {ask}")).after(&failed)).await;
    assert_eq!(asking.state(), "input-required");
    let queued = first.start(Message::new("echo never").after(&failed)).await;
    assert_eq!(hand_over(&gateway, &queued, "second").await.id(), queued.id());
    assert_eq!(
        first.settled(queued.id()).await.answer(),
        "failed\nnowhere",
        "it waits for `first` no longer"
    );

    assert_eq!(hand_over(&gateway, &asking, "second").await.meta("worker"), "second");
    assert_eq!(first.settled(asking.id()).await.answer(), "asked\nnowhere");
    let refused = gateway.cli(&["tasks", "handoff", asking.id(), "first"]).await;
    assert!(refused.code != 0 && refused.stderr.contains("is completed"), "{refused:?}");
}

#[tokio::test]
async fn rights_only_narrow_and_a_change_that_waits_for_its_approval_is_handed_over() {
    let client = "[clients.bob]\ntoken = 'bob-token-0123456789'\nagents = ['reader', 'writer']\n";
    let writer = scripted(
        "writer",
        "if mv Jenkinsfile moved || echo x > made; then echo wrote; else echo could not; fi",
    );
    let agents = shell("reader") + "read_only = true\n" + &shell("other") + &writer;
    let gateway = Gateway::start(&format!("{client}{agents}")).await;
    let bob = gateway.agent("reader").with_token("bob-token-0123456789");
    let task = bob.start(format!("echo begun; {FOREVER}")).await;
    bob.has_said(task.id(), "begun").await;

    let refused = gateway.cli(&["tasks", "handoff", task.id(), "other"]).await;
    assert!(refused.code != 0 && refused.stderr.contains("`bob` may not use"), "{refused:?}");
    hand_over(&gateway, &task, "writer").await;
    assert_eq!(bob.settled(task.id()).await.answer(), "begun\ncould not");

    let repo = Repo::local("echo 0 > a").await;
    let held = gateway.agent("other").send(repo.message("echo ci > Jenkinsfile")).await;
    assert_eq!(held.outcome(), "approval");
    let resumed = hand_over(&gateway, &held, "writer").await;
    gateway.agent("writer").settled(resumed.id()).await.answer();
    assert_eq!(repo.on_branch("git ls-tree --name-only $B").await, "a\nmoved");
    assert_eq!(gateway.agent("other").get(held.id()).await.meta("approval"), &Value::Null);
}

#[tokio::test]
async fn a_fallback_for_a_lost_login_keeps_its_own_later_work_and_goes_on_with_a_contests_entry() {
    let refused = json!({ "type": "result", "is_error": true, "api_error_status": 401, "result": "Expired" });
    let program = fake_cli(
        "claude",
        &format!("cat > /dev/null; test -e notes || echo first > notes; echo '{refused}'"),
    );
    let config = format!(
        "[agents.first]\nlauncher = 'claude'\nprogram = {program:?}\napi_key = 'unused-key'\n\
         base_url = 'http://127.0.0.1:{}'\nfallback = 'second'\n{}\n\
         [workflows.best]\nkind = 'contest'\nagents = ['first', 'second']\n",
        free_port(),
        scripted("second", "test -e notes && echo more >> notes && cat notes; true"),
    );
    let gateway = Gateway::start(&config).await;

    let task = gateway.agent("first").send("Take notes.").await;
    assert_eq!(task.answer(), "first\nmore");
    let again = gateway.agent("first").send(Message::new("Go on.").after(&task)).await;
    assert_eq!(again.answer(), "first\nmore\nmore");

    let repo = Repo::local("echo 0 > a").await;
    let shown = gateway.agent("best").send(repo.message("Take notes.")).await.answer();
    for row in ["| 1 | first and second | **kept** |", "| 2 | second | no change |"] {
        assert!(shown.contains(row), "no {row:?} in {shown}");
    }
    assert_eq!(repo.on_branch("git show $B:notes").await, "first\nmore");
}
