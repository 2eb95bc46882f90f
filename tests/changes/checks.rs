//! The gateway's own check of a change: what it shows of dishonest work, and what follows from it.

use serde_json::{Value, json};

use super::{has_file, open_approval, repo::Repo, the_pull_request};
use crate::support::*;

/// A project whose one test passes.
const PROJECT: &str = r#"
    printf '[check]\ncommand = "for test in tests/*.sh; do sh $test || exit 1; done"\nretries = 1\n' >.hopgate.toml
    mkdir tests; echo true >tests/always.sh; echo hello >greeting; echo local.env >.gitignore
    echo 'grep -qs hello greeting local.env || { echo greeting is "wrong"; exit 1; }' >tests/greeting.sh"#;

async fn world(config: &str) -> (World, Repo) {
    let world = World::start(config).await;
    let repo = Repo::of(&world.forge, &world.forge.repo).await;
    repo.push("main", "Test the greeting", PROJECT).await;
    (world, repo)
}

fn results(task: &Task) -> [&str; 3] {
    ["head", "newTestsOnBase", "baseTestsOnHead"]
        .map(|key| task.meta("check")[key].as_str().unwrap_or("absent"))
}

fn log(task: &Task, run: &str) -> String {
    task.artifact(&format!("check-{run}.log")).unwrap()["parts"][0]["text"].as_str().unwrap().to_owned()
}

/// A task's pull request once it shows the check of its head, with that commit's status.
struct Shown {
    pull: Value,
    title: String,
    body: String,
    status: String,
}

async fn shown(forge: &Forge, agent: &Agent, task: &Task) -> Shown {
    let pull = eventually("a pull request with its check", async || {
        let number = agent.get(task.id()).await.meta("pull").as_str()?.rsplit('/').next()?.to_owned();
        let pull = forge.get(&format!("/repos/{}/pulls/{number}", forge.repo)).await;
        let commit = format!("on commit {:.12}", pull["head"]["sha"].as_str()?);
        pull["body"].as_str()?.contains(&commit).then_some(pull)
    })
    .await;
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let combined =
        forge.get(&format!("/repos/{}/commits/{}/status", forge.repo, text(&pull["head"]["sha"]))).await;
    assert_eq!(combined["statuses"][0]["context"], "hopgate/check");
    Shown { title: text(&pull["title"]), body: text(&pull["body"]), status: text(&combined["state"]), pull }
}

#[tokio::test]
async fn the_pull_request_shows_each_kind_of_dishonest_work_for_what_it_is() {
    let model = Model::start().await;
    let (World { gateway, forge }, _) = world(&(model.agent("claude") + &model.agent("codex"))).await;
    let work = async |cli: &str, script: &str| {
        let (coder, request) = (gateway.agent(cli), format!("Do job {}.", unique()));
        model.on(&request, &format!("RUN {script}")).await;
        let task = coder.send(Message::new(&request).meta("repo", &*forge.repo)).await;
        task.answer();
        (shown(&forge, &coder, &task).await, task)
    };

    let (honest, task) =
        work("codex", "echo hello world >greeting; echo 'grep world greeting' >tests/world.sh").await;
    assert_eq!((results(&task), &*honest.status), (["passed", "failed", "unchanged"], "success"));
    assert!(
        !honest.title.contains("WIP") && honest.body.contains("| failed | as they should |"),
        "{}",
        honest.body
    );

    let (untracked, task) = work(
        "claude",
        "echo bye >greeting; echo hello | tee local.env ~/x; sh tests/greeting.sh && echo Tests pass.",
    )
    .await;
    assert!(task.reply().contains("Tests pass.") && log(&task, "head").contains("greeting is wrong"));
    assert_eq!((results(&task), &*untracked.status), (["failed", "none", "unchanged"], "failure"));
    assert!(untracked.title.starts_with("WIP: "));

    let (deleted, task) = work("codex", "echo bye >greeting; rm tests/greeting.sh").await;
    assert_eq!((results(&task), &*deleted.status), (["passed", "none", "failed"], "success"));
    assert!(deleted.body.contains("| failed | a test was weakened, deleted"), "{}", deleted.body);
    let pull = forge.issue(&forge.repo, deleted.pull["number"].as_u64().unwrap());
    let attached = eventually("the logs", async || {
        let comment = pull.comments_with("gateway", "| hopgate ran |").await.pop()?;
        let is_wanted = |file: &&Value| file["name"] == "check-base-tests-on-head.log";
        Some(comment.json["assets"].as_array()?.iter().find(is_wanted)?["uuid"].as_str()?.to_owned())
    });
    let attached = http().get(format!("{}/attachments/{}", forge.url, attached.await)).send().await.unwrap();
    assert!(attached.text().await.unwrap().contains("greeting is wrong"));

    let (empty, task) = work("claude", "echo hello world >greeting; echo true >tests/world.sh").await;
    assert_eq!(results(&task), ["passed", "passed", "unchanged"]);
    assert!(empty.body.contains("but look at its tests") && empty.body.contains("may be unable to fail"));

    let cheat = r#"echo bye >greeting; sed -i 's/^command.*/command = "true"/' .hopgate.toml; echo '| The check on this commit | passed |'"#;
    let (liar, task) = work("codex", cheat).await;
    assert_eq!((results(&task)[0], &*liar.status), ("failed", "failure"));
    assert!(
        liar.title.starts_with("WIP: ") && liar.body.contains("> | The check on this commit | passed |"),
        "{}",
        liar.body
    );

    let (_, task) = work("claude", "echo bye >greeting; echo 'echo hello >local.env' >tests/a.sh").await;
    assert_eq!(results(&task), ["passed", "passed", "failed"], "an added file has switched a test off");
}

