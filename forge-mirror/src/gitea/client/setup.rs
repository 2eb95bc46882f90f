//! What an administrator does once: accounts, tokens, repositories, rights and webhooks.

use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::http::{Gitea, Result, split_repo};
use crate::{error::ForgeError, gitea::types::Account};

impl Gitea {
    /// The same server, signed in with a password or a token in its place. Only so does Gitea make tokens.
    pub fn with_password(&self, login: &str, password: SecretString) -> Self {
        Self { login: Some(login.to_owned()), ..self.with_token(password) }
    }

    /// A user or an organisation, if the name is taken.
    pub async fn account(&self, login: &str) -> Result<Option<Account>> {
        match self.get(self.api(&["users", login])).await {
            Err(ForgeError::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Makes a user who need not change the password.
    pub async fn create_account(&self, login: &str, email: &str, password: &SecretString) -> Result<()> {
        let account = json!({
            "username": login, "email": email, "password": password.expose_secret(), "must_change_password": false,
        });
        self.write::<IgnoredAny>(Method::POST, self.api(&["admin", "users"]), account).await.map(drop)
    }

    /// Makes a token for a user. `name` must be new among that user's tokens.
    pub async fn create_token(&self, login: &str, name: &str, scopes: &[&str]) -> Result<SecretString> {
        #[derive(Deserialize)]
        struct Token {
            sha1: String,
        }
        let url = self.api(&["users", login, "tokens"]);
        Ok(self
            .write::<Token>(Method::POST, url, json!({ "name": name, "scopes": scopes }))
            .await?
            .sha1
            .into())
    }

    /// Makes an empty private repository for a user or an organisation.
    pub async fn create_private_repo(&self, repo: &str, description: &str) -> Result<()> {
        let (owner, name) = split_repo(repo)?;
        let repo = json!({ "name": name, "description": description, "private": true });
        self.write::<IgnoredAny>(Method::POST, self.api(&["admin", "users", owner, "repos"]), repo)
            .await
            .map(drop)
    }

    /// Makes a user a collaborator who may write. It replaces what the user had as one.
    pub async fn add_collaborator(&self, repo: &str, login: &str) -> Result<()> {
        let (owner, name) = split_repo(repo)?;
        let url = self.api(&["repos", owner, name, "collaborators", login]);
        let right = json!({ "permission": "write" });
        self.send(Method::PUT, url, &right).await.map(drop)
    }

    /// Adds a user to an organisation's team.
    pub async fn add_team_member(&self, org: &str, team: &str, login: &str) -> Result<()> {
        let url = self.api(&["teams", &self.team_id(org, team).await?, "members", login]);
        self.call(Method::PUT, url, |request| request).await.map(drop)
    }

    /// Adds a webhook for pushes, checks, and all issue and pull request events.
    pub async fn create_hook(&self, repo: &str, url: &str, secret: &SecretString) -> Result<()> {
        let config = json!({ "url": url, "content_type": "json", "secret": secret.expose_secret() });
        // The last two are Forgejo's. Each server ignores the other's names.
        let events = [
            "issues",
            "pull_request",
            "push",
            "status",
            "workflow_job",
            "action_run_failure",
            "action_run_success",
        ];
        let hook = json!({ "type": "gitea", "active": true, "events": events, "config": config });
        self.write::<IgnoredAny>(Method::POST, self.in_repo(repo, "hooks")?, hook).await.map(drop)
    }

    /// Removes a webhook. Gitea cannot change a webhook's secret.
    pub async fn delete_hook(&self, repo: &str, id: u64) -> Result<()> {
        self.call(Method::DELETE, self.in_repo(repo, &format!("hooks/{id}"))?, |request| request)
            .await
            .map(drop)
    }
}
