//! A repository with a set-up script, an issue in it, and a gateway with the shell agents `one` and `two`.

use std::path::PathBuf;

use rand::{RngExt, rngs::StdRng};
use serde_json::Value;

use super::{Stage, holds::Holds};
use crate::support::*;

pub(super) const FILES: usize = 300;

pub(super) struct Scene {
    pub(super) gateway: Gateway,
    pub(super) forge: Forge,
    pub(super) issue: Issue,
    pub(super) holds: Holds,
    pub(super) disk: Option<SmallDisk>,
    /// Alice's own.
    clone: PathBuf,
}

impl Scene {
    pub(super) async fn start(has_small_disk: bool, random: &mut StdRng) -> Self {
        let (forge, mut gateway) = (Forge::start().await, Gateway::stopped());
        let holds =
            Holds::start(&forge, &mut gateway, &format!("file-{}", random.random_range(1..=FILES))).await;
        let hosts = format!("[{:?}]", holds.address);
        let agents = ["one", "two"].map(|name| format!("{}allow_hosts = {hosts}\n", shell(name))).concat();
        let table = forge.config().replace(&forge.url, &format!("http://{}", holds.address));
        gateway.configure(&format!(
            "[environments]\nsetup_hosts = {hosts}\n[agents.echo]\n{agents}{table}poll_interval = \"0\"\n"
        ));
        let disk = if has_small_disk { Some(SmallDisk::under(&mut gateway).await) } else { None };
        let issue = forge.open_issue("alice", "Work", "See below.").await;
        let mut scene = Self { gateway, forge, issue, holds, disk, clone: tools::scratch("clone") };

        let setup = format!(
            "mkdir -p deps; echo half >deps/state; {}; head -c 200000 /dev/urandom >deps/blob; echo whole >deps/state",
            scene.holds.command(Stage::SetUp)
        );
        let url = scene.forge.url.replace("://", &format!("://alice:{}@", scene.forge.token("alice")));
        scene.git(&format!("git clone -q {url}/{}.git .", scene.forge.repo)).await;
        std::fs::write(
            scene.clone.join(".hopgate.toml"),
            format!("[environment]\nsetup = \"set -e; {setup}\"\n"),
        )
        .unwrap();
        let files =
            format!("mkdir -p src/old; for n in $(seq {FILES}); do seq $n 500 >src/old/file-$n; done");
        scene
            .git(&format!("{files}; echo deps/ >.gitignore; git add -A; git commit -qm Files; git push -q"))
            .await;
        scene.gateway.serve().await;
        scene.forge.connect(&scene.gateway).await;
        scene
    }

    /// Gives `one` a checkout, and then moves every file on the base.
    pub(super) async fn age(&self) {
        self.gateway.agent("one").settled(&self.ask("one", "true").await).await.answer();
        self.git("git mv src/old src/new; git commit -qm Move; git push -q").await;
    }

    /// Mentions an agent, and gives the task's id.
    pub(super) async fn ask(&self, name: &str, script: &str) -> String {
        let agent = self.gateway.agent(name);
        let before = agent.tasks().await;
        self.issue.comment("alice", &format!("@{name} set -e; {script}")).await;
        let is_new = |task: &Task| before.iter().all(|old| old.id() != task.id());
        eventually("the task", async || agent.tasks().await.into_iter().find(is_new)).await.id().to_owned()
    }

    /// Whether the task has failed, or the thread has heard of its pull request.
    pub(super) async fn is_over(&self, id: &str) -> bool {
        self.gateway.agent("one").get(id).await.state() == "failed"
            || !self.issue.comments_with("gateway", "The change is in pull request").await.is_empty()
    }

    /// The audit's entries of this kind.
    pub(super) async fn audited(&self, kind: &str) -> Vec<Value> {
        let export = self.gateway.cli(&["audit", "export"]).await.ok();
        let entries = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["kind"] == kind).collect()
    }

    /// Runs a script in Alice's clone.
    pub(super) async fn git(&self, script: &str) -> String {
        let mut shell = tools::command("sh");
        shell.args(["-ec", script]).current_dir(&self.clone).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        for role in ["AUTHOR", "COMMITTER"] {
            shell
                .env(format!("GIT_{role}_NAME"), "alice")
                .env(format!("GIT_{role}_EMAIL"), "alice@example.com");
        }
        Output::of(&mut shell, "").await.ok()
    }
}
