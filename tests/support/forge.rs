//! One real Gitea for the whole test binary, and fresh repositories in it for each test.
//!
//! `scripts/throwaway_gitea.py` lists the accounts. Only `alice` is in `forge.people`.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use serde_json::{Value, json};

use super::{Agent, Gateway, Issue, eventually, free_port, http, in_time, tools, unique};

#[derive(serde::Deserialize)]
struct Gitea {
    url: String,
    password: String,
    tokens: HashMap<String, String>,
}

/// The child holds a pipe from us, and ends Gitea when the test binary's exit closes it.
static GITEA: LazyLock<(Gitea, Child)> = LazyLock::new(|| {
    let mut keeper = Command::new(tools::installed("bin/python3"))
        .arg(tools::project("scripts/throwaway_gitea.py"))
        .arg(free_port().to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(keeper.stdout.take().unwrap()).read_line(&mut line).unwrap();
    (serde_json::from_str(&line).expect("Gitea starts"), keeper)
});

/// The config line that gives an agent the account `claude` or `codex`.
pub fn forge_token(account: &str) -> String {
    format!("forge_token = {:?}\n", GITEA.0.tokens[account])
}

/// A test's own part of the shared Gitea.
#[derive(Clone)]
pub struct Forge {
    pub url: String,
    /// `acme/widgets-N`: public, with a README on `main`.
    pub repo: String,
    /// `acme/audit-N`: private.
    pub audit_repo: String,
}

impl Forge {
    pub const WEBHOOK_SECRET: &str = "webhook-secret-7d1e5b";

    pub async fn start() -> Self {
        let mut forge = Self::with_repos(String::new(), String::new());
        forge.repo = forge.create_repo("widgets", json!({"auto_init": true, "readme": "Default"})).await;
        forge.audit_repo = forge.create_repo("audit", json!({"private": true})).await;
        forge
    }

    /// For a test that makes its repositories itself.
    pub fn with_repos(repo: String, audit_repo: String) -> Self {
        Self { url: GITEA.0.url.clone(), repo, audit_repo }
    }

    /// Makes `acme/PREFIX-N` with these options of Gitea's API, and gives its full name.
    pub async fn create_repo(&self, prefix: &str, mut options: Value) -> String {
        // Padded, so that no name starts with another and a pattern can match one alone.
        let name = format!("{prefix}-{:05}", unique());
        options["name"] = json!(name);
        self.api("alice", "POST", "/orgs/acme/repos", options).await;
        format!("acme/{name}")
    }

    /// The `[forge]` table. A test can append more keys.
    pub fn config(&self) -> String {
        let Self { url, repo, audit_repo } = self;
        format!(
            "\n[forge]\nurl = {url:?}\ntoken = {:?}\nwebhook_secret = {:?}\naudit_repo = {audit_repo:?}\n\
             repos = [{repo:?}]\npeople = [\"alice\"]\n",
            self.token("gateway"),
            Self::WEBHOOK_SECRET,
        )
    }

    /// Points a webhook of each repository at the gateway.
    pub async fn connect(&self, gateway: &Gateway) {
        self.send_webhooks_to(&format!("{}/forge/webhook", gateway.url)).await;
    }

    pub async fn send_webhooks_to(&self, url: &str) {
        for repo in [&self.repo, &self.audit_repo] {
            let config = json!({"url": url, "content_type": "json", "secret": Self::WEBHOOK_SECRET});
            let hook = json!({"type": "gitea", "active": true, "events": ["issues", "pull_request"], "config": config});
            self.api("alice", "POST", &format!("/repos/{repo}/hooks"), hook).await;
        }
    }

    pub fn token(&self, account: &str) -> &'static str {
        &GITEA.0.tokens[account]
    }

    /// Every account's password.
    pub fn password(&self) -> &'static str {
        &GITEA.0.password
    }

    /// A call under `/api/v1`, not sent yet.
    pub fn request(&self, account: &str, method: &str, path: &str) -> reqwest::RequestBuilder {
        http()
            .request(method.parse().unwrap(), format!("{}/api/v1{path}", self.url))
            .bearer_auth(self.token(account))
    }

    /// A call under `/api/v1` that must succeed.
    pub async fn api(&self, account: &str, method: &str, path: &str, body: Value) -> Value {
        let request = self.request(account, method, path);
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = in_time("Gitea's answer", request.send()).await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{method} {path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or(Value::String(text))
    }

    pub async fn get(&self, path: &str) -> Value {
        self.api("alice", "GET", path, Value::Null).await
    }

    pub async fn open_issue(&self, author: &str, title: &str, body: &str) -> Issue {
        let path = format!("/repos/{}/issues", self.repo);
        let opened = self.api(author, "POST", &path, json!({"title": title, "body": body})).await;
        self.issue(&self.repo, opened["number"].as_u64().unwrap())
    }

    /// An issue or a pull request that exists.
    pub fn issue(&self, repo: &str, number: u64) -> Issue {
        Issue { forge: self.clone(), repo: repo.into(), number }
    }

    /// Waits until the task is mirrored, and gives its issue.
    pub async fn issue_of(&self, agent: &Agent, task_id: &str) -> Issue {
        let url = eventually("the task's issue", async || {
            agent.get(task_id).await.meta("issueUrl").as_str().map(str::to_owned)
        })
        .await;
        let parts: Vec<_> = url.rsplit('/').collect();
        self.issue(&format!("{}/{}", parts[3], parts[2]), parts[0].parse().unwrap())
    }
}

/// A running gateway and a forge, connected both ways.
pub struct World {
    pub gateway: Gateway,
    pub forge: Forge,
}

impl World {
    /// `config` is all but the `[forge]` table. `{repo}` in it becomes the repository's name.
    pub async fn start(config: &str) -> Self {
        let forge = Forge::start().await;
        let gateway = Gateway::start(&(config.replace("{repo}", &forge.repo) + &forge.config())).await;
        forge.connect(&gateway).await;
        Self { gateway, forge }
    }
}
