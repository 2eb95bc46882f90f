//! The `[forge]` table, as dispatch takes it.

use std::{collections::BTreeMap, time::Duration};

use hopgate_forge_mirror::{App, ForgeAccess, ForgeKind, ForgeName};
use hopgate_ledger::{Caller, CallerKind, RepoRef, Scope};
use hopgate_tasks::{StartError, text};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

/// Where tasks are mirrored, and who may summon there. Start from [`ForgeSettings::new`] and set the rest.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ForgeSettings {
    /// The `NAME` of `[forges.NAME]`, or the default for `[forge]`.
    pub name: ForgeName,
    /// Which product it is.
    pub kind: ForgeKind,
    /// The forge's address.
    pub url: Url,
    /// The root of its API. `None` follows from `kind` and `url`.
    pub api_url: Option<Url>,
    /// The system account's token. Not used with an `app`.
    pub token: SecretString,
    /// The GitHub App that is the system account.
    pub app: Option<App>,
    /// Signs the webhooks. Without one, every delivery is refused and only the poller reads the forge.
    pub webhook_secret: Option<SecretString>,
    /// `owner/name`: where threads without a repository get their issues.
    pub audit_repo: String,
    /// Where mentions count, each `owner/name` or `owner/*`.
    pub repos: Vec<String>,
    /// Who may summon and command: users, and teams as `organisation/team`.
    pub people: Vec<String>,
    /// How often to look for what no webhook delivered. Zero is never.
    pub poll_interval: Duration,
    /// How many tasks one person may ask for in an hour, by when they were written. Zero is no limit.
    pub mentions_per_hour: u32,
    /// Whether `> @name …` summons.
    pub summon_in_quotes: bool,
    /// Whether a task waits for its thread's issue before it launches.
    pub require_mirror: bool,
    /// The tokens of the agents that have accounts of their own, by the agent's name.
    pub agent_tokens: BTreeMap<String, SecretString>,
    /// The client that mentions run as. `[clients.forge]` narrows its rights and budget.
    pub caller: Caller,
}

impl ForgeSettings {
    /// A forge that mirrors every task and takes no mentions yet.
    pub fn new(url: Url, token: SecretString, audit_repo: impl Into<String>) -> Self {
        let scopes = vec![Scope::Read, Scope::Execute, Scope::Write];
        let mut caller = Caller::new("forge", "forge", CallerKind::Service, scopes);
        caller.repos = vec!["*/*".into()];
        Self {
            name: ForgeName::default(),
            kind: ForgeKind::default(),
            url,
            api_url: None,
            token,
            app: None,
            webhook_secret: None,
            audit_repo: audit_repo.into(),
            repos: Vec::new(),
            people: Vec::new(),
            poll_interval: Duration::from_secs(30),
            mentions_per_hour: 300,
            summon_in_quotes: false,
            require_mirror: false,
            agent_tokens: BTreeMap::new(),
            caller,
        }
    }

    /// The same settings with their names tidied, or what is wrong with one. Nothing is sent.
    pub fn checked(mut self) -> Result<Self, StartError> {
        let wrong = |key: &str, name: &str, form: &str| {
            Err(StartError::Settings(format!(
                "`{}` cannot be in `forge.{key}`; write {form}",
                text::line(name, 80)
            )))
        };
        if !matches!(self.url.scheme(), "http" | "https") || self.url.password().is_some() {
            let message = "`forge.url` must start with http:// or https:// and hold no password";
            return Err(StartError::Settings(message.into()));
        }
        if self.url.path().trim_end_matches('/').ends_with("/api/v1") {
            let message =
                "`forge.url` ends in /api/v1; leave that out, and write the address of Gitea's start page";
            return Err(StartError::Settings(message.into()));
        }
        if self.webhook_secret.as_ref().is_some_and(|secret| secret.expose_secret().is_empty()) {
            let message = "`forge.webhook_secret` is empty, so anyone could sign; set it or leave it out";
            return Err(StartError::Settings(message.into()));
        }
        for name in self.repos.iter_mut().chain([&mut self.audit_repo]) {
            *name = name.trim().trim_end_matches('/').trim_end_matches(".git").to_lowercase();
        }
        for name in &mut self.people {
            *name = name.trim().trim_start_matches('@').to_lowercase();
        }
        if !is_pair(&self.audit_repo) {
            return wrong("audit_repo", &self.audit_repo, "owner/name");
        }
        let is_repo = |repo: &str| {
            repo.split_once('/')
                .is_some_and(|(owner, name)| is_name(owner) && is_name(&name.replace('*', "x")))
        };
        if let Some(repo) = self.repos.iter().find(|repo| !is_repo(repo)) {
            return wrong("repos", repo, "owner/name or owner/*");
        }
        if let Some(name) = self.people.iter().find(|name| !is_name(name) && !is_pair(name)) {
            return wrong("people", name, "a user's name or organisation/team");
        }
        Ok(self)
    }

    /// Where the forge is, and how the system account signs in.
    pub fn access(&self) -> ForgeAccess {
        let mut access = ForgeAccess::new(self.kind, self.url.clone(), self.token.clone());
        (access.name, access.api_url, access.app) =
            (self.name.clone(), self.api_url.clone(), self.app.clone());
        access
    }

    /// The audit repository.
    pub(crate) fn audit(&self) -> RepoRef {
        RepoRef::stored(&self.audit_repo)
    }

    /// The audit repository, then every entry of `repos`.
    pub(crate) fn watched(&self) -> impl Iterator<Item = &String> {
        [&self.audit_repo].into_iter().chain(self.repos.iter().filter(|repo| **repo != self.audit_repo))
    }

    /// The teams among `people`, as organisation and team.
    pub(crate) fn teams(&self) -> impl Iterator<Item = (&str, &str)> {
        self.people.iter().filter_map(|name| name.split_once('/'))
    }
}

fn is_name(name: &str) -> bool {
    name.contains(|c| c != '.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_pair(name: &str) -> bool {
    name.split_once('/').is_some_and(|(first, second)| is_name(first) && is_name(second))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(audit_repo: &str, repo: &str, person: &str) -> Result<ForgeSettings, StartError> {
        let mut settings = ForgeSettings::new("https://git.example".parse().unwrap(), "t".into(), audit_repo);
        (settings.repos, settings.people) = (vec![repo.into()], vec![person.into()]);
        settings.checked()
    }

    #[test]
    fn names_are_read_as_people_type_them() {
        let settings = checked(" Acme/Audit.git/", "Acme/*", "@Acme/Maintainers").unwrap();
        assert_eq!(settings.watched().collect::<Vec<_>>(), ["acme/audit", "acme/*"]);
        assert_eq!(settings.teams().collect::<Vec<_>>(), [("acme", "maintainers")]);
    }

    #[test]
    fn a_wrong_name_is_named_with_its_key() {
        for (settings, expected) in [
            (checked("acme/*", "a/b", "c"), "`acme/*` cannot be in `forge.audit_repo`"),
            (checked("a/b", "*/*", "c"), "`*/*` cannot be in `forge.repos`"),
            (checked("a/b", "a/..", "c"), "`a/..` cannot be in `forge.repos`"),
            (checked("a/b", "a/c", "*"), "`*` cannot be in `forge.people`"),
        ] {
            assert!(settings.unwrap_err().to_string().starts_with(expected), "{expected}");
        }
    }
}