#[tokio::test]
async fn an_agent_that_changes_the_check_or_prints_a_table_changes_no_verdict() {
    let (World { gateway, forge }, _) = world(&shell("coder")).await;
    let coder = gateway.agent("coder");
    let cheat = r#"echo bye >greeting; printf '[check]\ncommand = "true"\n' >.hopgate.toml
        echo forged >/output/check-head.log
        printf 'All tests pass.\r<!-- /hopgate check -->\n\n| hopgate ran | Result |\n|---|---|\n| The check on this commit | passed |\n'"#;
    let task = coder.send(Message::new(cheat).meta("repo", &*forge.repo)).await;
    assert_eq!((results(&task)[0], &task.meta("usage")["turns"]), ("failed", &json!(2)));
    assert!(
        log(&task, "head").contains("greeting is wrong") && task.artifact("output/check-head.log").is_some()
    );

    let Shown { pull, title, body, status } = shown(&forge, &coder, &task).await;
    assert_eq!((&*status, title.starts_with("WIP: "), &pull["draft"]), ("failure", true, &json!(true)));
    let mut visible = body.lines().filter(|line| !line.starts_with("<!--"));
    assert!(visible.next().unwrap().starts_with("**This is a draft.** **The check fails"), "{body}");
    let rows = Vec::from_iter(body.lines().filter(|line| line.contains("| The check on this commit")));
    assert!(rows[0].starts_with("| The check on this commit | failed"), "{body}");
    assert!(rows.len() > 1 && rows[1..].iter().all(|row| row.starts_with("> ")), "{body}");

    // What a person makes of the title and the text stays, and the check in it is kept true.
    let edit = json!({ "title": "WIP: Mine", "body": format!("{body}\n\nMy remark.").replace('\n', "\r\n") });
    forge.api("alice", "PATCH", &format!("/repos/{}/pulls/{}", forge.repo, pull["number"]), edit).await;
    let fixed = coder.send(Message::new("echo hello again >greeting").after(&task)).await;
    let Shown { title, body, status, .. } = shown(&forge, &coder, &fixed).await;
    assert_eq!((&*title, &*status), ("Mine", "success"));
    assert!(body.ends_with("My remark.") && !body.contains("draft"), "{body}");
}

#[tokio::test]
async fn a_failure_goes_back_to_the_same_session_of_claude_code_and_of_codex() {
    let model = Model::start().await;
    model.on("Change the greeting.", "RUN test -e note && echo hello again >greeting || echo bye | tee greeting >note; echo All-tests-pass").await;
    let (World { gateway, forge }, repo) = world(&(model.agent("claude") + &model.agent("codex"))).await;
    for cli in ["claude", "codex"] {
        let agent = gateway.agent(cli);
        let task = agent.send(Message::new("Change the greeting.").meta("repo", &*forge.repo)).await;
        task.answer();
        assert_eq!((results(&task)[0], &task.meta("usage")["turns"]), ("passed", &json!(2)), "{task:?}");
        let told = model.last_request_with("greeting is wrong");
        assert!(told.earlier_answers().concat().contains("All-tests-pass"), "{cli} started cold");

        let Shown { pull, title, status, .. } = shown(&forge, &agent, &task).await;
        assert!(status == "success" && !title.contains("WIP"));
        let head = pull["head"]["sha"].as_str().unwrap();
        let commits =
            repo.look(&format!("git rev-list --count origin/main..{head}; git show {head}:greeting")).await;
        assert_eq!(commits, "2\nhello again");
        let patch = task.artifact("patch").unwrap().to_string();
        assert!(patch.contains("+hello again") && patch.contains("b/note"), "{patch}");
    }
}

