//! The server, accounts, teams, repositories and their webhooks.

use chrono::{DateTime, Utc};
use reqwest::{Method, header};
use serde::Deserialize;

use super::http::{Gitea, Result};
use crate::{
    error::ForgeError,
    gitea::types::{Hook, Repo},
    http::read_up_to,
    model::User,
};

impl Gitea {
    /// The account that the token belongs to.
    pub async fn whoami(&self) -> Result<User> {
        self.get(self.api(&["user"])).await
    }

    /// That account's login, and the address by which the forge knows its commits.
    pub async fn own_address(&self) -> Result<(String, String)> {
        #[derive(Deserialize)]
        struct Own {
            login: String,
            email: String,
        }
        self.get::<Own>(self.api(&["user"])).await.map(|own| (own.login, own.email))
    }

    /// The time on the server's clock, which is the one that `since` is compared with.
    pub async fn now(&self) -> Result<DateTime<Utc>> {
        let response = self.call(Method::GET, self.api(&["version"]), |request| request).await?;
        let date = response.headers().get(header::DATE).and_then(|date| date.to_str().ok());
        Ok(date
            .and_then(|date| DateTime::parse_from_rfc2822(date).ok())
            .map_or_else(Utc::now, |now| now.to_utc()))
    }

    /// One repository, under its present name.
    pub async fn repo(&self, repo: &str) -> Result<Repo> {
        self.get(self.in_repo(repo, "")?).await
    }

    /// The first `limit` bytes of a file in a commit, and whether that is all of it.
    pub(crate) async fn file(
        &self,
        repo: &str,
        commit: &str,
        path: &str,
        limit: usize,
    ) -> Result<(Vec<u8>, bool)> {
        // Git has no such path, and an address would lose these parts.
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(ForgeError::NotFound);
        }
        let mut url = self.in_repo(repo, "raw")?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path.split('/'));
        }
        url.query_pairs_mut().append_pair("ref", commit);
        read_up_to(self.call(Method::GET, url, |request| request).await?, limit).await
    }

    pub(crate) async fn branch_tip(&self, repo: &str, name: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Branch {
            commit: Commit,
        }
        #[derive(Deserialize)]
        struct Commit {
            id: String,
        }

        if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Ok(None);
        }
        let mut url = self.in_repo(repo, "branches")?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(name.split('/'));
        }
        match self.get::<Branch>(url).await {
            Err(ForgeError::NotFound) => Ok(None),
            found => Ok(Some(found?.commit.id)),
        }
    }

    /// A user or an organisation, under its present name.
    pub async fn owner(&self, name: &str) -> Result<User> {
        self.get(self.api(&["users", name])).await
    }

    /// Whether an owner is an organisation, and so no person.
    pub async fn is_organisation(&self, name: &str) -> Result<bool> {
        match self.get::<serde::de::IgnoredAny>(self.api(&["orgs", name])).await {
            Err(ForgeError::NotFound) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The repositories of a user or an organisation that this account can see.
    pub async fn repos_of(&self, owner: &str) -> Result<Vec<Repo>> {
        self.list(self.api(&["users", owner, "repos"])).await
    }

    /// The members of a team. Gitea tells only the team's own members and the organisation's owners.
    pub async fn team_members(&self, org: &str, team: &str) -> Result<Vec<User>> {
        self.list(self.api(&["teams", &self.team_id(org, team).await?, "members"])).await
    }

    pub(super) async fn team_id(&self, org: &str, team: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Team {
            id: u64,
            name: String,
        }
        let teams = self.list::<Team>(self.api(&["orgs", org, "teams"])).await?;
        let found = teams.iter().find(|found| found.name.eq_ignore_ascii_case(team));
        found.map(|found| found.id.to_string()).ok_or(ForgeError::NotFound)
    }

    /// A repository's own webhooks. Gitea tells only its admins.
    pub async fn hooks(&self, repo: &str) -> Result<Vec<Hook>> {
        self.list(self.in_repo(repo, "hooks")?).await
    }
}
