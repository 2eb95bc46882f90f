//! When set-up runs, and what becomes of one that fails or is cut.

use super::{Project, STAMP, gate_in_setup, snapshots, with_setup};
use crate::support::*;

#[tokio::test]
async fn threads_that_ask_at_once_share_one_set_up_and_each_sees_its_progress() {
    let gate = Gate::closed();
    let project = Project::with_setup(&format!("echo 安装中; {}; {STAMP}", gate.wait())).await;
    let gateway = Gateway::start(&(shell("coder") + &gate_in_setup(&gate))).await;
    let (coder, mut streams) = (gateway.agent("coder"), Vec::new());
    for _ in 0..3 {
        let mut stream = coder.stream(project.ask("cat /env/stamp")).await;
        stream.read_until("set-up's output", |stream| stream.progress().concat().contains("安装中")).await;
        streams.push(stream);
    }
    // The first to ask gives up, and the others still wait for it.
    coder.cancel(streams.remove(0).task().await.id()).await.unwrap();
    gate.open();
    let later = coder.send(project.ask("cat /env/stamp")).await.answer();
    for stream in streams {
        assert_eq!(stream.finish().await.reply(), later);
    }
    assert_eq!(gateway.log().matches("set-up began").count(), 1);
}

#[tokio::test]
async fn set_up_runs_again_only_when_its_key_changes() {
    let project = Project::with_setup(STAMP).await;
    let mut gateway = Gateway::start(&shell("coder")).await;
    let coder = gateway.agent("coder");
    let stamp = async || coder.send(project.ask("cat /env/stamp")).await.answer();
    let first = stamp().await;
    project.commit("README.md", "No dependency.").await;
    gateway.restart().await;
    assert_eq!(stamp().await, first);
    project.commit("package-lock.json", "v2").await;
    let second = stamp().await;
    assert_ne!(second, first);

    project.commit(".hopgate.toml", &(with_setup(STAMP) + "cache_key = [\"*.md\"]\n")).await;
    let third = stamp().await;
    assert_ne!(third, second);
    project.commit("package-lock.json", "v3").await;
    assert_eq!(stamp().await, third);

    let twin = Project::new("").await;
    twin.sh(&format!("git fetch -q {} main; git reset -q --hard FETCH_HEAD", project.name())).await;
    assert_ne!(coder.send(twin.ask("cat /env/stamp")).await.answer(), third);
}

#[tokio::test]
async fn a_failed_set_up_ends_the_task_before_the_model_is_called_and_is_tried_again() {
    let model = Model::start().await;
    let script = format!("seq 5000; echo {MODEL_KEY} is missing >&2; sh -c 'exit 3'; echo went on");
    let (project, gateway) =
        (Project::with_setup(&script).await, Gateway::start(&model.agent("claude")).await);
    for _ in 0..2 {
        let task = gateway.agent("claude").send(project.ask("SAY hello")).await;
        let said = task.status_text();
        assert_eq!((task.state().as_str(), task.outcome()), ("failed", "environment"));
        assert!(said.contains("Set-up exited with code 3") && said.contains("Correct `setup`"), "{said}");
        assert!(
            said.contains("5000\n[masked] is missing") && !said.contains("went on") && said.len() < 5000,
            "{said}"
        );
    }
    assert!(model.requests().is_empty());
    assert_eq!(gateway.log().matches("set-up began").count(), 2);
    let [failed] = &snapshots(&gateway).await[..] else { panic!("not one record") };
    assert_eq!(failed["state"], "failed");

    project.commit(".hopgate.toml", &(with_setup("true") + "[check]\ncommand = \"make verify\"\n")).await;
    assert_eq!(gateway.agent("claude").send(project.ask("SAY hello")).await.answer(), "hello");
    assert!(model.last_request_with("SAY hello").prompts().concat().contains("make verify"));
    assert!(snapshots(&gateway).await.iter().all(|record| record["state"] == "ready"));
}

#[tokio::test]
async fn each_way_for_set_up_to_fail_names_its_remedy() {
    // Apart, so that the short timeout cannot end a set-up that should fail in another way.
    let hasty = Gateway::start(&(shell("coder") + "[environments]\nsetup_timeout = \"5s\"\n")).await;
    let small = Gateway::start(&(shell("coder") + "[environments]\ncache_size = \"1MiB\"\n")).await;
    for (gateway, definition, remedy) in [
        (&hasty, with_setup("sleep 600"), "`environments.setup_timeout`"),
        (&small, with_setup("head -c 2000000 /dev/zero > /env/big"), "`environments.cache_size`"),
        (&small, with_setup("curl -fsS https://downloads.example.com/tool"), "`environments.setup_hosts`"),
        (
            &small,
            "[environment]\nsetup_hosts = [\"example.com\"]".into(),
            "line 2: unknown field `setup_hosts`",
        ),
        (&small, "#".repeat(300_000), "larger than 256 KiB"),
    ] {
        let task = gateway.agent("coder").send(Project::new(&definition).await.ask("true")).await;
        assert!(task.outcome() == "environment" && task.status_text().contains(remedy), "{task:?}");
    }
}