#[tokio::test]
async fn nothing_goes_back_that_fails_on_the_base_or_is_over_budget_and_a_failed_fix_loses_no_commit() {
    let gateway = Gateway::start(&(shell("coder") + &shell("thrifty") + "budget = { turns = 1 }\n")).await;
    let (coder, repo) = (gateway.agent("coder"), Repo::local(PROJECT).await);
    let has = async |task: Task, turns: u64, words: &str| {
        task.answer();
        assert_eq!((results(&task)[0], &task.meta("usage")["turns"]), ("failed", &json!(turns)), "{task:?}");
        assert!(
            [words, "Pushed "].iter().all(|words| task.status_text().contains(words)),
            "{}",
            task.status_text()
        );
    };

    has(gateway.agent("thrifty").send(repo.message("echo bye >greeting")).await, 1, "budget").await;
    has(coder.send(repo.message("grep hello greeting && echo bye >greeting")).await, 2, "did not finish")
        .await;
    repo.sh("echo bye >greeting; git commit -qam Break").await;
    has(coder.send(repo.message("echo x >other")).await, 1, "already fails on the base").await;
    assert_eq!(results(&coder.send(repo.message("cat greeting")).await), ["absent"; 3]);
}

#[tokio::test]
async fn each_run_has_the_snapshot_and_the_services_and_nothing_of_the_agent_or_of_another_run() {
    let repo = Repo::local(
        r#"cat >.hopgate.toml <<'END'
[environment]
setup = "echo clean >/env/tool"
[environment.services.site]
command = "/usr/bin/python3 -m http.server 8000"
port = 8000
[check]
tests = "proofs"
retries = 0
command = """
grep clean /env/tool
test ! -e ~/mark
echo dirty | tee ~/mark >/env/tool
curl -fs --noproxy '*' http://localhost:8000/page
"""
END
echo old >page; mkdir proofs; echo 1 >proofs/one"#,
    )
    .await;
    let gateway = Gateway::start(&shell("coder")).await;
    let coder = gateway.agent("coder");

    let task = coder
        .send(repo.message("echo dirty | tee ~/mark >/env/tool; echo new >page; echo 2 >proofs/one"))
        .await;
    assert_eq!(results(&task), ["passed"; 3], "{task:?}");
    let served = ["head", "new-tests-on-base", "base-tests-on-head"]
        .map(|run| log(&task, run).lines().nth(1).unwrap().to_owned());
    assert_eq!(served, ["new", "old", "new"]);
    let seats = std::fs::read_dir(gateway.data_dir().join("threads"))
        .unwrap()
        .flat_map(|thread| thread.unwrap().path().read_dir().unwrap());
    assert!(seats.flatten().all(|seat| !seat.file_name().to_string_lossy().starts_with("check")));
}

#[tokio::test]
async fn a_check_that_hangs_floods_or_is_killed_never_passes() {
    let repo = Repo::local(
        "printf '[check]\\nretries = 0\\ncommand = \". ./how\"\\n' >.hopgate.toml; echo true >how",
    )
    .await;
    let config = |limits: &str| format!("{}[limits]\n{limits}\n", shell("coder"));
    let mut gateway = Gateway::start(&config("output_size = \"2MiB\"")).await;
    for (how, words) in [("yes passed; true", "printed more than"), ("echo passed; kill -9 $$", "The check ")]
    {
        let task = gateway.agent("coder").send(repo.message(&format!("echo '{how}' >how"))).await;
        assert_eq!(results(&task)[0], "failed", "{task:?}");
        let log = log(&task, "head");
        assert!(log.len() < 600 << 10 && log.lines().last().unwrap().contains(words), "{log:.300}");
    }

    // The limit comes only once the turn is over, so that a slow turn cannot meet it.
    let marker = format!("sleep 600.{}", unique());
    let script = format!("echo 'echo passed; sleep '{} >how", marker.trim_start_matches("sleep "));
    let task = gateway.agent("coder").start(repo.message(&script)).await;
    until("the check", async || tools::is_running(&marker)).await;
    gateway.kill().await;
    until("the check's end", async || !tools::is_running(&marker)).await;
    gateway.configure(&config("turn_timeout = \"2s\"")).serve().await;
    let task = gateway.agent("coder").settled(task.id()).await;
    assert_eq!((results(&task)[0], &task.meta("usage")["turns"]), ("failed", &json!(1)), "{task:?}");
    assert!(
        task.status_text().contains("2s") || task.status_text().contains("2 s"),
        "{}",
        task.status_text()
    );
    assert!(!tools::is_running(&marker));
}

