//! A `[forge]` or `[forges.NAME]` table, as dispatch takes it.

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
    /// `owner/name`: where threads without a repository get their issues. Only one forge needs it, and the
    /// others may leave it empty.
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

    /// The same forge under a name. Its mentions get the rights to all of its repositories, and to no other forge's.
    #[must_use]
    pub fn named(mut self, name: ForgeName) -> Self {
        self.caller.repos = vec![name.qualify("*/*")];
        // The client, and so the budget, is that of every forge. Its notes and its threads are its own.
        self.caller.id = name.qualify("forge");
        Self { name, ..self }
    }

    /// The same settings with their names tidied, or what is wrong with one. Nothing is sent.
    pub fn checked(mut self) -> Result<Self, StartError> {
        let (table, kind) = (self.name.table(), self.kind);
        let refuse =
            |key: &str, problem: &str| Err(StartError::Settings(format!("`{table}.{key}` {problem}")));
        let wrong = |key: &str, name: &str, form: &str| {
            let name = text::line(name, 80);
            Err(StartError::Settings(format!("`{name}` cannot be in `{table}.{key}`; write {form}")))
        };
        for (key, url) in [("url", Some(&self.url)), ("api_url", self.api_url.as_ref())] {
            if url.is_some_and(|url| !matches!(url.scheme(), "http" | "https") || url.password().is_some()) {
                return refuse(key, "must start with http:// or https:// and hold no password");
            }
        }
        let start_page = format!("write the address of {kind}'s start page");
        let path = self.url.path().trim_end_matches('/');
        if let Some(api) = ["/api/v1", "/api/v3", "/api/v4"].iter().find(|api| path.ends_with(**api)) {
            return refuse("url", &format!("ends in {api}; leave that out, and {start_page}"));
        }
        match self.url.host_str() {
            Some("api.github.com") => return refuse("url", "is the API's address; write https://github.com"),
            Some("github.com") if kind != ForgeKind::GitHub => {
                return refuse("kind", "must be \"github\" for that `url`");
            }
            Some("gitlab.com") if kind != ForgeKind::GitLab => {
                return refuse("kind", "must be \"gitlab\" for that `url`");
            }
            _ => {}
        }
        if self.app.is_some() && kind != ForgeKind::GitHub {
            return refuse("app", &format!("is for `kind = \"github\"`; on {kind}, set `token`"));
        }
        if self.webhook_secret.as_ref().is_some_and(|secret| secret.expose_secret().is_empty()) {
            return refuse("webhook_secret", "is empty, so anyone could sign; set it or leave it out");
        }
        let own = self.name.qualify("");
        for name in self.repos.iter_mut().chain([&mut self.audit_repo]) {
            let tidy = name.trim().trim_end_matches('/').trim_end_matches(".git").to_lowercase();
            *name = tidy.strip_prefix(&own).unwrap_or(&tidy).to_owned();
        }
        for name in &mut self.people {
            *name = name.trim().trim_start_matches('@').to_lowercase();
        }
        let is_path = |path: &str| {
            let parts = path.split('/').count();
            (parts == 2 || parts > 2 && self.has_subgroups()) && path.split('/').all(is_name)
        };
        if !is_path(&self.audit_repo) && (self.name.is_default() || !self.audit_repo.is_empty()) {
            return wrong("audit_repo", &self.audit_repo, "owner/name");
        }
        let is_repo = |repo: &str| {
            repo.rsplit_once('/')
                .is_some_and(|(owner, name)| is_path(&format!("{owner}/{}", name.replace('*', "x"))))
        };
        if let Some(repo) = self.repos.iter().find(|repo| !is_repo(repo)) {
            return wrong("repos", repo, "owner/name or owner/*");
        }
        if let Some(name) = self.people.iter().find(|name| !is_name(name) && !is_path(name)) {
            let team = if self.has_subgroups() { "group/subgroup" } else { "organisation/team" };
            return wrong("people", name, &format!("a user's name or {team}"));
        }
        Ok(self)
    }

    /// Whether a repository's path may have more than two parts.
    pub fn has_subgroups(&self) -> bool {
        self.kind == ForgeKind::GitLab
    }

    /// The path at the gateway to which its webhooks are sent.
    pub fn webhook_path(&self) -> String {
        if self.name.is_default() { "/forge/webhook".into() } else { format!("/forge/{}/webhook", self.name) }
    }

    /// One of its repositories.
    pub(crate) fn repo(&self, path: &str) -> RepoRef {
        RepoRef::stored_on(self.name.clone(), path)
    }

    /// Where the forge is, and how the system account signs in.
    pub fn access(&self) -> ForgeAccess {
        let mut access = ForgeAccess::new(self.kind, self.url.clone(), self.token.clone());
        (access.name, access.api_url, access.app) =
            (self.name.clone(), self.api_url.clone(), self.app.clone());
        access
    }

    /// The audit repository. If there is none, its path is empty.
    pub(crate) fn audit(&self) -> RepoRef {
        self.repo(&self.audit_repo)
    }

    /// The audit repository, then every entry of `repos`.
    pub(crate) fn watched(&self) -> impl Iterator<Item = &String> {
        [&self.audit_repo]
            .into_iter()
            .filter(|repo| !repo.is_empty())
            .chain(self.repos.iter().filter(|repo| **repo != self.audit_repo))
    }

    /// The teams among `people`, as organisation and team.
    pub(crate) fn teams(&self) -> impl Iterator<Item = (&str, &str)> {
        self.people.iter().filter_map(|name| name.split_once('/'))
    }
}

fn is_name(name: &str) -> bool {
    name.contains(|c| c != '.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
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
