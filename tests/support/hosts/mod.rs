//! A forge of any kind with fresh repositories, for the tests that every forge must pass.
//!
//! The accounts are those of `scripts/throwaway_gitea.py`. Only Gitea is the real thing.

mod fake;
mod items;
mod named;
mod repos;

use std::{collections::HashMap, sync::Arc};

use hopgate_forge_mirror::{App, Forge, ForgeAccess, ForgeKind, ForgeName, RepoRef};
use serde_json::{Value, json};

pub use self::fake::FakeForge;
use super::{Gateway, http, in_time, unique};

const ACCOUNTS: [&str; 6] = ["alice", "bob", "carol", "gateway", "claude", "codex"];

/// Which forge, and how the gateway signs in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum On {
    Gitea,
    Forgejo,
    /// github.com, as an App.
    GitHub,
    /// Enterprise Server, with a token.
    GitHubEnterprise,
    GitLab,
}

pub struct Host {
    pub kind: ForgeKind,
    /// The default for Gitea, and `hub` for the others.
    pub name: ForgeName,
    pub url: String,
    pub api_url: String,
    /// Public, with a README on `main`. On GitLab it is in a subgroup.
    pub repo: RepoRef,
    /// Private.
    pub audit_repo: RepoRef,
    /// The App's id and key, if that is the system account.
    pub app: Option<(u64, String)>,
    pub fake: Option<FakeForge>,
    tokens: HashMap<String, String>,
    /// The accounts that go by another name here.
    logins: HashMap<String, String>,
}

impl Host {
    pub const WEBHOOK_SECRET: &str = super::Forge::WEBHOOK_SECRET;

    pub async fn start(on: On) -> Self {
        let mut host = Self::without_repos(on).await;
        host.repo = host.create_repo(&format!("widgets-{:05}", unique()), false).await;
        host.audit_repo = host.create_repo(&format!("audit-{:05}", unique()), true).await;
        host
    }

    pub async fn without_repos(on: On) -> Self {
        let gitea = || super::Forge::with_repos(String::new(), String::new());
        let (kind, fake) = match on {
            On::Gitea => (ForgeKind::Gitea, None),
            On::Forgejo => {
                (ForgeKind::Forgejo, Some(FakeForge::start(&["forgejo", "--gitea", &gitea().url]).await))
            }
            On::GitHub => (ForgeKind::GitHub, Some(FakeForge::start(&["github"]).await)),
            On::GitHubEnterprise => {
                (ForgeKind::GitHub, Some(FakeForge::start(&["github", "--enterprise"]).await))
            }
            On::GitLab => (ForgeKind::GitLab, Some(FakeForge::start(&["gitlab"]).await)),
        };
        let said = fake.as_ref().map_or_else(|| json!({"url": gitea().url}), |fake| fake.greeting.clone());
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let url = text(&said["url"]).unwrap();
        let token = |account| text(&said["tokens"][account]).unwrap_or_else(|| gitea().token(account).into());
        let app = Some(&said["app"]).filter(|_| on == On::GitHub);
        Self {
            kind,
            name: if on == On::Gitea { ForgeName::default() } else { ForgeName::stored("hub") },
            api_url: text(&said["api_url"]).unwrap_or_else(|| format!("{url}/api/v1")),
            url,
            repo: RepoRef::stored(""),
            audit_repo: RepoRef::stored(""),
            app: app.map(|app| (app["id"].as_u64().unwrap(), text(&app["private_key"]).unwrap())),
            fake,
            tokens: ACCOUNTS.map(|account| (account.into(), token(account))).into(),
            logins: app.map(|app| ("gateway".into(), text(&app["login"]).unwrap())).into_iter().collect(),
        }
    }

    pub fn token(&self, account: &str) -> &str {
        &self.tokens[account]
    }

    /// The name that this account goes by here.
    pub fn login<'a>(&'a self, account: &'a str) -> &'a str {
        self.logins.get(account).map_or(account, String::as_str)
    }

    /// The product's client, as the system account.
    pub fn client(&self) -> Arc<dyn Forge> {
        let mut access = ForgeAccess::new(self.kind, self.url.parse().unwrap(), self.token("gateway").into());
        access.name = self.name.clone();
        access.api_url = self.has_own_api_url().then(|| self.api_url.parse().unwrap());
        access.app = self.app.as_ref().map(|(id, key)| App::new(*id, key.as_str().into()));
        hopgate_forge_mirror::connect(&access).unwrap()
    }

