//! `hopgate env build`, `list` and `clear`, and what `doctor` says.

use super::{Project, STAMP, snapshots, with_setup};
use crate::support::*;

#[tokio::test]
async fn an_operator_builds_lists_and_clears_with_or_without_a_running_gateway() {
    let (project, mut gateway) =
        (Project::with_setup(&format!("echo fetching; {STAMP}")).await, Gateway::stopped());
    gateway.configure(&shell("coder"));
    let built = gateway.cli(&["env", "build", &format!("{}/", project.name())]).await;
    assert!(built.stderr.contains("fetching"), "{built:?}");
    assert!(built.ok().contains("is ready"));
    assert!(
        gateway.cli(&["doctor"]).await.ok().contains(&format!("environment of {}: ready", project.name()))
    );

    gateway.serve().await;
    gateway.agent("coder").send(project.ask("cat /env/stamp")).await.answer();
    assert!(!gateway.log().contains("set-up began"));
    let listed = gateway.cli(&["env", "list"]).await.ok();
    assert!(
        listed.lines().any(|line| line.starts_with(project.name()) && line.contains("ready")),
        "{listed}"
    );

    project.commit(".hopgate.toml", &with_setup("echo no such package; exit 1")).await;
    let failed = gateway.cli(&["env", "build", project.name()]).await;
    assert!(failed.code == 1 && failed.stderr.contains("Correct `setup`"), "{failed:?}");
    let doctor = gateway.cli(&["doctor"]).await;
    assert!(doctor.code == 1 && doctor.stdout.contains("no such package"), "{doctor:?}");

    assert!(gateway.cli(&["env", "clear", "acme/other"]).await.ok().contains("nothing"));
    assert!(gateway.cli(&["env", "clear", project.name()]).await.ok().contains("Cleared 2"));
    assert!(snapshots(&gateway).await.is_empty());
    project.commit(".hopgate.toml", "").await;
    assert!(gateway.cli(&["env", "build", project.name()]).await.stderr.contains("hopgate env init"));
}

#[tokio::test]
async fn only_an_admin_sees_or_changes_environments() {
    let gateway =
        Gateway::start("[agents.echo]\n[clients.ci]\ntoken = \"ci-token-0123456789abcdef\"\n").await;
    for command in [&["list"][..], &["clear"], &["build", "acme/widgets"]] {
        let refused =
            gateway.cli(&[&["--token", "ci-token-0123456789abcdef", "env"], command].concat()).await;
        assert!(refused.code != 0 && refused.stderr.contains("agent:admin"), "{refused:?}");
    }
}

#[tokio::test]
async fn a_backup_leaves_snapshots_out_and_its_threads_are_set_up_again() {
    let (project, gateway) = (Project::with_setup(STAMP).await, Gateway::start(&shell("coder")).await);
    let first = gateway.agent("coder").send(project.ask("cat /env/stamp; echo kept > ~/session")).await;
    let mut restored = Gateway::stopped();
    restored.database = None;
    gateway.cli(&["backup", restored.data_dir().to_str().unwrap()]).await.ok();
    assert!(!restored.data_dir().join("environments").exists());

    restored.configure(&shell("coder")).serve().await;
    restored.cli(&["resume"]).await.ok();
    let next =
        restored.agent("coder").send(Message::new("cat ~/session /env/stamp").after(&first)).await.answer();
    assert!(next.starts_with("kept\n") && !next.contains(&first.answer()), "{next}");
}