#[tokio::test]
async fn only_set_up_reaches_setup_hosts() {
    let model = Model::start().await;
    let fetch = format!("curl -s --noproxy '' -o /dev/null -w '%{{http_code}}' {}/missing", model.url);
    let project = Project::with_setup(&format!("{fetch} > /env/status")).await;
    let hosts = format!("[environments]\nsetup_hosts = [{:?}]\n", model.url.trim_start_matches("http://"));
    let gateway = Gateway::start(&(shell("coder") + &hosts)).await;
    let task = gateway.agent("coder").send(project.ask(&format!("cat /env/status; echo; {fetch}"))).await;
    assert_eq!(task.answer(), "404\n403");
}

#[tokio::test]
async fn a_set_up_that_a_cancel_or_a_crash_cuts_is_never_used() {
    let (gate, marker) = (Gate::closed(), format!("half-made-{}", unique()));
    let script = format!("touch /env/half; sh -c 'echo begun; {}' {marker}; rm /env/half", gate.wait());
    let project = Project::with_setup(&script).await;
    let mut gateway = Gateway::start(&(shell("coder") + &gate_in_setup(&gate))).await;
    let (coder, folder) = (gateway.agent("coder"), gateway.data_dir().join("environments"));
    for crashes in [false, true] {
        let mut stream = coder.stream(project.ask("true")).await;
        stream.read_until("set-up", |stream| stream.progress().concat().contains("begun")).await;
        assert_eq!(snapshots(&gateway).await[0]["state"], "building");
        if crashes {
            gateway.kill().await;
            gateway.serve().await;
        } else {
            assert_eq!(coder.cancel(stream.task().await.id()).await.unwrap().state(), "canceled");
        }
        until("set-up to be gone", async || {
            !tools::is_running(&marker) && folder.read_dir().unwrap().count() == 0
        })
        .await;
    }
    gate.open();
    assert_eq!(coder.send(project.ask("ls /env")).await.answer(), "bin");
}

#[tokio::test]
async fn the_longest_unused_snapshot_goes_first_and_one_in_use_stays() {
    let (gate, script) = (Gate::closed(), "head -c 1000000 /dev/urandom > /env/big");
    let gateway = Gateway::start(&(shell("coder") + "[environments]\ncache_size = \"2500kB\"\n")).await;
    let [used, old, new] = [
        Project::with_setup(script).await,
        Project::with_setup(script).await,
        Project::with_setup(script).await,
    ];
    let coder = gateway.agent("coder");
    let running = coder.start(used.ask(&format!("echo begun; {}; wc -c < /env/big", gate.wait()))).await;
    coder.has_said(running.id(), "begun").await;
    let evicted = coder.send(old.ask("true")).await;
    coder.send(new.ask("true")).await.answer();
    let kept: Vec<_> = snapshots(&gateway).await.iter().map(|record| record["repo"].clone()).collect();
    assert_eq!(kept, [new.name(), used.name()]);
    assert_eq!(gateway.data_dir().join("environments").read_dir().unwrap().count(), 2);

    gateway.cli(&["env", "clear"]).await.ok();
    gate.open();
    assert_eq!(coder.settled(running.id()).await.answer(), "begun\n1000000");
    assert_eq!(coder.send(Message::new("wc -c < /env/big").after(&evicted)).await.answer(), "1000000");
}

#[tokio::test]
async fn the_operators_definition_wins_and_a_reload_takes_a_new_one() {
    let project = Project::new("not even [toml").await;
    let config = |word: &str| {
        let table = format!("[repos.\"{}/\".environment]\n", project.name());
        shell("coder") + &format!("{table}setup = \"echo $WORD > /env/word\"\nenv = {{ WORD = {word:?} }}\n")
    };
    let mut gateway = Gateway::start(&config("one")).await;
    let coder = gateway.agent("coder");
    let first = coder.send(project.ask("cat /env/word; echo $WORD")).await;
    assert_eq!(first.answer(), "one\none");
    gateway.configure(&config("two")).signal(rustix::process::Signal::HUP);
    until("the reload", async || {
        coder.send(Message::new("cat /env/word").after(&first)).await.reply() == "two"
    })
    .await;
}

#[tokio::test]
async fn an_agent_with_no_sandbox_is_told_that_it_has_no_environment() {
    let project = Project::with_setup("exit 1").await;
    let gateway = Gateway::start(&(shell("coder") + "sandbox = \"off\"\n")).await;
    let stream = gateway.agent("coder").stream(project.ask("echo done")).await.finish().await;
    assert_eq!(stream.reply(), "done");
    assert!(stream.progress().concat().contains("without the sandbox"), "{:?}", stream.progress());
}
