//! Environments: set-up, snapshots and their views, services and the disk.

mod commands;
mod devcontainer;
mod disk;
mod env_init;
mod forge;
mod images;
mod package_managers;
pub mod package_registry;
mod real_projects;
mod registries;
mod services;
mod setup;
mod views;

use std::path::PathBuf;

use crate::support::*;

/// A line of set-up that leaves a different `/env/stamp` at each run.
const STAMP: &str = "cat /proc/sys/kernel/random/uuid > /env/stamp";

/// A local repository.
pub struct Project(PathBuf);

impl Project {
    /// With this `.hopgate.toml`, a `package-lock.json`, and `node_modules` ignored.
    async fn new(definition: &str) -> Self {
        let project = Self(tools::scratch("project"));
        project.sh("git init -qb main; echo v1 > package-lock.json; echo node_modules > .gitignore").await;
        project.commit(".hopgate.toml", definition).await;
        project
    }

    pub async fn with_setup(script: &str) -> Self {
        Self::new(&with_setup(script)).await
    }

    pub fn name(&self) -> &str {
        self.0.to_str().unwrap()
    }

    /// A request that opens a new thread on it.
    pub fn ask(&self, script: &str) -> Message {
        Message::new(script).meta("repo", self.name())
    }

    async fn commit(&self, file: &str, text: &str) {
        std::fs::write(self.0.join(file), text).unwrap();
        self.sh("git add .; git -c user.name=alice -c user.email=alice@example.com commit -qm Change").await;
    }

    async fn sh(&self, script: &str) -> String {
        let mut shell = tools::command("sh");
        shell
            .args(["-ec", script])
            .current_dir(&self.0)
            .env("PATH", format!("{}:/usr/bin:/bin", tools::path()));
        Output::of(&mut shell, "").await.ok().trim().to_owned()
    }

    /// The files that the threads' branches have changed.
    async fn pushed(&self) -> String {
        self.sh(
            "for branch in $(git branch --list 'hopgate/*'); do git diff --name-only main...$branch; done",
        )
        .await
    }
}

fn with_setup(script: &str) -> String {
    format!("[environment]\nsetup = '''\n{script}\n'''\n")
}

/// The task when it has ended, and its progress.
async fn followed(agent: &Agent, message: Message) -> (Task, String) {
    let mut stream = agent.stream(message).await;
    let id = stream.task().await.id().to_owned();
    let progress = stream.finish().await.progress().join("\n");
    (agent.get(&id).await, progress)
}

/// `hopgate env list`.
async fn snapshots(gateway: &Gateway) -> Vec<serde_json::Value> {
    gateway.cli(&["env", "list", "--json"]).await.json()["environments"].as_array().unwrap().clone()
}

/// The config that shows the folder of this gate to set-up.
fn gate_in_setup(gate: &Gate) -> String {
    format!("\n[environments]\nread_paths = [{:?}]\n", gate.folder())
}
