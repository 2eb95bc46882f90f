//! A person's checkout, and `hopgate loop` run in it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::*;

pub struct Project {
    pub gateway: Gateway,
    pub checkout: PathBuf,
}

pub async fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut git = tools::command("git");
    git.current_dir(folder).args(["-c", "user.name=alice", "-c", "user.email=alice@example.com"]);
    Output::of(git.args(arguments), "").await.ok().trim().into()
}

impl Project {
    /// A checkout of a bare repository in a folder, and a gateway that is not running.
    pub async fn local(config: &str) -> Self {
        let origin = tools::scratch("origin");
        git(&origin, &["init", "--bare", "--initial-branch=main"]).await;
        let project = Self::cloned(&origin.to_string_lossy(), config).await;
        project.git(&["checkout", "-B", "main"]).await;
        project.commit("README.md").await;
        project.git(&["push", "origin", "main"]).await;
        project
    }

    /// A checkout of the forge's repository, and a gateway that knows the forge and is not running.
    pub async fn on(forge: &Forge, config: &str) -> Self {
        Self::cloned(&format!("{}/{}.git", forge.url, forge.repo), &(config.to_owned() + &forge.config()))
            .await
    }

    pub async fn cloned(origin: &str, config: &str) -> Self {
        let (mut gateway, checkout) = (Gateway::stopped(), tools::scratch("checkout"));
        gateway.configure(config);
        git(&checkout, &["clone", origin, "."]).await;
        Self { gateway, checkout }
    }

    pub async fn git(&self, arguments: &[&str]) -> String {
        git(&self.checkout, arguments).await
    }

    /// Commits a new file, and gives the commit's hash.
    pub async fn commit(&self, name: &str) -> String {
        fs::write(self.checkout.join(name), name).unwrap();
        self.git(&["add", name]).await;
        self.git(&["commit", "-m", name]).await;
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// The origin's branches besides `main`.
    pub async fn pushed(&self) -> Vec<String> {
        let listing = self.git(&["ls-remote", "--heads", "origin"]).await;
        let names = listing.lines().map(|line| line.split_once("refs/heads/").unwrap().1.to_owned());
        names.filter(|name| name != "main").collect()
    }

    pub fn command(&self, flags: &[&str]) -> tokio::process::Command {
        let mut command = self.gateway.command(&[&["loop"], flags].concat());
        command.current_dir(&self.checkout);
        command
    }

    pub async fn run(&self, flags: &[&str]) -> Output {
        Output::of(&mut self.command(flags), "").await
    }

    /// Runs a loop that goes straight to the implementer.
    pub async fn implement(&self, flags: &[&str]) -> Output {
        let plan = self.gateway.write("plan.md", super::crew::PLAN);
        self.run(&[&["--plan", plan.to_str().unwrap(), "--skip-plan-review"], flags].concat()).await
    }

    /// One of the latest loop's files, or nothing while it is not there.
    pub fn file(&self, name: &str) -> String {
        let folders = fs::read_dir(self.gateway.data_dir().join("loops")).into_iter().flatten();
        let latest =
            folders.map(|entry| entry.unwrap().path()).filter(|path| path.join("live.log").exists()).max();
        latest.and_then(|folder| fs::read_to_string(folder.join(name)).ok()).unwrap_or_default()
    }

    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.file("loop.json")).unwrap()
    }
}

impl Output {
    /// Checks the exit code, and that each of `texts` was printed.
    #[track_caller]
    pub fn ends(&self, code: i32, texts: &[&str]) -> &Self {
        let printed = format!("{}\n{}", self.stdout, self.stderr);
        assert_eq!(self.code, code, "{printed}");
        texts.iter().for_each(|text| assert!(printed.contains(text), "no {text:?} in:\n{printed}"));
        self
    }
}

/// All of the repository's pull requests.
pub async fn pulls(forge: &Forge) -> Vec<Value> {
    forge.get(&format!("/repos/{}/pulls?state=all", forge.repo)).await.as_array().unwrap().clone()
}

/// Waits for the repository's pull request, and checks that it is the only one.
pub async fn the_pull(forge: &Forge) -> Value {
    let mut all =
        eventually("a pull request", async || Some(pulls(forge).await).filter(|all| !all.is_empty())).await;
    assert_eq!(all.len(), 1);
    all.remove(0)
}

/// Reports a check on a commit, as a CI server does.
pub async fn report_check(forge: &Forge, commit: &Value, state: &str) {
    let path = format!("/repos/{}/statuses/{}", forge.repo, commit.as_str().unwrap());
    forge.api("alice", "POST", &path, json!({ "context": "ci", "state": state })).await;
}
