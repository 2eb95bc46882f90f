//! The `[forge]` table, as dispatch takes it.

use std::{collections::BTreeMap, time::Duration};

use secrecy::SecretString;
use url::Url;

use crate::{Caller, CallerKind, Scope};

/// Where tasks are mirrored, and who may summon there. Start from [`ForgeSettings::new`] and set the rest.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ForgeSettings {
    /// Gitea's address.
    pub url: Url,
    /// The system account's token.
    pub token: SecretString,
    /// Signs the webhooks. Without one, every delivery is refused and only the poller hears the forge.
    pub webhook_secret: Option<SecretString>,
    /// `owner/name`: where threads without a repository get their issues.
    pub audit_repo: String,
    /// Where mentions count, each `owner/name` or `owner/*`.
    pub repos: Vec<String>,
    /// Who may summon and command: users, and teams as `organisation/team`.
    pub people: Vec<String>,
    /// How often to look for what no webhook delivered. Zero is never.
    pub poll_interval: Duration,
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
        let mut caller = Caller::default();
        (caller.id, caller.client, caller.kind) = ("forge".into(), "forge".into(), CallerKind::Service);
        (caller.scopes, caller.repos) = (vec![Scope::Read, Scope::Execute, Scope::Write], vec!["*/*".into()]);
        Self {
            url,
            token,
            webhook_secret: None,
            audit_repo: audit_repo.into(),
            repos: Vec::new(),
            people: Vec::new(),
            poll_interval: Duration::from_secs(30),
            summon_in_quotes: false,
            require_mirror: false,
            agent_tokens: BTreeMap::new(),
            caller,
        }
    }
}
