//! The contract's fixture for the real Gitea.

use std::sync::Arc;

use hopgate_forge_mirror::{CommitId, Forge, GiteaForge, ItemRef, RepoRef};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::Fixture;
use crate::support::{self, unique};

pub struct Gitea(support::Forge);

impl Gitea {
    async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.0.api("alice", method, &format!("/repos/{}{path}", self.0.repo), body).await
    }
}

impl Fixture for Gitea {
    async fn start() -> Self {
        Self(support::Forge::start().await)
    }

    fn connect(&self) -> Arc<dyn Forge> {
        Arc::new(GiteaForge::new(&self.0.url.parse().unwrap(), self.token("gateway")).unwrap())
    }

    fn token(&self, account: &str) -> SecretString {
        self.0.token(account).into()
    }

    fn repo(&self) -> RepoRef {
        self.0.repo.parse().unwrap()
    }

    async fn rename_repo(&self) -> RepoRef {
        let renamed = self.call("PATCH", "", json!({"name": format!("renamed-{}", unique())})).await;
        renamed["full_name"].as_str().unwrap().parse().unwrap()
    }

    async fn recreate_repo(&self) {
        self.call("DELETE", "", Value::Null).await;
        self.0.api("alice", "POST", "/orgs/acme/repos", json!({"name": self.repo().name()})).await;
    }

    async fn push_notes(&self, branch: &str) -> CommitId {
        let file = json!({"content": "b25lCnR3bwo=", "new_branch": branch});
        let pushed = self.call("POST", "/contents/notes.txt", file).await;
        pushed["commit"]["sha"].as_str().unwrap().parse().unwrap()
    }

    async fn assign(&self, item: &ItemRef, account: &str) {
        self.0.issue(&self.0.repo, item.number).assign("alice", &[account]).await;
    }

    async fn labels(&self, item: &ItemRef) -> Vec<String> {
        let labels = self.call("GET", &format!("/issues/{}/labels", item.number), Value::Null).await;
        labels.as_array().into_iter().flatten().map(|label| label["name"].as_str().unwrap().into()).collect()
    }

    async fn report_check(&self, commit: &CommitId, name: &str, passed: Option<bool>) {
        let state = passed.map_or("pending", |passed| if passed { "success" } else { "failure" });
        self.call(
            "POST",
            &format!("/statuses/{}", commit.as_str()),
            json!({"context": name, "state": state}),
        )
        .await;
    }

    async fn add_webhook(&self, url: &str, secret: &str, has_all_events: bool) {
        let events: &[&str] = if has_all_events { &["issues", "pull_request", "push"] } else { &["push"] };
        let config = json!({"url": url, "content_type": "json", "secret": secret});
        self.call(
            "POST",
            "/hooks",
            json!({"type": "gitea", "active": true, "events": events, "config": config}),
        )
        .await;
    }
}
