//! What a turn sees of a snapshot, and that nothing it does reaches another thread. Each runs both ways.

use super::{Project, STAMP, with_setup};
use crate::support::*;

const INSTALL: &str = r#"
mkdir -p node_modules/left ~/.cache/tool generated
for n in $(seq 250); do echo $n > node_modules/left/$n; done
cp package-lock.json node_modules/version; touch "node_modules/only-$(cat package-lock.json)"
echo cached > ~/.cache/tool/entry; echo made > 'generated/a [1]*.c'; ln -s node_modules/version link
printf '#!/bin/sh\necho tool in %s\n' "$PWD" > /env/bin/tool; chmod +x /env/bin/tool
echo changed by set-up >> .gitignore"#;
const LOOK: &str = "cat link ~/.cache/tool/entry generated/*.c; tool; ls node_modules | xargs";

async fn both_ways(test: impl AsyncFn(&Gateway, &Project, bool)) {
    for is_overlay in [true, false] {
        let config = shell("coder") + &shell("reader") + "read_only = true\n";
        let gateway =
            Gateway::start(&format!("{config}[environments]\ncopy_on_write = {is_overlay}\n")).await;
        test(&gateway, &Project::with_setup(&format!("{INSTALL}\n{STAMP}")).await, is_overlay).await;
    }
}

fn fresh(version: &str) -> String {
    format!("{version}\ncached\nmade\ntool in /workspace\nleft only-{version} version")
}

#[tokio::test]
async fn a_turn_that_overwrites_installed_files_changes_only_its_own_seat() {
    both_ways(async |gateway, project, is_overlay| {
        let coder = gateway.agent("coder");
        let first = coder.send(project.ask(LOOK)).await;
        assert_eq!(first.answer(), fresh("v1"));
        let kind = coder.send(Message::new("stat -fc %T .").after(&first)).await.answer();
        assert_eq!(kind == "overlayfs", is_overlay, "{kind}");

        let spoil =
            "set -e; echo bad > node_modules/version; rm -r node_modules/left; echo bad > ~/.cache/tool/entry
                     echo bad >> generated/*.c; echo 'echo bad' > /env/bin/tool";
        coder
            .send(Message::new(&spoil.replace("generated/*.c", "'generated/a [1]*.c'")).after(&first))
            .await
            .answer();
        let own = coder.send(Message::new(LOOK).after(&first)).await;
        assert_eq!(own.answer(), "bad\nbad\nmade\nbad\nbad\nonly-v1 version");
        assert_eq!(coder.send(project.ask(LOOK)).await.answer(), fresh("v1"));
        let other = format!("{LOOK}; touch node_modules/new 2>/dev/null || echo read-only");
        assert_eq!(
            gateway.agent("reader").send(Message::new(&other).after(&first)).await.answer(),
            fresh("v1") + "\nread-only"
        );

        // A new snapshot replaces all that came from the old one, and leaves the session alone.
        coder.send(Message::new("echo mine > ~/.cache/session").after(&first)).await.answer();
        gateway.cli(&["env", "clear"]).await.ok();
        let renewed = coder.send(Message::new(&format!("{LOOK}; cat ~/.cache/session")).after(&first)).await;
        assert_eq!(renewed.answer(), fresh("v1") + "\nmine");
        assert_eq!(project.pushed().await, "");
    })
    .await;
}

#[tokio::test]
async fn for_an_ordinary_user_what_a_turn_has_locked_stops_no_new_snapshot_and_no_backup() {
    let unshare = which::which("unshare").unwrap().to_string_lossy().into_owned();
    let (project, mut gateway) = (Project::with_setup(INSTALL).await, Gateway::stopped());
    gateway.wrapper = [&unshare, "--map-user=1000", "--map-group=1000"].map(Into::into).into();
    gateway.configure(&shell("coder")).serve().await;
    let coder = gateway.agent("coder");
    let lock = "set -e; stat -fc %T .; chmod 0 generated; rm -r ~/.cache/tool; mkdir ~/.cache/tool ~/closed /output/closed
                touch ~/closed/a /output/closed/a; chmod 0 ~/closed /output/closed
                echo bad > /env/bin/tool; chmod 555 /env/bin; echo bad > node_modules/version; chmod 555 node_modules";
    let mut stream = coder.stream(project.ask(lock)).await.finish().await;
    assert_eq!(stream.reply(), "overlayfs");
    assert!(stream.progress().concat().contains("`closed` is left out"), "{:?}", stream.progress());
    gateway.cli(&["env", "clear"]).await.ok();
    assert_eq!(coder.send(Message::new(LOOK).after(&stream.task().await)).await.answer(), fresh("v1"));

    let to = tools::scratch("backup");
    let mut backup = gateway.wrapped(&gateway.wrapper, &["backup", to.to_str().unwrap()]);
    let backup = Output::of(&mut backup, "").await;
    assert!(backup.code == 0 && backup.stderr.contains("home/closed"), "{backup:?}");
}

#[tokio::test]
async fn what_set_up_left_is_never_committed_and_an_agents_file_beside_it_is() {
    both_ways(async |gateway, project, _| {
        let coder = gateway.agent("coder");
        let script = "git status --porcelain; echo one > generated/one; git add -A; git commit -qm One; echo two > two";
        let first = coder.send(project.ask(script)).await;
        assert_eq!(first.answer(), "");
        assert_eq!(project.pushed().await, "generated/one\ntwo");
        assert_eq!(coder.send(Message::new(LOOK).after(&first)).await.answer(), fresh("v1"));
    })
    .await;
}

#[tokio::test]
async fn a_branch_that_changes_a_key_file_is_set_up_for_its_own_thread_alone() {
    both_ways(async |gateway, project, _| {
        let coder = gateway.agent("coder");
        let (change, stamp) = ("echo v2 > package-lock.json", || Message::new("cat /env/stamp"));
        let (one, two) = (coder.send(project.ask(change)).await, coder.send(project.ask(change)).await);
        assert_eq!(coder.send(Message::new(LOOK).after(&one)).await.answer(), fresh("v2"));
        assert_eq!(coder.send(project.ask(LOOK)).await.answer(), fresh("v1"));
        let own = coder.send(stamp().after(&one)).await.answer();
        assert_eq!(coder.send(stamp().after(&one)).await.answer(), own);
        assert_ne!(coder.send(stamp().after(&two)).await.answer(), own);
        project.commit("package-lock.json", "v2\n").await;
        assert_ne!(coder.send(project.ask("cat /env/stamp")).await.answer(), own);
    })
    .await;
}

#[tokio::test]
async fn links_in_a_seat_lead_the_gateway_nowhere_when_it_replaces_the_view() {
    both_ways(async |gateway, project, _| {
        let (coder, outside) = (gateway.agent("coder"), tools::scratch("outside"));
        std::fs::write(outside.join("entry"), "kept").unwrap();
        let plant = format!("rm -r ~/.cache/tool; ln -s {} ~/.cache/tool", outside.display());
        let first = coder.send(project.ask(&plant)).await;
        project
            .commit(".hopgate.toml", &with_setup("mkdir -p ~/.cache/tool; cd ~/.cache/tool; touch entry new"))
            .await;
        coder
            .send(Message::new("test ! -e node_modules && test ! -e /env/stamp").after(&first))
            .await
            .answer();
        assert_eq!(outside.read_dir().unwrap().count(), 1);
        assert_eq!(std::fs::read_to_string(outside.join("entry")).unwrap(), "kept");

        project.commit(".hopgate.toml", "").await;
        coder.send(Message::new("test ! -e /env").after(&first)).await.answer();
    })
    .await;
}