    /// The others follow from the forge's address.
    fn has_own_api_url(&self) -> bool {
        self.api_url == format!("{}/api", self.url)
    }

    /// `[forge]` or `[forges.hub]`. A test can append more keys.
    pub fn config(&self) -> String {
        let table = if self.name.is_default() { "forge".into() } else { format!("forges.{}", self.name) };
        let mut config = format!(
            "\n[{table}]\nkind = {}\nurl = {:?}\nwebhook_secret = {:?}\naudit_repo = {:?}\nrepos = [{:?}]\n\
             people = [\"alice\"]\n",
            json!(self.kind),
            self.url,
            Self::WEBHOOK_SECRET,
            self.audit_repo.path(),
            self.repo.path(),
        );
        if self.has_own_api_url() {
            config += &format!("api_url = {:?}\n", self.api_url);
        }
        config
            + &match &self.app {
                Some((id, key)) => format!("app = {{ id = {id}, private_key = {key:?} }}\n"),
                None => format!("token = {:?}\n", self.token("gateway")),
            }
    }

    /// The config line that gives an agent the account `claude` or `codex`.
    pub fn agent_token(&self, account: &str) -> String {
        match self.name.is_default() {
            true => format!("forge_token = {:?}\n", self.token(account)),
            false => format!("forge_tokens = {{ {} = {:?} }}\n", self.name, self.token(account)),
        }
    }

    /// Has the forge send its webhooks to the gateway.
    pub async fn connect(&self, gateway: &Gateway) {
        let name = if self.name.is_default() { String::new() } else { format!("/{}", self.name) };
        let url = format!("{}/forge{name}/webhook", gateway.url);
        if self.app.is_some() {
            self.control("app_webhook", json!({"url": url, "secret": Self::WEBHOOK_SECRET})).await;
            return;
        }
        for repo in [&self.repo, &self.audit_repo] {
            self.add_webhook(repo, &url, true).await;
        }
    }

    /// A call below the API's root that must succeed.
    pub async fn api(&self, account: &str, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.try_api(account, method, path, body).await;
        assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
        answer
    }

    pub async fn try_api(&self, account: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = http().request(method.parse().unwrap(), format!("{}{path}", self.api_url));
        let request = request.bearer_auth(self.token(account)).header("user-agent", "hopgate-tests");
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = in_time("the forge's answer", request.send()).await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    pub async fn get(&self, path: &str) -> Value {
        self.api("alice", "GET", path, Value::Null).await
    }

    /// See [`FakeForge::control`].
    pub async fn control(&self, name: &str, body: Value) -> Value {
        self.fake.as_ref().unwrap().control(name, body).await
    }

    /// Checks that all that a fake was asked, and all that it said, fits the maker's description.
    pub async fn finish(&self) {
        if self.fake.is_some() {
            assert_eq!(self.control("violations", Value::Null).await, json!([]));
        }
    }

    /// Gives the system account a token that is this test's own, in place of any that it had. On a fake, and for
    /// an App, the earlier ones stop working. On Gitea only those from this function do.
    pub async fn replace_token(&mut self) {
        let token = match self.kind {
            _ if self.app.is_some() => return drop(self.control("expire", json!({"at": "now"})).await),
            ForgeKind::Gitea | ForgeKind::Forgejo => {
                let gitea = super::Forge::with_repos(String::new(), String::new());
                let (tokens, name) = (format!("{}/api/v1/users/gateway/tokens", gitea.url), self.repo.name());
                let send = async |request: reqwest::RequestBuilder| {
                    request.basic_auth("gateway", Some(gitea.password())).send().await.unwrap()
                };
                send(http().delete(format!("{tokens}/{name}"))).await;
                let made = send(http().post(tokens).json(&json!({"name": name, "scopes": ["all"]}))).await;
                made.json::<Value>().await.unwrap()["sha1"].take()
            }
            _ => self.control("rotate", json!({"account": "gateway", "at": "now"})).await["token"].take(),
        };
        self.tokens.insert("gateway".into(), token.as_str().unwrap().into());
    }
}
