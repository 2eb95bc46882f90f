//! What a turn can see and do, and what happens when there is no sandbox to be had.

use std::fs;

use super::*;

#[tokio::test]
async fn the_gateways_data_other_threads_and_the_hosts_home_are_absent() {
    let model = Model::start().await;
    let mut gateway = Gateway::stopped();
    let diary = gateway.write("home/diary", "private");
    gateway.env("HOST_ONLY", "set").configure(&model.agent("claude")).serve().await;
    let agent = gateway.agent("claude");
    agent.send("RUN touch /workspace/of-another-thread ~/of-another-thread").await.answer();

    let paths = [diary, gateway.data_dir(), gateway.folder.join("hopgate.toml"), "/etc/shadow".into()];
    let paths = paths.map(|path| path.display().to_string()).join(" ");
    let look = format!("ls -d {paths} /workspace/of-* ~/of-* 2>/dev/null; printenv HOST_ONLY; echo looked");
    assert_eq!(agent.send(format!("RUN {look}").as_str()).await.answer(), "looked");
}

#[tokio::test]
async fn read_paths_are_read_only_and_never_show_the_gateways_own_files() {
    let mut gateway = Gateway::stopped();
    gateway.write("notes", "shared\n");
    let folder = gateway.folder.display().to_string();
    let config = format!(
        "[launchers.sh]\ncommand = [\"sh\"]\nbriefing = false\n[agents.a]\nlauncher = \"sh\"\nread_paths = [{folder:?}]"
    );
    gateway.configure(&config).serve().await;

    let script =
        format!("cd {folder}; cat notes hopgate.toml; ls -A data; touch new 2>/dev/null || echo read-only");
    assert_eq!(gateway.agent("a").send(script.as_str()).await.answer(), "shared\nread-only");
}

#[tokio::test]
async fn a_turn_has_no_privileges_and_a_filter_and_knows_its_task() {
    let gateway = Gateway::start(&shell("a")).await;
    let script = "id -u; grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\t'; \
                  unshare -U true 2>/dev/null || echo no-namespaces; touch /etc/x 2>/dev/null || echo sealed; \
                  test -f /etc/resolv.conf -a ! -L /etc/resolv.conf && echo resolver; echo $HOPGATE_TASK $HOPGATE_MESSAGE_ID";
    let task = gateway.agent("a").send(Message::new(script).with("messageId", "m-1")).await;
    let expected = format!(
        "1000\nCapEff:0000000000000000\nNoNewPrivs:1\nSeccomp:2\nno-namespaces\nsealed\nresolver\n{} m-1",
        task.id()
    );
    assert_eq!(task.answer(), expected);
}

#[tokio::test]
async fn links_that_an_agent_leaves_lead_the_gateway_nowhere() {
    let outside = tools::scratch("outside");
    fs::write(outside.join("kept"), "as it was").unwrap();
    let plant = format!("ln -sf {0}/kept ~/.claude.json; ln -sfn {0} .git\n", outside.display());
    let script = format!("test -e .git/kept && exit 1\n{plant}{}", succeeds("nothing seen"));
    let gateway = Gateway::start(&fake_claude("a", &script)).await;

    let first = gateway.agent("a").send("plant").await;
    assert_eq!(gateway.agent("a").send(Message::new("look").after(&first)).await.answer(), "nothing seen");
    assert_eq!(fs::read_to_string(outside.join("kept")).unwrap(), "as it was");
}

#[tokio::test]
async fn a_sandbox_that_cannot_start_fails_the_task_and_names_the_fix() {
    let real = tools::installed("bin/bwrap");
    let no_proc = format!(
        "case \" $* \" in *' --proc '*) echo \"bwrap: Can't mount proc on /newroot/proc: Operation not permitted\" >&2; exit 1;; esac\nexec {real:?} \"$@\""
    );
    let no_map = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";
    for (stub, fix) in [(no_map, "AppArmor"), (no_proc.as_str(), "systempaths=unconfined")] {
        let mut gateway = Gateway::stopped();
        gateway.put_on_path("bwrap", &fake_cli("bwrap", stub)).configure(&shell("a")).serve().await;
        until("the probe at the start", async || gateway.log().contains(fix)).await;

        let task = gateway.agent("a").send("echo ran").await;
        assert_failed(&task, "sandbox", fix);
        assert_eq!(task.reply(), "");
        let doctor = gateway.cli(&["doctor"]).await;
        assert!(doctor.code == 1 && doctor.stdout.contains(fix), "{doctor:?}");
    }
}

#[tokio::test]
async fn with_the_sandbox_off_the_key_and_the_process_tree_are_still_held() {
    let model = Model::start().await;
    let config =
        format!("{}sandbox = \"off\"\nbase_url = {:?}\napi_key = {MODEL_KEY:?}\n", shell("a"), model.url);
    let gateway = Gateway::start(&config).await;
    let marker = format!("sleep 600.{}{}", std::process::id(), unique());
    let script = format!(
        "setsid {marker} & test -e {} && echo on-the-host; env | grep -c {}\n\
         curl -s -o /dev/null -w '%{{http_code}}' -d '{{}}' \"${{HOPGATE_MODEL_URL%/*/model}}/model/messages\"",
        gateway.data_dir().display(),
        MODEL_KEY.rsplit('-').next().unwrap(),
    );
    assert_eq!(gateway.agent("a").send(script.as_str()).await.answer(), "on-the-host\n0\n404");
    assert!(!tools::is_running(&marker));
}