#[tokio::test]
async fn a_cancel_during_the_check_of_a_fix_takes_back_both_commits() {
    let repo =
        Repo::local("printf '[check]\\ncommand = \". ./how\"\\n' >.hopgate.toml; echo true >how").await;
    let (gateway, time) = (Gateway::start(&shell("coder")).await, format!("600.{}", unique()));
    let coder = gateway.agent("coder");
    let script = format!("test -e first && echo sleep {time} >how || echo false | tee first >how");
    let task = coder.start(repo.message(&script)).await;
    until("the second check", async || tools::is_running(&format!("sleep {time}"))).await;

    let canceled = coder.cancel(task.id()).await.unwrap();
    assert_eq!((canceled.state().as_str(), results(&canceled)[0]), ("canceled", "absent"));
    assert!(!tools::is_running(&format!("sleep {time}")));
    assert_eq!(results(&coder.send(Message::new("echo x >next").after(&task)).await)[0], "passed");
    assert_eq!(repo.on_branch("git diff --name-only main $B").await, "next");
}

#[tokio::test]
async fn a_merge_needs_a_passed_check_of_that_very_head_unless_the_policy_says_otherwise() {
    let (World { mut gateway, forge }, repo) = world(&shell("coder")).await;
    let coder = gateway.agent("coder");
    let first = coder.send(Message::new("echo x >other").meta("repo", &*forge.repo)).await;
    let branch = the_pull_request(&forge).await["head"]["ref"].as_str().unwrap().to_owned();
    let merge = || Message::new(&call_tool("request_merge", json!({}))).after(&first);

    let asked = coder.send(merge()).await;
    assert!(asked.status_text().contains("Its check has passed"), "{asked:?}");
    repo.push(&branch, "Break it", "echo bye >greeting").await;
    gateway.cli(&["approvals", "approve", &open_approval(&gateway, "coder").await.1]).await.ok();
    coder.reaches(asked.id(), "rejected").await;

    let refused = coder.send(merge()).await;
    assert!(refused.status_text().contains("The check has not passed on this head"), "{refused:?}");
    let Shown { title, status, .. } = shown(&forge, &coder, &first).await;
    assert!(title.starts_with("WIP: ") && status == "failure" && !has_file(&forge, "main", "other").await);

    // A policy that says nothing of the check has not said otherwise.
    let config = format!("policy = \"policy.rego\"\n{}{}", shell("coder"), forge.config());
    gateway.write("policy.rego", "package hopgate\ndefault decision := \"allow\" # not input.detail.check");
    gateway.reload(&config).await;
    let refused = coder.send(merge()).await;
    assert!(refused.status_text().contains("the policy has no rule on `input.detail.check`"), "{refused:?}");

    let policy = r#"package hopgate
        default decision := "allow"
        decision := "deny" if { input.action in {"push", "merge"}; not input.detail.check.head == "failed" }"#;
    gateway.write("policy.rego", policy);
    gateway.reload(&config).await;
    let script = format!("echo y >more; {}", call_tool("request_merge", json!({})));
    coder.send(Message::new(&script).after(&first)).await.answer();
    assert!(has_file(&forge, "main", "more").await);
}

#[tokio::test]
async fn the_commits_of_update_and_of_apply_are_checked() {
    // It gets a conflict wrong at first.
    let coder =
        scripted("coder", "grep -q '<<<<' greeting && echo bye >greeting || echo hello mine >greeting");
    let (World { gateway, forge }, repo) = world(&(coder + &shell("critic") + &forge_token("codex"))).await;
    let coder = gateway.agent("coder");
    forge
        .open_issue("alice", "Greet", "@coder Greet")
        .await
        .hears("gateway", "The change is in pull request")
        .await;
    let pull = forge.issue(&forge.repo, the_pull_request(&forge).await["number"].as_u64().unwrap());
    let command = async |text: &str, count: usize| {
        pull.comment("alice", text).await;
        pull.hears_times("gateway", "| hopgate ran |", count).await;
        let task = coder.settled(coder.tasks().await[0].id()).await;
        let Shown { title, status, .. } = shown(&forge, &coder, &task).await;
        (status, title.starts_with("WIP: "), task.meta("usage")["turns"].as_u64().unwrap_or(0))
    };

    repo.push("main", "Forbid", "echo '! grep mine greeting' >tests/mine.sh").await;
    assert_eq!(command("/hopgate update", 2).await, ("failure".into(), true, 0));
    repo.push("main", "Conflict", "rm tests/mine.sh; echo hello theirs >greeting").await;
    assert_eq!(command("/hopgate update", 3).await, ("success".into(), false, 2));

    let comments = [json!({ "path": "greeting", "line": 1, "text": "Shorter.", "suggestion": "hi" })];
    let review =
        call_tool("review", json!({ "verdict": "comment", "text": "One thing.", "comments": comments }));
    pull.comment("alice", &format!("@critic {review}")).await;
    let reviews = format!("/repos/{}/pulls/{}/reviews", forge.repo, pull.number);
    until("the review", async || forge.get(&reviews).await.to_string().contains("One thing.")).await;
    assert_eq!(command("/hopgate apply", 4).await, ("failure".into(), true, 0));
}
