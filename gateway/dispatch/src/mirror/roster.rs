//! Who is who on the forge.
//!
//! Invariant: an account is a person or an agent only because the config says so. An agent's account is
//! never a person, whatever team it is in.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::future::join_all;
use hopgate_forge_mirror::{ForgeError, Gitea, Marker, User};

use super::{
    Forge,
    fault::{Fallible, promptly},
};
use crate::core::lock;

/// How long a team's members, and a token that was refused, are taken as known.
const SHORT_MEMORY: Duration = Duration::from_secs(5);
/// How long the accounts' names are.
const LONG_MEMORY: Duration = Duration::from_mins(10);

/// Whose words a text is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Speaker {
    /// Someone in `forge.people`, by login.
    Person(String),
    /// An agent's account, by the agent's name.
    Agent(String),
    /// The gateway wrote it.
    Gateway,
    Stranger,
}

impl Speaker {
    /// The name of a speaker who may summon.
    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Person(name) | Self::Agent(name) => Some(name),
            Self::Gateway | Self::Stranger => None,
        }
    }

    pub(super) fn agent(&self) -> Option<&str> {
        if let Self::Agent(name) = self { Some(name) } else { None }
    }

    pub(super) fn is_person(&self) -> bool {
        matches!(self, Self::Person(_))
    }
}

/// Logins are in lower case.
#[derive(Debug, Default)]
pub(super) struct Roster {
    system: String,
    /// Each agent's name and login.
    agents: Vec<(String, String)>,
    people: HashSet<String>,
}

impl Roster {
    pub(super) fn speaker(&self, user: &User, text: &str) -> Speaker {
        if self.marker(user, text).is_some() {
            Speaker::Gateway
        } else if let Some(agent) = self.agent_of(user) {
            Speaker::Agent(agent.to_owned())
        } else if self.people.contains(&user.login.to_lowercase()) {
            Speaker::Person(user.login.clone())
        } else if self.is_system(user) {
            Speaker::Gateway
        } else {
            Speaker::Stranger
        }
    }

    /// The marker of a text that one of our own accounts wrote.
    pub(super) fn marker(&self, user: &User, text: &str) -> Option<Marker> {
        Marker::of(text).filter(|_| self.is_system(user) || self.agent_of(user).is_some())
    }

    pub(super) fn is_system(&self, user: &User) -> bool {
        self.system.eq_ignore_ascii_case(&user.login)
    }

    /// Each agent that has an account, and its login.
    pub(super) fn accounts(&self) -> impl Iterator<Item = &(String, String)> {
        self.agents.iter()
    }

    /// Of several agents that share an account, the one that is named like it.
    pub(super) fn agent_of(&self, user: &User) -> Option<&str> {
        let own = self.agents.iter().filter(|(_, login)| login.eq_ignore_ascii_case(&user.login));
        own.min_by_key(|(name, login)| !name.eq_ignore_ascii_case(login)).map(|(name, _)| name.as_str())
    }
}

#[derive(Default)]
pub(super) struct RosterCache {
    /// With the time until which it holds.
    known: Mutex<Option<(Arc<Roster>, Instant)>>,
    pub(super) asking: tokio::sync::Mutex<()>,
}

impl RosterCache {
    pub(super) fn forget(&self) {
        *lock(&self.known) = None;
    }

    /// The last roster, however old.
    pub(super) fn last(&self) -> Option<Arc<Roster>> {
        lock(&self.known).as_ref().map(|(roster, _)| Arc::clone(roster))
    }
}

impl Forge {
    /// The roster as it is, or as it last was while the forge does not say.
    pub(super) async fn roster(&self) -> Fallible<Arc<Roster>> {
        let cache = &self.roster;
        let refreshed = promptly(async {
            let _asking = cache.asking.lock().await;
            if let Some((roster, _)) =
                lock(&cache.known).as_ref().filter(|(_, until)| Instant::now() < *until)
            {
                return Ok(Arc::clone(roster));
            }
            let roster = Arc::new(self.fetch_roster().await?);
            let is_settled = self.settings().teams().next().is_none()
                && roster.agents.len() == self.settings().agent_tokens.len();
            let until = Instant::now() + if is_settled { LONG_MEMORY } else { SHORT_MEMORY };
            *lock(&cache.known) = Some((Arc::clone(&roster), until));
            Ok(roster)
        });
        refreshed.await.or_else(|fault| cache.last().ok_or(fault))
    }

    async fn fetch_roster(&self) -> Result<Roster, ForgeError> {
        let system = self.gitea().whoami().await?.login.to_lowercase();
        let mut roster =
            Roster { people: self.settings().people.iter().cloned().collect(), ..Roster::default() };
        let settings = self.settings();
        let accounts = settings.agent_tokens.iter().map(|(agent, token)| {
            let account = self.gitea().with_token(token.clone());
            async move { (agent, account.whoami().await) }
        });
        for (agent, account) in join_all(accounts).await {
            match account {
                Ok(user) if user.login.eq_ignore_ascii_case(&system) => {}
                Ok(user) => roster.agents.push((agent.clone(), user.login.to_lowercase())),
                Err(error) if error.is_temporary() => return Err(error),
                Err(error) => {
                    tracing::warn!(agent, %error, "`forge_token` is of no use; the system account posts instead")
                }
            }
        }
        for (org, team) in self.settings().teams() {
            match self.gitea().team_members(org, team).await {
                Ok(members) => {
                    let logins = members.iter().map(|member| member.login.to_lowercase());
                    // The system account is in a team only to be allowed to read it.
                    roster.people.extend(logins.filter(|login| *login != system));
                }
                Err(error) if error.is_temporary() => return Err(error),
                Err(error) => {
                    tracing::warn!(org, team, %error, "a team cannot be read; add the system account to it")
                }
            }
        }
        Ok(Roster { system, ..roster })
    }

    /// The agent's own account. We never write from one whose webhooks we would not know as ours.
    pub(super) fn account_of(&self, roster: &Roster, agent: &str) -> Option<Gitea> {
        let token = self.settings().agent_tokens.get(agent)?.clone();
        roster.agents.iter().any(|(name, _)| name == agent).then(|| self.gitea().with_token(token))
    }
}

/// Whether the system account should try what an agent's account could not do.
pub(super) fn lacks_access(error: &ForgeError) -> bool {
    matches!(error, ForgeError::Unauthorized | ForgeError::Forbidden(_) | ForgeError::NotFound)
}
