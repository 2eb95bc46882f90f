//! A trigger's settings: a standing rule that makes a task from a forge event, a schedule or a webhook.

use crate::patterns::matches_repo;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::{schedule::Schedule, text};

/// What a trigger waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum TriggerKind {
    /// Checks fail on the newest commit of an agent's pull request.
    CheckFailed,
    /// A person's review of an agent's pull request asks for changes.
    ChangesRequested,
    /// An agent's pull request no longer merges.
    Conflict,
    /// A pull request is opened.
    PullOpened,
    /// A pull request gets new commits.
    PullUpdated,
    /// A person adds a label.
    Label,
    /// A time has come.
    Schedule,
    /// Another system calls.
    Webhook,
}

impl TriggerKind {
    /// Whether its events come from the forge.
    pub fn is_forge_event(self) -> bool {
        !matches!(self, Self::Schedule | Self::Webhook)
    }
}

/// A standing rule that makes tasks. Start from [`Trigger::new`] and set the rest.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trigger {
    /// What lists, the policy and a webhook's address call it.
    pub name: String,
    /// What it waits for.
    pub on: TriggerKind,
    /// An agent or a workflow. `None` is the agent that last pushed, for events on an agent's pull request.
    pub agent: Option<String>,
    /// Each `owner/name`, `owner/*` or a local path. With none, forge events count in every watched repository, and
    /// other tasks have no repository.
    pub repos: Vec<String>,
    /// The request, which the event follows as quoted data. Forge events have a default.
    pub prompt: Option<String>,
    /// One of the agent's skills.
    pub skill: Option<String>,
    /// For [`TriggerKind::Label`]: its name.
    pub label: Option<String>,
    /// For [`TriggerKind::Schedule`].
    pub schedule: Option<Schedule>,
    /// For [`TriggerKind::Webhook`]: the bearer token.
    pub secret: Option<SecretString>,
    /// For a webhook: how many events it takes in a minute. 0 is no limit.
    pub requests_per_minute: u32,
    /// For a webhook: whether no stranger's text can be in its bodies.
    pub trusted: bool,
}

impl Trigger {
    /// A trigger with nothing optional set.
    pub fn new(name: impl Into<String>, on: TriggerKind) -> Self {
        Self {
            name: name.into(),
            on,
            agent: None,
            repos: Vec::new(),
            prompt: None,
            skill: None,
            label: None,
            schedule: None,
            secret: None,
            requests_per_minute: 60,
            trusted: false,
        }
    }

    /// Whether an entry of `repos` covers this repository.
    pub fn lists(&self, repo: &str) -> bool {
        let covers = |entry: &String| match entry.starts_with('/') || repo.starts_with('/') {
            true => entry == repo,
            false => matches_repo(entry, repo),
        };
        self.repos.iter().any(covers)
    }

    /// What it lacks or must not have for its kind, with the remedy.
    pub fn problem(&self, has_forge: bool) -> Option<String> {
        use TriggerKind::{ChangesRequested, CheckFailed, Conflict, Label, Schedule, Webhook};
        let (name, on) = (text::line(&self.name, 80), self.on);
        let is_given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
        let has_secret = self.secret.as_ref().is_some_and(|secret| !secret.expose_secret().is_empty());
        let own_keys = [
            (Label, "label", is_given(&self.label), "the label's name"),
            (Schedule, "cron", self.schedule.is_some(), "such as \"0 6 * * 1\""),
            (Webhook, "secret", has_secret, "which callers send as a bearer token"),
        ];
        let misfit = own_keys.into_iter().find(|(kind, _, has, _)| *has != (*kind == on));
        let problem = if let Some((kind, key, has, hint)) = misfit {
            match has {
                true => format!("has `{key}`, which is for `on = \"{kind}\"`; remove it, or change `on`"),
                false => format!("needs `{key}`, {hint}"),
            }
        } else if self.agent.is_none() && !matches!(on, CheckFailed | ChangesRequested | Conflict) {
            "needs `agent`, the agent or workflow that gets its tasks".into()
        } else if !is_given(&self.prompt) && !on.is_forge_event() {
            "needs `prompt`, which says what the agent is to do".into()
        } else if on.is_forge_event() && self.repos.iter().any(|repo| repo.starts_with('/')) {
            "lists a local repository, which has no forge events; write `owner/name` or `owner/*`".into()
        } else if !has_forge && (on.is_forge_event() || self.repos.iter().any(|repo| !repo.starts_with('/')))
        {
            "needs a forge; add `[forge]` to the config".into()
        } else if on == Schedule
            && self.repos.iter().any(|repo| {
                !repo.starts_with('/') && repo.rsplit_once('/').map_or(&**repo, |it| it.0).contains('*')
            })
        {
            "has `*` for an owner in `repos`; name each owner, as in `acme/*`".into()
        } else {
            return None;
        };
        Some(format!("the trigger `{name}` {problem}"))
    }
}
