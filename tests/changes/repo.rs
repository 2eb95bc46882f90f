//! A person's own clone of a repository, on the forge or in a folder.

use std::path::PathBuf;

use serde_json::Value;

use super::sh;
use crate::support::*;

pub struct Repo {
    pub folder: PathBuf,
}

impl Repo {
    /// A new repository in a folder, with one commit of what `script` writes.
    pub async fn local(script: &str) -> Self {
        let folder = tools::scratch("repository");
        sh(&folder, &format!("git init -qb main; {script}\ngit add -A; git commit -qm First")).await;
        Self { folder }
    }

    /// Alice's clone of a repository of the forge.
    pub async fn of(forge: &Forge, repo: &str) -> Self {
        let folder = tools::scratch("clone");
        let url = forge.url.replace("://", &format!("://alice:{}@", forge.token("alice")));
        sh(&folder, &format!("git clone -q {url}/{repo}.git .")).await;
        Self { folder }
    }

    pub async fn sh(&self, script: &str) -> String {
        sh(&self.folder, script).await
    }

    /// Commits what `script` writes on a branch as the forge has it, and pushes that.
    pub async fn push(&self, branch: &str, subject: &str, script: &str) {
        let start = format!(
            "git fetch -q; git checkout -qB {branch} origin/{branch} 2>/dev/null || git checkout -qb {branch}"
        );
        self.sh(&format!(
            "{start}\n{script}\ngit add -A; git commit -qm '{subject}'; git push -q origin HEAD"
        ))
        .await;
    }

    /// Runs `script` after a fetch.
    pub async fn look(&self, script: &str) -> String {
        self.sh(&format!("git fetch -qp; {script}")).await
    }

    /// A first message of a thread on this folder.
    pub fn message(&self, text: &str) -> Message {
        Message::new(text).meta("repo", self.folder.to_str().unwrap())
    }

    /// Runs `script` with `$B` as the one branch that the gateway has pushed to this folder.
    pub async fn on_branch(&self, script: &str) -> String {
        self.sh(&format!("B=$(git branch --list 'hopgate*thread*' --format='%(refname:short)'); {script}"))
            .await
    }

    /// Holds each push to this folder until the gate opens. The file `.git/pushing` shows that one has come.
    pub async fn hold_pushes(&self, gate: &Gate) {
        let hook = format!("echo $$ > pushing; {}", gate.wait());
        self.sh(&format!(
            "printf '#!/bin/sh\\n%s\\n' '{hook}' > .git/hooks/pre-receive; chmod +x .git/hooks/pre-receive"
        ))
        .await;
    }
}

/// Merges a pull request as Alice, once Gitea has worked out that it can.
pub async fn merge(forge: &Forge, pull: &Value, style: &str) {
    let path = format!("/repos/{}/pulls/{}/merge", forge.repo, pull["number"]);
    let merge = || forge.request("alice", "POST", &path).json(&serde_json::json!({ "Do": style })).send();
    until("the merge", async || merge().await.unwrap().status().is_success()).await;
}
