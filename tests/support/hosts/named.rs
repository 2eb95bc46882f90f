//! A server and a scratch repository that a person has named to `scripts/try_forge.sh`.

use std::collections::HashMap;

use hopgate_forge_mirror::{ForgeKind, ForgeName, RepoRef};
use serde_json::{Value, json};

use super::Host;

impl Host {
    /// `None` unless that script runs the tests. The repository's owner stands in for `alice` and `carol`.
    pub async fn named() -> Option<Self> {
        let url = std::env::var("HOPGATE_TRY_URL").ok()?.trim_end_matches('/').to_owned();
        let variable = |name: &str| std::env::var(name).unwrap_or_else(|_| panic!("set {name}"));
        let kind = serde_json::from_value(json!(variable("HOPGATE_TRY_KIND"))).unwrap();
        let repo: RepoRef = variable("HOPGATE_TRY_REPO").parse().expect("the repository is OWNER/NAME");
        let mut host = Self {
            kind,
            name: ForgeName::default(),
            api_url: match kind {
                ForgeKind::GitHub if url == "https://github.com" => "https://api.github.com".into(),
                ForgeKind::GitHub => format!("{url}/api/v3"),
                ForgeKind::GitLab => format!("{url}/api/v4"),
                _ => format!("{url}/api/v1"),
            },
            url,
            audit_repo: repo.clone(),
            repo,
            app: None,
            fake: None,
            tokens: [("gateway", "BOT_TOKEN"), ("alice", "OWNER_TOKEN"), ("carol", "OWNER_TOKEN")]
                .map(|(account, name)| (account.into(), variable(name)))
                .into(),
            logins: HashMap::new(),
        };
        for account in ["gateway", "alice", "carol"] {
            let user = host.api(account, "GET", "/user", Value::Null).await;
            let login = user["login"].as_str().or(user["username"].as_str()).unwrap();
            host.logins.insert(account.into(), login.into());
        }
        assert_ne!(host.login("gateway"), host.login("alice"), "the two tokens must be of two accounts");
        Some(host)
    }
}
