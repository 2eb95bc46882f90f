//! Who is who on the forge.
//!
//! Invariant: an account is a person or an agent only because the config says so. An agent's account is
//! never a person, whatever team it is in.

use std::collections::HashSet;

use hopgate_forge_mirror::{Marker, model::User};

/// Whose words a text is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Speaker {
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
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Person(name) | Self::Agent(name) => Some(name),
            Self::Gateway | Self::Stranger => None,
        }
    }

    pub(crate) fn agent(&self) -> Option<&str> {
        if let Self::Agent(name) = self { Some(name) } else { None }
    }

    pub(crate) fn is_person(&self) -> bool {
        matches!(self, Self::Person(_))
    }
}

/// Logins are in lower case.
#[derive(Debug)]
pub(crate) struct Roster {
    system: String,
    /// Each agent's name and login.
    agents: Vec<(String, String)>,
    people: HashSet<String>,
}

impl Roster {
    pub(super) fn new(system: String, agents: Vec<(String, String)>, people: HashSet<String>) -> Self {
        Self { system, agents, people }
    }

    pub(crate) fn speaker(&self, user: &User, text: &str) -> Speaker {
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
    pub(crate) fn marker(&self, user: &User, text: &str) -> Option<Marker> {
        Marker::of(text).filter(|_| self.is_ours(user))
    }

    /// Whether the gateway writes from this account.
    pub(crate) fn is_ours(&self, user: &User) -> bool {
        self.is_system(user) || self.agent_of(user).is_some()
    }

    /// Every account that the config names, itself or by its team or token.
    pub(crate) fn logins(&self) -> impl Iterator<Item = &str> {
        let agents = self.agents.iter().map(|(_, login)| login);
        self.people.iter().chain(agents).chain([&self.system]).map(String::as_str)
    }

    pub(crate) fn system_login(&self) -> &str {
        &self.system
    }

    pub(crate) fn is_person(&self, login: &str) -> bool {
        self.people.contains(&login.to_lowercase())
            && !self.agents.iter().any(|(_, own)| own.eq_ignore_ascii_case(login))
    }

    pub(crate) fn is_system(&self, user: &User) -> bool {
        self.system.eq_ignore_ascii_case(&user.login)
    }

    /// Each agent that has an account, and its login.
    pub(crate) fn accounts(&self) -> impl Iterator<Item = &(String, String)> {
        self.agents.iter()
    }

    /// Of several agents that share an account, the one that is named like it.
    pub(crate) fn agent_of(&self, user: &User) -> Option<&str> {
        let own = self.agents.iter().filter(|(_, login)| login.eq_ignore_ascii_case(&user.login));
        own.min_by_key(|(name, login)| !name.eq_ignore_ascii_case(login)).map(|(name, _)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speaker(login: &str, text: &str) -> Speaker {
        let agents = vec![("fixer".into(), "claude".into()), ("claude".into(), "claude".into())];
        let roster = Roster::new("gateway".into(), agents, ["alice".into(), "claude".into()].into());
        let mut user = User::default();
        user.login = login.into();
        roster.speaker(&user, text)
    }

    #[test]
    fn an_agents_account_is_never_a_person() {
        assert_eq!(speaker("Claude", "go"), Speaker::Agent("claude".into()));
        assert_eq!(speaker("Alice", "go"), Speaker::Person("Alice".into()));
    }

    #[test]
    fn a_marker_counts_only_from_our_own_accounts() {
        let marked = Marker::new("reply", "1").stamp("@claude go");
        assert_eq!(speaker("claude", &marked), Speaker::Gateway);
        assert_eq!(speaker("alice", &marked), Speaker::Person("alice".into()));
        assert_eq!(speaker("carol", &marked), Speaker::Stranger);
    }
}
