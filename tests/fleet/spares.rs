//! A new thread's sandbox may be set up before its turn, and is then like any other.

use std::fs;

use super::*;

/// Waits until a sandbox has its mounts and waits for a turn.
async fn spare_of(gateway: &Gateway) {
    let marker = format!("{}/data/spares", gateway.folder.file_name().unwrap().display());
    let has_one = |process: fs::DirEntry| {
        let read = |name| fs::read_to_string(process.path().join(name)).unwrap_or_default();
        read("cmdline").starts_with("/.hopgate/helper") && read("mountinfo").contains(&marker)
    };
    until("a spare sandbox", async || fs::read_dir("/proc").unwrap().flatten().any(has_one)).await;
}

#[tokio::test]
async fn a_spare_sandbox_serves_one_new_thread_and_keeps_its_files_and_never_an_old_program() {
    let script = |version| format!("echo {version}; eval \"$(cat)\"");
    let program = fake_cli("tool", &script("old"));
    let config = shell("sh").replace("command = [\"sh\"]", &format!("command = [{program:?}]"));
    let mut gateway = Gateway::stopped();
    gateway.env("HOPGATE_LOG", "info,hopgate_launchers=debug").configure(&config).serve().await;
    let agent = gateway.agent("sh");
    let taken = || gateway.log().matches("set up ahead").count();
    agent.send("echo first >~/note; echo first >/tmp/note").await;

    spare_of(&gateway).await;
    let second =
        agent.send("ls -A ~ /tmp | grep note; echo a >~/note; echo b >work; echo c >/output/file").await;
    assert_eq!((second.answer().as_str(), taken()), ("old", 1));
    assert!(second.0["artifacts"].as_array().unwrap().iter().any(|artifact| artifact["name"] == "file"));
    assert_eq!(agent.send(Message::new("cat ~/note work").after(&second)).await.answer(), "old\na\nb");

    spare_of(&gateway).await;
    fs::rename(fake_cli("tool", &script("new")), &program).unwrap();
    assert_eq!((agent.send("true").await.answer().as_str(), taken()), ("new", 1));

    spare_of(&gateway).await;
    gateway.kill().await;
    let spares = gateway.data_dir().join("spares");
    until("the spare to go", async || !tools::is_running(&spares.to_string_lossy())).await;
    gateway.serve().await;
    assert!(!spares.exists());
}
